"""How often a failure comes back: from a replay up to its anchor, and from a rerun."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from symrepl._base.errors import SymreplError
from symrepl._base.stats import Paired, Rate, mcnemar
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Trial
from symrepl._fork.fork import Forks, Intervention
from symrepl._repair.anchors import rank_anchors, takes_hint
from symrepl._repair.reports import Report
from symrepl._store.runs import load
from symrepl._trials.ledger import Tried
from symrepl._trials.trials import Trials

METHODS = ("replay", "rerun")


@dataclass(frozen=True, kw_only=True)
class Repeats:
    """One failure, run again in one way."""

    id: str
    source: Path
    task_id: str | None = None
    method: str
    step: int
    """Where the runs went live."""
    category: str | None
    """Of the anchor's surest symptom."""
    trials: int
    failed: int
    reproduced: int
    """Failed, with a symptom of that category if there is one."""
    cost: Cost


@dataclass(frozen=True)
class RepK:
    """The share of sets of `k` runs in which all reproduce their failure."""

    k: int
    value: float
    interval: tuple[float, float]
    """Wilson's, at 95%, as if each failure were one trial: the runs of one failure are not independent."""


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """One method over all failures."""

    method: str
    failures: int
    rep: tuple[RepK, ...]
    failed_again: float
    """The share of runs that failed in any way."""
    cost: Cost
    paired: Paired
    """On whether all runs of a failure reproduced it; replay is first, and rerun second."""
    runs: tuple[Repeats, ...]


def repeat(
    forks: Forks, reports: Sequence[Report], each: int, on_trial: Callable[[Tried], None], run: bool = True
) -> list[Repeats]:
    """One for each method. Without `run`, none where they have not been finished."""
    trace = to_trace(forks.bundle)
    anchors = rank_anchors(trace, find_symptoms(trace), [lead for report in reports for lead in report.leads_on(trace)])
    steps = [anchor.step for anchor in anchors] or [step.index for step in reversed(trace.steps) if takes_hint(step)]
    if not steps:
        raise SymreplError(f"{trace.source} has no model step at which a fork can start.")
    category = anchors[0].symptoms[0].category if anchors and anchors[0].symptoms else None
    arms = dict(zip(METHODS, (Intervention(step=steps[0]), Intervention(step=0)), strict=True))
    trials = Trials(forks, "eval reproduction", on_trial)
    if run:
        # Where the anchor is the first step, the two are the same, and share their runs.
        trials.run("repeating", list(dict.fromkeys(arms.values())), each)
    made = {method: trials.of("repeating", arm)[:each] for method, arm in arms.items()}
    if any(len(runs) < each for runs in made.values()):
        if run:
            raise SymreplError(f"{trace.source}: {trials.why_short()}.")
        return []
    return [
        Repeats(
            id=trace.id,
            source=forks.bundle.path,
            task_id=forks.bundle.about.task_id,
            method=method,
            step=arms[method].step,
            category=category,
            trials=each,
            failed=sum(trial.outcome == "failed" for trial in runs),
            reproduced=sum(_reproduces(trial, category) for trial in runs),
            cost=sum((trial.cost for trial in runs), Cost()),
        )
        for method, runs in made.items()
    ]


def reproductions(done: Sequence[Repeats], each: int) -> list[Reproduction]:
    by_method = {method: tuple(run for run in done if run.method == method) for method in METHODS}
    test = mcnemar((a.reproduced == each, b.reproduced == each) for a, b in zip(*by_method.values(), strict=True))
    return [
        Reproduction(
            method=method,
            failures=len(runs),
            rep=tuple(_rep(k, runs) for k in range(1, each + 1)),
            failed_again=fmean(run.failed / each for run in runs),
            cost=sum((run.cost for run in runs), Cost()),
            paired=test,
            runs=runs,
        )
        for method, runs in by_method.items()
    ]


def _rep(k: int, runs: Sequence[Repeats]) -> RepK:
    """The share of the k-subsets of a failure's runs in which all reproduce it, averaged over the failures."""
    value = fmean(math.comb(run.reproduced, k) / math.comb(run.trials, k) for run in runs)
    low = Rate(math.floor(round(value * len(runs), 9)), len(runs)).interval[0]
    high = Rate(math.ceil(round(value * len(runs), 9)), len(runs)).interval[1]
    return RepK(k, value, (low, high))


def _reproduces(trial: Trial, category: str | None) -> bool:
    if trial.outcome != "failed" or category is None:
        return trial.outcome == "failed"
    return trial.bundle is not None and any(each.category == category for each in find_symptoms(load(trial.bundle)))
