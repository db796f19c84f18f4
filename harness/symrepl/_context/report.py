"""What `context` finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from symrepl._engine.plan import Cost, HeldBack
from symrepl._project.sources import Skipped

Operation = Literal["CREATE", "UPDATE", "DELETE", "NO_ACTION"]
Fault = Literal[
    "SKILL_FILE_STALE",
    "KB_CONTENT_STALE",
    "KB_CONTENT_GAP",
    "TOOL_PROMPT_ERROR",
    "SYSTEM_PROMPT_GAP",
    "RETRIEVAL_FAILURE",
]
Signal = Literal[
    "correction", "tool-error", "repair", "clarification", "repetition", "negative-sentiment", "drift", "abandonment"
]
Grounds = Literal["users", "tool", "source", "check"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """Words from a trace's step, or from a source's line."""

    by: Literal["user", "assistant", "tool", "system", "source"]
    quote: str
    trace: str | None = None
    step: int | None = None
    path: str | None = None
    line: int | None = None


@dataclass(frozen=True, kw_only=True)
class Forked:
    """A recorded run, forked with the edit and without it."""

    trace: str
    step: int
    complained_of: bool
    good: bool
    """Every trial with the edit was right; for a satisfied run, as good as before."""
    before: str
    after: str
    treated: tuple[Path, ...]
    control: tuple[Path, ...]


@dataclass(frozen=True, kw_only=True)
class Count:
    """Passes among trials, with the 95% interval of their rate."""

    passed: int = 0
    trials: int = 0
    interval: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class Verification:
    """What forks with an edit and without it showed."""

    verdict: Literal["verified", "flaky", "inconclusive", "unrepaired", "harmful", "untested"]
    complained_of: int = 0
    now_right: int = 0
    satisfied: int = 0
    changed: int = 0
    treated: Count = Count()
    control: Count = Count()
    p: float | None = None
    by_check: bool = False
    """Whether the program's check or a tool judged the trials. If not, they show only that the agent reads the edit."""
    simulated: bool = False
    runs: tuple[Forked, ...] = ()
    held_back: tuple[HeldBack, ...] = ()
    notes: tuple[str, ...] = ()
    cost: Cost = Cost()


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """What to do about the complaints that have one cause."""

    operation: Operation
    path: str | None
    """Relative to the sources."""
    fault: Fault | None
    traces: tuple[str, ...]
    diff: str
    """Empty for `NO_ACTION`."""
    reason: str
    expected: str | None
    got: str | None
    steps: Mapping[str, int]
    """From a trace's id to its faulty step."""
    grounds: Grounds | None
    """What the edit rests on. On users' words alone it is a proposal, which only a person's yes writes."""
    hint: str | None
    """What the sources say or was corroborated, as an instruction for a fork."""
    evidence: tuple[Evidence, ...]
    verification: Verification | None = None
    applied: bool = False


@dataclass(frozen=True, kw_only=True)
class Flag:
    """A step at which a user or a tool objected."""

    trace: str
    step: int
    signals: tuple[Signal, ...]


@dataclass(frozen=True, kw_only=True)
class ContextReport:
    """The result of `context`, as it is printed in JSON."""

    sources: Path
    files: int
    conversations: int
    complaints: tuple[Flag, ...]
    recommendations: tuple[Recommendation, ...]
    skipped: tuple[Skipped, ...]
    model: str | None = None
    cost: Cost = Cost()
    """Of the analyst."""
    analyses: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
