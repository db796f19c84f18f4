"""What a replay or fork is asked to do, and what it finds."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from symrepl._trace import Effect

ProblemKind = Literal["outage", "refused", "no-answer", "timeout", "crash", "over-budget", "no-verdict", "made-up"]
"""`no-answer`: the time ran out while the model's server kept silent. `timeout`: the program itself used it up."""
Prices = Mapping[str, Mapping[str, float]]
_COUNTS = ("calls", "tokens", "input_tokens", "output_tokens")


@dataclass(frozen=True)
class Problem:
    """What kept a run from saying whether the program works. Code decides by `kind`; `text` is for people."""

    kind: ProblemKind
    text: str


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Live model calls, the tokens that their providers reported, and their price. As a budget, the most of each."""

    calls: int = 0
    tokens: int = 0
    # Not in the repr, which is part of fingerprints: a limit in dollars can be raised without starting afresh.
    input_tokens: int = field(default=0, repr=False)
    output_tokens: int = field(default=0, repr=False)
    dollars: float | None = field(default=None, repr=False)
    """None where some tokens have no known price. In a budget, None is no limit."""

    def __post_init__(self) -> None:
        if self.dollars is None and not (self.calls or self.tokens):
            object.__setattr__(self, "dollars", 0.0)

    def __add__(self, other: "Cost") -> "Cost":
        known = [each.dollars for each in (self, other) if each.tokens or each.dollars] or [self.dollars, other.dollars]
        return self._with(other, operator.add, None if None in known else sum(each or 0.0 for each in known))

    def __sub__(self, other: "Cost") -> "Cost":
        return self._with(other, operator.sub, None if self.dollars is None else self.dollars - (other.dollars or 0))

    def __mul__(self, times: int) -> "Cost":
        return self._with(self, lambda amount, _: amount * times, self.dollars and self.dollars * times)

    def __floordiv__(self, parts: int) -> "Cost":
        return self._with(self, lambda amount, _: amount // parts, self.dollars and self.dollars / parts)

    def at_most(self, other: "Cost") -> "Cost":
        return self._with(
            other, min, min((each.dollars for each in (self, other) if each.dollars is not None), default=None)
        )

    def covers(self, spent: "Cost") -> bool:
        """Whether this budget allows one more call."""
        has_dollars = self.dollars is None or (spent.dollars or 0) <= self.dollars
        return spent.calls < self.calls and spent.tokens < self.tokens and has_dollars

    def _with(self, other: "Cost", combine: Callable[[int, int], int], dollars: float | None) -> "Cost":
        counts = {name: combine(getattr(self, name), getattr(other, name)) for name in _COUNTS}
        return Cost(**counts, dollars=dollars and round(dollars, 12))


@dataclass(frozen=True, kw_only=True)
class Progress(Cost):
    """The cost of a run so far, with what else must be known of it if it is killed."""

    problem: Problem | None = None
    overdue: float | None = None
    """When the oldest open model call will have taken twice as long as any that was answered; since the epoch."""


@dataclass(frozen=True, kw_only=True)
class Checkout:
    """A scratch copy of a repository's files, as they were at a commit."""

    repository: str
    copy: str
    commit: str


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What one run of the program against its bundle does. With no anchor, a replay."""

    anchor: int | None = None
    changes: dict[str, str] = field(default_factory=dict)
    """The intervention: each change's text, by the name of its kind."""
    memories: tuple[str, ...] = ()
    """Tools that read a conversation's history. They are answered from the bundle also after the anchor."""
    history: str | None = None
    """A conversation up to the user's last message, as JSON, which takes its place in each live model call."""
    live_on_divergence: bool = False
    allow: tuple[str, ...] = ()
    budget: Cost = Cost()
    prices: Prices = field(default_factory=dict)
    """The user's own, from the command: a checkout of old code has older settings."""
    check: str | None = None
    """`module:function`, in place of the program's own check."""
    judged: bool = False
    """A check is required, and is run also where nothing went live."""
    entry: str | None = None
    """`module:function`, in place of the recorded one."""
    checkout: Checkout | None = None
    """Where the program is taken from, in place of the working folder."""
    rereads: Literal["all", "changed"] | None = None
    """Which `read` tools run again and are checked against the record: all, or those whose code or files changed."""
    run_tools: tuple[str, ...] = ()
    """Tools that run for real in a replay, and are checked against the record."""
    only_check: Literal["fingerprint", "judge"] | None = None
    """The program does not run, and its check looks at the bundle as it is. Only a judge may ask a model."""

    @property
    def forks(self) -> bool:
        return self.anchor is not None or self.live_on_divergence


@dataclass(frozen=True, kw_only=True)
class Stops:
    """Where a replay enters the debugger."""

    break_at: int | None = None
    on_fault: bool = False
    """At a divergence, and where the program raises."""

    def __bool__(self) -> bool:
        return self.break_at is not None or self.on_fault


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """Where the program stopped doing what it did when recorded."""

    step: int
    """The recorded step that was due; the number of steps, if none was left."""
    agent: str | None
    reason: str
    diff: str
    changes: tuple[str, ...] = ()
    """How the code, packages and environment differ from those of the recording."""
    code_changed: bool = False
    """Files differ from the recorded commit, so `--recorded-code` may help."""


@dataclass(frozen=True, kw_only=True)
class HeldBack:
    """A call that a fork did not let happen."""

    name: str
    effect: Effect | None
    simulated: bool
    """It got a made-up answer, because the bundle has no answer to the same call."""
    stood_in: bool = False
    """The tool's `stand_in` answered it."""
    allow: str
    """The option that would let it run."""
