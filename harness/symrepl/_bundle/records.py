"""The records of a bundle. On disk each is a line of JSON, without the fields that have their default."""

from collections.abc import Sequence
from dataclasses import field
from typing import Literal

from symrepl._base.frozen import Frozen
from symrepl._base.terms import Effect, Json, Origin, Outcome, Parent
from symrepl._bundle.parts import check_nesting

CallKind = Literal["model", "tool", "code", "human", "http", "internal", "browser"]
Keep = Literal["all", "failures"]
_EARLIEST, _LATEST = -1e10, 1e11
"""Seconds that any calendar library can show."""
Match = Literal["exact", "contains"]
Source = tuple[str, str, str]
"""A `read` tool's name, a file that it depends on (empty for its own code), and that one's digest."""


class Entry(Frozen):
    """Where the run started: a decorated function or, with no `function`, a script."""

    module: str
    file: str | None = None
    """Relative to the project; None where the file lay outside it."""
    function: str | None = None
    as_module: bool = False
    check: str | None = None
    """`module:function`, where the check was named on the command line."""

    def __str__(self) -> str:
        return f"{self.module}:{self.function}" if self.function else self.file or self.module


class Setting(Frozen):
    """What a replay restores of the recorded process, or compares with its own."""

    folder: str
    clock: float
    """The time that the program saw at the start; in a fork, that of the first recording."""
    timezone: str
    hash_seed: int | None = None
    python: str = ""
    commit: str | None = None
    secret_variables: tuple[str, ...] = ()
    base_urls: dict[str, str] = field(default_factory=dict)
    variables: tuple[str, ...] = ()
    """The names of the environment's variables."""
    patterns: tuple[str, ...] = ()
    """The names of the user's redaction patterns. A pattern itself may spell out what it hides."""


class Header(Frozen):
    """The first record: what was run, with which arguments, and where."""

    id: str
    started: float
    entry: Entry
    setting: Setting
    args: list[Json] = field(default_factory=list)
    kwargs: dict[str, Json] = field(default_factory=dict)
    keep: Keep = "all"
    parent: Parent | None = None
    expected: Json = None
    """The task's answer, by which forks are judged. No trace shows it."""
    match: Match = "contains"
    """How a result is compared with `expected`."""
    trace_id: str | None = None
    """Of the OpenTelemetry span in which the run began."""


class Target(Frozen):
    """Where an HTTP request went, without its credentials."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)


class Request(Frozen):
    """What the program asked for."""

    kind: CallKind
    name: str
    """A tool's name, a model call's wire format, or another request's method and address."""
    body: Json = None
    target: Target | None = None
    agent: str | None = None
    purpose: str | None = None
    lane: str = ""
    effect: Effect | None = None


class Begin(Frozen):
    """The start of a call."""

    call: int
    tick: int
    time: float
    request: Request
    within: int | None = None


class Response(Frozen):
    """An HTTP response's status and headers, and how its body arrived."""

    status: int
    headers: tuple[tuple[str, str], ...] = ()
    version: str = "HTTP/1.1"
    tick: int = 0
    """When the status and headers arrived."""
    chunks: tuple[int, ...] = ()
    """The lengths of all chunks but the last."""
    complete: bool = True


class Result(Frozen):
    """What the program got."""

    output: Json = None
    """A tool's value or a response's body, as `values.encode` writes it."""
    response: Response | None = None
    raised: Json = None
    error: str | None = None
    """A failure that the framework returned and did not raise."""
    detail: Json = None
    cancelled: bool = False
    instant: bool = False
    """An async call that ended without giving way to the event loop."""
    timeouts: int = 0
    """How many of the program's timed waits ran out before this answer came."""


class End(Frozen):
    """The end of a call."""

    call: int
    tick: int
    time: float
    result: Result
    origin: Origin = "live"
    hint: str | None = None


