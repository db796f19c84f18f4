"""What `context` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from symrepl._context.causes import Cause, Evidence, Fault
from symrepl._context.signals import Kind
from symrepl._context.values import Value
from symrepl._engine.plan import Cost, HeldBack
from symrepl._project.sources import Edit, Skipped

Operation = Literal["CREATE", "UPDATE", "DELETE", "NO_ACTION"]
_QUOTED = 3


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
    passed: int = 0
    trials: int = 0
    interval: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class Verification:
    verdict: Literal["verified", "flaky", "inconclusive", "unrepaired", "harmful", "untested"]
    complained_of: int = 0
    now_right: int = 0
    satisfied: int = 0
    changed: int = 0
    treated: Count = Count()
    control: Count = Count()
    p: float | None = None
    simulated: bool = False
    runs: tuple[Forked, ...] = ()
    held_back: tuple[HeldBack, ...] = ()
    notes: tuple[str, ...] = ()
    cost: Cost = Cost()


@dataclass(frozen=True, kw_only=True)
class Recommendation:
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
    hint: str | None
    """What the sources say or was corroborated, as an instruction for a fork."""
    evidence: tuple[Evidence, ...]
    verification: Verification | None = None
    applied: bool = False


@dataclass(frozen=True, kw_only=True)
class Flag:
    trace: str
    step: int
    signals: tuple[Kind, ...]


@dataclass(frozen=True, kw_only=True)
class ContextReport:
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


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """What was decided about the complaints that have one cause."""

    causes: Sequence[Cause] = field(repr=False)
    reason: str
    edit: Edit | None = None
    old: Value | None = None
    new: Value | None = None
    fact: str | None = None
    """What is right, in words that may be shown to a model."""
    evidence: Sequence[Evidence] = ()

    @property
    def operation(self) -> Operation:
        if self.edit is None:
            return "NO_ACTION"
        return "CREATE" if self.edit.before is None else "DELETE" if self.edit.after is None else "UPDATE"

    @property
    def recommendation(self) -> Recommendation:
        first, complaints = self.causes[0], [cause.complaint for cause in self.causes]
        turns = [
            turn for cause in self.causes for turn in (cause.turn, cause.complaint.answer, cause.complaint.objection)
        ]
        said = [Evidence.said(turn) for each in complaints[:_QUOTED] for turn in (each.answer, each.objection)]
        written = [Evidence.written(first.passage)] if first.passage and not first.prompt_lacks_a_rule else []
        claimed = self.new or next(iter(first.complaint.claims), None)
        return Recommendation(
            operation=self.operation,
            path=self.edit.path if self.edit else first.passage.path if first.passage else None,
            fault=first.fault,
            traces=tuple(dict.fromkeys(turn.trace for turn in turns)),
            diff=self.edit.diff if self.edit else "",
            reason=self.reason,
            expected=(claimed.text if claimed else self.fact) if first.fault else None,
            got=(self.old.text if self.old else Evidence.said(first.complaint.answer).quote) if first.fault else None,
            steps={cause.turn.trace: cause.turn.step for cause in reversed(self.causes)},
            hint=self.fact and f"Go by this, even where other text says otherwise: {self.fact}",
            evidence=tuple(dict.fromkeys([*written, *self.evidence, *said])),
        )
