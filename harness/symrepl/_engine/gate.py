"""The gate: every effect of a run passes it. With a playback behind it, the run is a replay or a fork."""

from __future__ import annotations

import asyncio
import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextvars import Context, ContextVar
from dataclasses import dataclass, field, replace
from time import monotonic as real_monotonic
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol, TypeVar

from symrepl._base.frozen import Frozen
from symrepl._base.terms import Effect, Json, Origin
from symrepl._bundle.records import Request, Result, is_step
from symrepl._bundle.values import NotRebuildableError, decode, encode
from symrepl._engine.record.bodies import Bodies
from symrepl._engine.record.recorder import Recorder
from symrepl._engine.waits import Arrivals, Waits

if TYPE_CHECKING:
    from symrepl._bundle.reader import Call

Moment = Literal["begin", "head", "end"]
Value = TypeVar("Value", int, float, str)
_Part = TypeVar("_Part")


class Lane:
    """A thread, task or tool call, named by who started it, so that it has the same name in a replay."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.backing_off = False
        """Its last replayed request failed, so a sleep is the wait before a retry."""
        self._started: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def branch(self, label: str) -> Lane:
        path = f"{self.name}/{label}/{next(self._started[label])}"
        return Lane(f"{zlib.crc32(path.encode(errors='replace')):x}")


@dataclass(frozen=True, slots=True)
class Scope:
    """Where in a run the running code stands: its gate, lane and agent, and the tool that it is inside."""

    gate: Gate
    lane: Lane
    agent: str | None = None
    purpose: str | None = None
    within: Passage | None = None
    muted: bool = False
    """Nothing passes the gate: this is the sending of a request, or a framework's housekeeping."""
    blocks: list[Scope] | None = field(default=None, compare=False, repr=False)
    """The `agent` blocks that are open in the run's first lane. A stream goes on in the innermost."""

    def branch(self, label: str) -> Scope:
        return replace(self, lane=self.lane.branch(label), blocks=None)


SCOPE: ContextVar[Scope | None] = ContextVar("symrepl", default=None)


class Route(Frozen):
    """How one call is answered. With neither `result` nor `text`, it runs."""

    origin: Origin = "live"
    recorded: Call | None = None
    result: Result | None = None
    text: str | None = None
    """An answer that symrepl or the user made up."""
    hint: str | None = None
    answered_by: Call | None = None
    """The recorded call whose answer a held-back call gets."""
    tried: bool = False
    """A replayed tool runs its current code for real, as `--run-tool` asked."""
    stands_in: bool = False
    """A held-back tool's `stand_in` runs in its place."""

    @property
    def reaches_out(self) -> bool:
        return self.origin == "live" or self.tried or self.stands_in

    @property
    def runs(self) -> bool:
        return self.result is None and self.text is None


class Router(Protocol):
    """What stands behind the gate of a replay or fork: it decides how each call is answered, and when."""

    def admit(self, passage: Passage) -> Waits[Route]: ...
    def turn(self, passage: Passage, moment: Moment) -> Waits[None]: ...
    def passed(self, passage: Passage, moment: Moment) -> None: ...
    def ended(self, passage: Passage, result: Result) -> None: ...
    def stop_at(self, passage: Passage | None, reason: str) -> NoReturn: ...
    def draw(self, scope: Scope, source: str, site: str, real: Value) -> Value: ...


class Sentry(Protocol):
    """What is asked about an action that belongs to no run, while this process replays or forks."""

    whole_process: bool

    def admit(self, name: str, in_code: Effect | None) -> None: ...


class ToolWatch(Protocol):
    """What follows the tool calls that a run's models ask for, to know a plain function as a tool."""

    def asked(self, passage: Passage, received: Callable[[], bytes]) -> None: ...
    def answered(self, passage: Passage, result: Result) -> None: ...
    def served(self, name: str) -> None: ...
    def close(self) -> None: ...


class StateWatch(Protocol):
    """What keeps a run's declared state. It is told of each call that is inside no other."""

    def declare(self, state: tuple[Any, ...]) -> None: ...
    def start(self) -> None: ...
    def began(self, passage: Passage) -> None: ...
    def ended(self, passage: Passage) -> None: ...
    def finish(self) -> None: ...


