"""Comparing the working tree, or another model, with the code that made some recorded runs."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean
from typing import get_args

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, PAIRED_TRIALS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._base.text import shorten
from symrepl._bundle.reader import Bundle
from symrepl._compare.pairs import Change, Pair, try_pairs, weigh
from symrepl._compare.results import ComparedRun, Comparison, PerRun
from symrepl._compare.versions import Parting, Versions
from symrepl._engine.effects.declarations import resolve
from symrepl._engine.plan import Cost
from symrepl._engine.prices import estimate
from symrepl._fork.arms import Arm, Budget, Trial
from symrepl._fork.limits import Limits
from symrepl._runner.pool import Pool
from symrepl._store.reports import keep_report
from symrepl._store.runs import RunName, bundles_in, load, path_of
from symrepl._trace import Json, Step, Trace, as_text
from symrepl._trials.experiment import Experiment, OnTrial
from symrepl._trials.ledger import Ledger
from symrepl._trials.verdict import Tally

BUDGETS = 10
"""Its default budget, which is for all runs together, in those of one fork."""
_OWN_DOING = ("made-up", "refused")
_MOST_LOST = 0.1
"""Of the touched runs. With more of them unjudged, a gate could pass a change that breaks them all."""


def compare(
    *bundles: RunName | Iterable[RunName],
    against: str | None = None,
    use_model: str | None = None,
    trials: int = PAIRED_TRIALS,
    jobs: int = 1,
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = BUDGETS * MAX_CALLS,
    max_tokens: int = BUDGETS * MAX_TOKENS,
    max_dollars: float | None = None,
    timeout: float = TIMEOUT,
) -> Comparison:
    """Find what today's code, or the model `use_model`, does to these recorded runs.

    Each run is replayed for free up to its first difference. From there the new code runs live beside the old: the
    commit `against`, by default the recorded one. A run on which they disagree gets `trials` of each.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout, max_dollars)
    names = [
        name
        for given in bundles
        for name in (given if isinstance(given, Iterable) and not isinstance(given, str | os.PathLike) else [given])
    ]
    return compare_runs(all_bundles(names), limits, against, use_model, trials, jobs)


def all_bundles(names: Iterable[RunName]) -> list[Bundle]:
    """Each run once. One that cannot be read raises: a gate must not pass on the rest."""
    found: dict[str, Bundle] = {}
    for bundle in bundles_in(map(path_of, names)):
        if isinstance(bundle, SymreplError):
            raise bundle
        found.setdefault(bundle.header.id, bundle)
    if not found:
        raise SymreplError("There is no run to compare. Name bundles, or a folder of them.")
    return list(found.values())


def compare_runs(
    bundles: Sequence[Bundle],
    limits: Limits,
    against: str | None,
    model: str | None,
    trials: int,
    jobs: int,
    on_estimate: Callable[[int, Cost], None] = lambda touched, cost: None,
    on_trial: OnTrial | None = None,
) -> Comparison:
    """`on_estimate` is told, before anything is spent, how many runs are touched and what their first trials cost."""
    if trials < 1:
        raise SymreplError(f"--trials must be 1 or more, not {trials}.")
    if model is not None and not model.strip():
        raise SymreplError("--use-model is empty. Name a model, or leave it out.")
    with contextlib.ExitStack() as checkouts, Pool(jobs) as pool:
        versions = Versions(pool, limits, against, model, checkouts)
        threads = ThreadPoolExecutor(jobs)
        checkouts.callback(threads.shutdown, cancel_futures=True)
        runs = list(threads.map(versions.parting, bundles))
        if all(run.problem for run in runs):
            raise SymreplError(f"No run can be compared. {runs[0].bundle.path}: {runs[0].problem}.")
        touched = [run for run in runs if run.step is not None]
        on_estimate(len(touched), sum(map(versions.estimate, touched), Cost()))
        ledger = Ledger.unfinished(("compare", sorted(run.trace.id for run in runs), versions.against, model), limits)
        budget = Budget(limits.budget, each=Cost(calls=MAX_CALLS, tokens=MAX_TOKENS))
        experiment = Experiment(ledger, budget, jobs, on_trial, patience=2)
        arms = {run.trace.id: versions.arms(run) for run in touched}
        tried = dict(zip(arms, try_pairs(experiment, list(arms.values()), trials), strict=True))
    sides = [
        _Sides(run, *tried.get(run.trace.id, ([], [])), _uncounted(experiment, arms.get(run.trace.id, ())))
        for run in runs
    ]
    result = replace(_concluded(sides, experiment, limits), model=model)
    if not result.stopped_because:
        experiment.close()
        keep_report("compare", result)
    return result


def _uncounted(experiment: Experiment, arms: Sequence[Arm]) -> list[Trial]:
    keys = {arm.key for arm in arms}
    return [each.trial for each in experiment.tried if each.arm in keys and not each.trial.counts]