class Traffic(Frozen):
    """A request that a browser made, and its answer. Unlike a call, a replay need not make it again."""

    tick: int
    """When it was made."""
    browser: str
    request: Request
    result: Result
    origin: Origin = "live"


class Draws(Frozen):
    """Readings of the clock, random numbers and temporary paths, as (source, site, lane, values)."""

    values: tuple[tuple[str, str, str, tuple[int | float | str, ...]], ...]


class About(Frozen):
    """Facts learnt on the way. A later one replaces an id and adds to the rest."""

    task: str | None = None
    """As a framework was given it. The first one stands."""
    task_id: str | None = None
    conversation_id: str | None = None
    tags: tuple[str, ...] = ()
    packages: dict[str, str] = field(default_factory=dict)
    adapters: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    redacted: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()

    @staticmethod
    def merged(facts: Sequence["About"]) -> "About":
        return About(
            task=next((each.task for each in facts if each.task), None),
            task_id=next((each.task_id for each in reversed(facts) if each.task_id), None),
            conversation_id=next((each.conversation_id for each in reversed(facts) if each.conversation_id), None),
            tags=tuple(dict.fromkeys(tag for each in facts for tag in each.tags)),
            packages={name: version for each in facts for name, version in each.packages.items()},
            adapters=tuple(dict.fromkeys(name for each in facts for name in each.adapters)),
            notes=tuple(note for each in facts for note in each.notes),
            redacted=tuple(name for each in facts for name in each.redacted),
            sources=tuple({source[:2]: source for each in facts for source in each.sources}.values()),
        )


class Finish(Frozen):
    """The end of the run."""

    time: float
    outcome: Outcome
    result: Json = None
    raised: Json = None
    pulled: int | None = None
    """Where the run was a stream that its consumer gave up: how many chunks it had taken."""
    opinion: str | None = None
    """Where a model decided the outcome: which one, and why."""
    reason: str | None = None
    """What the check said of the run."""
    by_trace: bool = False
    """The check took `trace`."""
    printed: str | None = None
    """What a script printed, where `result` is its framework's own."""


class State(Frozen):
    """The declared state: at the start, wherever it was found changed, and at the end. Readers may skip it."""

    tick: int
    snapshots: dict[str, str]
    """By declared name, an object of the state folder. Empty where recording went on without state."""
    changes: tuple[str, ...] = ()
    """In words: since the last such record or, in the `final` one, since the start."""
    by: int | None = None
    """The call that was running."""
    code: str | None = None
    """A digest of that call's code, where it is a `state` tool."""
    outside: bool = False
    """The run was only waiting for a model, so another writer made these changes."""
    final: bool = False


class Label(Frozen):
    """An outcome that was learnt after the run."""

    outcome: Literal["passed", "failed"]
    reason: str | None = None


Record = Header | Begin | End | Traffic | Draws | About | State | Finish | Label
RECORD_TYPES: dict[str, type[Record]] = {
    kind.__name__.lower(): kind for kind in (Header, Begin, End, Traffic, Draws, About, State, Finish, Label)
}


def is_step(request: Request, within: int | None) -> bool:
    """Effects inside a tool belong to that tool, but a person's answer is worth a step wherever it was asked for."""
    return request.kind == "human" or (within is None and request.kind in ("model", "tool", "code"))


def check_limits(record: Record) -> None:
    """What the fields' types leave open, for writer and reader alike. Packed values are checked as they are packed."""
    seconds = [getattr(record, "time", 0)]
    match record:
        case Header():
            check_nesting([record.args, record.kwargs, record.expected])
            seconds += [record.started, record.setting.clock]
            if not 0 <= (record.setting.hash_seed or 0) < 2**32:
                raise ValueError("the hash seed is out of range")
        case End() | Traffic() if record.result.raised:
            check_nesting(record.result.raised)
        case Finish():
            check_nesting(record.raised)
    for moment in seconds:
        if not _EARLIEST < moment < _LATEST:
            raise ValueError("a time is out of range")