class Gate:
    """What the calls of one run share: its recorder, the declared effects, and the playback, if it has one."""

    def __init__(self, run_id: str, recorder: Recorder, effects: Mapping[str, Effect], playback: Router | None):
        self.run_id = run_id
        self.recorder = recorder
        self.effects = effects
        self.playback = playback
        self.guard: Sentry | None = None
        self.tool_calls: ToolWatch | None = None
        self.state: StateWatch | None = None
        self.timeouts = 0
        """How many of the program's timed waits have run out."""
        self.closed = False
        self.arrivals = Arrivals(_arrivals_of)
        self.bodies = Bodies()
        self.steps: Counter[Origin] = Counter()
        self.open_streams: dict[Passage, Callable[[], None]] = {}
        """What ends each response that the program has not read to its end."""
        self._parts: dict[object, Any] = {}

    def part(self, kind: Callable[[Gate], _Part]) -> _Part:
        """This run's one instance of `kind`, such as its use of browsers. It is made when first needed."""
        part: _Part = self._parts[kind] if kind in self._parts else self._parts.setdefault(kind, kind(self))
        return part

    def draw(self, scope: Scope, source: str, site: str, value: Value) -> Value:
        if self.playback is not None:
            value = self.playback.draw(scope, source, site, value)
        self.recorder.draw(source, site, scope.lane.name, value)
        return value

    def store(self, value: object, what: str) -> Json:
        def unstorable(name: str) -> None:
            self.recorder.note(f"{what} holds a {name}, which cannot be stored; only its description is kept")

        with self.shield():
            return encode(value, unstorable)
        return None

    def shield(self) -> _Shield:
        return _Shield(self)

    def close(self) -> None:
        for abandon in list(self.open_streams.values()):
            abandon()
        if self.tool_calls is not None:
            self.tool_calls.close()
        self.tool_calls, self.closed = None, True


class _Shield:
    """A block in which an error of symrepl's own ends the recording, and not the user's run. A replay hides none."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        if isinstance(error, Exception) and self._gate.playback is None:
            self._gate.recorder.give_up(error)
            return True
        return False


def _arrivals_of(context: Context) -> Arrivals | None:
    scope = context.get(SCOPE)
    return None if scope is None else scope.gate.arrivals


def no_run(guard: Sentry | None = None) -> Scope:
    """A scope in which nothing passes the gate, and `current_run().describe` still works."""
    gate = Gate("", Recorder(None), {}, None)
    gate.guard = guard
    return Scope(gate, Lane(), muted=True)


class Passage:
    """One call on its way through the gate."""

    has_stand_in = False
    route = Route()
    function: Callable[..., Any] | None = None
    """The user's own function, where the call is of one."""

    def __init__(self, scope: Scope, request: Request) -> None:
        self.scope = scope
        self.gate = scope.gate
        self.request = request.replace(agent=scope.agent, purpose=scope.purpose, lane=scope.lane.name)
        self.number = -1
        self._began = real_monotonic()
        self._timeouts_before = self.gate.timeouts
        self._ended = False

    @property
    def timeouts(self) -> int:
        """How many timed waits have run out while this call was open."""
        return self.gate.timeouts - self._timeouts_before

    def open(self, writes_later: bool = False) -> Waits[Route]:
        self.gate.arrivals.step_aside()
        playback = self.gate.playback
        if playback is not None:
            self.route = yield from playback.admit(self)
        within = self.scope.within.number if self.scope.within else None
        if self.gate.state is not None and within is None:
            self.gate.state.began(self)
        self.number = self.gate.recorder.begin(self.request, within, writes_later)
        if is_step(self.request, within):
            self.gate.steps[self.route.origin] += 1
        if playback is not None:
            playback.passed(self, "begin")
        return self.route

    def turn(self, moment: Moment) -> Waits[None]:
        """Wait until everything that came before this moment in the recording has come again."""
        if self.gate.playback is not None:
            yield from self.gate.playback.turn(self, moment)

    def arrive(self) -> None:
        """A blocking call has its answer. In a replay, the recorded order takes the place of this wait."""
        if self.route.origin == "live":
            self.gate.arrivals.take_thread_turn(self._began)

    def headed(self) -> int:
        """Mark the arrival of a response's status and headers, and return its tick."""
        tick = self.gate.recorder.tick()
        if self.gate.playback is not None:
            self.gate.playback.passed(self, "head")
        return tick

    def end(self, result: Result, tick: int = 0) -> None:
        if self._ended:
            return
        self._ended = True
        if self.timeouts and not result.cancelled:
            result = replace(result, timeouts=self.timeouts)
        if self.gate.state is not None and self.scope.within is None:
            self.gate.state.ended(self)
        self.gate.recorder.end(self.number, result, self.route.origin, self.route.hint, tick)
        if self.gate.playback is not None:
            self.gate.playback.ended(self, result)
        if self.request.kind == "model" and self.gate.tool_calls is not None:
            self.gate.tool_calls.answered(self, result)

    def failure(self, error: BaseException) -> Result | None:
        """How a call that raised is stored. None where the process is ending: the call stays unfinished."""
        if isinstance(error, asyncio.CancelledError):
            return Result(cancelled=True)
        return Result(raised=encode(error)) if isinstance(error, Exception | SystemExit) else None

    def fail(self, error: BaseException) -> None:
        if result := self.failure(error):
            self.end(result)

    def rebuild(self, stored: Json) -> Any:
        try:
            return decode(stored)
        except NotRebuildableError as error:
            way_out = '. Return plain data, or declare the tool "state" if it may run again'
            self.diverge(f"its recorded answer cannot be rebuilt: {error}{way_out if self.function else ''}")

    def diverge(self, reason: str) -> NoReturn:
        assert self.gate.playback is not None
        self.gate.playback.stop_at(self, reason)