class _Sides:
    """One run, with its trials that count under the old code and the new, and those that do not."""

    def __init__(self, run: Parting, old: list[Trial], new: list[Trial], uncounted: list[Trial]) -> None:
        self.run, self.old, self.new = run, old, new
        self.why_lost = run.problem or next((trial.problem for trial in uncounted), "it was not tried")
        self.left_out = next((trial for trial in uncounted if trial.problem_kind in _OWN_DOING), None)
        """A trial that did not count for what the program did. The one made in its place is no fair sample."""
        self.task = run.trace.task_id or run.trace.id
        self.is_lost = bool(run.problem) or (run.step is not None and not (old and new))
        self.pair: Pair | None = None
        if run.step is None and run.outcome in ("passed", "failed"):
            self.pair = Pair(self.task, [run.outcome == "passed"], [run.outcome == "passed"], touched=False)
        elif old and new and "unknown" not in (old[0].outcome, new[0].outcome):
            passed_old, passed_new = ([trial.outcome == "passed" for trial in side] for side in (old, new))
            self.pair = Pair(self.task, passed_old, passed_new)

    def row(self, limits: Limits) -> ComparedRun:
        run, trace = self.run, self.run.trace
        row = ComparedRun(
            id=trace.id, task_id=trace.task_id, task=trace.task, source=run.bundle.path, change="unsure", step=run.step
        )
        if self.is_lost:
            return replace(row, reason=self.why_lost)
        if run.step is None:
            return replace(row, change="untouched")
        if self.pair is None:
            old, new = self.old[0], self.new[0]
            earlier = (trace, *map(load, filter(None, [old.bundle])))
            result = as_text(new.error or new.result) not in [as_text(each.error or each.result) for each in earlier]
            writes = _writes(load(new.bundle) if new.bundle else trace, limits) not in [
                _writes(each, limits) for each in earlier
            ]
            row = replace(row, result_changed=result, writes_changed=writes, reason=new.error, fork=new.bundle)
            return row if result or writes else replace(row, change="same")
        change, left_out = self.pair.change, self.left_out
        shown = next((trial for trial in self.new if (trial.outcome == "passed") == (change == "fixed")), self.new[0])
        why = shown.problem or shown.error or shown.reason or f"the check fails {shorten(as_text(shown.result), 200)!r}"
        before, after = map(Tally.of_trials, (self.old, self.new))
        reason = None if shown.outcome == "passed" else why
        if change == "same" and left_out:
            change, reason, shown = "unsure", f"a trial was left out: {left_out.problem}", left_out
        return replace(row, change=change, before=before, after=after, reason=reason, fork=shown.bundle)

    def whole_run(self, trials: list[Trial]) -> tuple[Cost, float]:
        """The cost and seconds of the recorded steps before the difference, and of the first trial's from there."""
        steps = self.run.trace.steps[: self.run.step]
        cost, seconds = estimate(steps), _span(steps)
        for trial in trials[:1]:
            cost += trial.cost
            seconds += _span(load(trial.bundle).steps[len(steps) :]) if trial.bundle else 0
        return cost, seconds


def _concluded(runs: Sequence[_Sides], experiment: Experiment, limits: Limits) -> Comparison:
    rows = [each.row(limits) for each in runs]
    rows.sort(key=lambda row: (get_args(Change).index(row.change), row.task_id or ""))
    touched = [each for each in runs if each.run.step is not None or each.is_lost]
    kept, pairs = [each for each in runs if not each.is_lost], [each.pair for each in runs if each.pair]
    stopped = experiment.stopped_because
    unjudged = [each.task for each in touched if each.is_lost or each.left_out]
    weighed = weigh(pairs, unjudged) if pairs and not stopped else None
    lost = [each.why_lost for each in touched if each.is_lost]
    if not stopped and len(lost) > _MOST_LOST * len(touched) and not (weighed and weighed.verdict == "worse"):
        where = f" in {len(lost)} of {len(touched)} touched runs" * (len(lost) < len(touched))
        stopped, weighed = f"no trial could be counted{where}: {lost[0]}", None
    return Comparison(
        verdict="untouched" if not touched else weighed.verdict if weighed else "not-shown",
        before=weighed.before if weighed else None,
        after=weighed.after if weighed else None,
        difference=weighed.difference if weighed else None,
        cost=experiment.cost,
        # A run whose trials were cut short has not earned its name either.
        runs=tuple(
            replace(row, change="unsure") if stopped and row.change in ("broken", "fixed") else row for row in rows
        ),
        against=tuple(dict.fromkeys(each.run.commit for each in runs if each.run.commit)),
        check_changed=any(each.run.check_changed for each in runs),
        per_run_before=_mean([each.whole_run(each.old) for each in kept]),
        per_run_after=_mean([each.whole_run(each.new) for each in kept]),
        stopped_because=stopped,
        problems=experiment.problems,
        held_back=experiment.held_back,
    )


def _writes(trace: Trace, limits: Limits) -> list[tuple[str, Json]]:
    calls, effects = (step for step in trace.steps if step.kind in ("tool", "code")), limits.all_effects()
    return [(step.name, step.arguments) for step in calls if resolve(step.name, step.effect, effects) != "read"]


def _span(steps: Sequence[Step]) -> float:
    return max((step.ended or 0 for step in steps), default=0) - min((step.started or 0 for step in steps), default=0)


def _mean(runs: Sequence[tuple[Cost, float]]) -> PerRun | None:
    if not runs:
        return None
    total, count = sum((cost for cost, _ in runs), Cost()), len(runs)
    seconds = fmean(seconds for _, seconds in runs)
    return PerRun(tokens=total.tokens / count, dollars=(total // count).dollars, seconds=seconds)
