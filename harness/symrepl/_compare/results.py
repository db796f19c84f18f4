"""What a comparison finds."""

from dataclasses import dataclass
from pathlib import Path

from symrepl._base.stats import Difference
from symrepl._compare.pairs import Change, Verdict
from symrepl._engine.plan import Cost, HeldBack
from symrepl._trials.verdict import Tally


@dataclass(frozen=True, kw_only=True)
class PerRun:
    """What a whole run takes, on average."""

    tokens: float
    dollars: float | None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class ComparedRun:
    """What the change does to one recorded run."""

    id: str
    task_id: str | None
    task: str
    source: Path
    change: Change
    step: int | None = None
    """Of the first difference, from which both versions ran live."""
    before: Tally | None = None
    after: Tally | None = None
    reason: str | None = None
    """Why a trial of the new code failed, or why none could be counted."""
    fork: Path | None = None
    """A trial of the new code that shows the change."""
    result_changed: bool | None = None
    writes_changed: bool | None = None
    """Both only for a run with no check."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What a change does to a set of recorded runs."""

    verdict: Verdict
    before: float | None
    after: float | None
    """Pass rates; None where no run has an outcome, or the comparison did not end."""
    difference: Difference | None
    cost: Cost
    runs: tuple[ComparedRun, ...]
    """The broken ones first."""
    against: tuple[str, ...] = ()
    """The commits of the old code."""
    model: str | None = None
    check_changed: bool = False
    """The change touches the check too, so the old code's check judged both versions."""
    per_run_before: PerRun | None = None
    per_run_after: PerRun | None = None
    stopped_because: str | None = None
    """Why trials are missing. The verdict is then `not-shown`."""
    problems: tuple[str, ...] = ()
    held_back: tuple[HeldBack, ...] = ()
