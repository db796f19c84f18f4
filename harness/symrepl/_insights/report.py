"""What `insights` finds, as it is printed in JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from symrepl._base.stats.stratified import Effect
from symrepl._engine.plan import Cost
from symrepl._insights.predicates import Predicate
from symrepl._trials.verdict import Tally

Verdict = Literal["confirmed", "inconclusive", "refuted"]
Basis = Literal["within tasks", "across tasks", "prevalence", "none"]


@dataclass(frozen=True)
class Evidence:
    """A step that shows a pattern."""

    trace: str
    source: str
    step: int | None
    quote: str
    """Text of that step, letter for letter; where there is no step, the fact that holds of the whole run."""


@dataclass(frozen=True)
class Failures:
    """How many of some runs failed."""

    failed: int
    runs: int
    traces: tuple[str, ...] = field(default=(), repr=False)
    """Exactly the runs that are counted; the first `failed` of them are the failures."""


@dataclass(frozen=True, kw_only=True)
class Verification:
    """Forks of failed runs at the pattern's step: with the finding's hint, and resampled."""

    verdict: Literal["cause", "company", "undecided"]
    reason: str
    runs: int = 0
    treated: Tally | None = None
    control: Tally | None = None
    effect: Effect | None = None
    """The hint's pass rate less resampling's, within runs."""
    p: float | None = None
    simulated: bool = False


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A pattern, with its counts and its verdict."""

    title: str
    verdict: Verdict
    reason: str
    timing: Literal["before", "sign"]
    scout: str
    predicate: Predicate
    share: float
    matching: Failures
    others: Failures
    effect: Effect | None
    """The failure rate with the pattern less that without; within tasks, where they repeat."""
    across_tasks: bool = False
    """The effect compares tasks with each other, although they repeat."""
    p: float | None
    adjusted_p: float | None
    failures_explained: float
    hint: str | None
    """An instruction that a fork could give."""
    advice: str
    also: tuple[str, ...]
    """Other descriptions of about the same runs."""
    evidence: tuple[Evidence, ...]
    verification: Verification | None = None
    steps: dict[str, int | None] = field(repr=False)
    """The pattern's step in each of at most 1,000 runs, the failed ones first."""
    traces: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Change:
    """A pattern that one version has more often than the other."""

    title: str
    predicate: Predicate
    shares: tuple[float, float]
    adjusted_p: float
    effect: Effect | None
    """On the failure rate, among runs of one version."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two versions side by side. Each pair holds the first version, then the second."""

    versions: tuple[str, str]
    traces: tuple[int, int]
    failures: tuple[Failures, Failures]
    effect: Effect | None
    """The second's failure rate less the first's."""
    p: float | None
    """Two-sided."""
    changes: tuple[Change, ...]


@dataclass(frozen=True, kw_only=True)
class Insights:
    """The result of `insights`."""

    traces: int
    passed: int
    failed: int
    tasks: int = 0
    basis: Basis = "none"
    statement: str
    notes: tuple[str, ...] = ()
    tried: int = 0
    held_out: bool = False
    """Whether the scouts' patterns were tested on other tasks than those that suggested them."""
    hard_tasks: tuple[str, ...] = ()
    """The ids of repeated tasks that never passed."""
    question: str | None = None
    cost: Cost = Cost()
    analysis: Path | None = None
    """The bundle of the analyst's calls."""
    comparison: Comparison | None = None
    findings: tuple[Finding, ...] = ()
