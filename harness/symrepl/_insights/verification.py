"""Cause or company: forks of failed runs at a finding's step, with its hint and without."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from symrepl._base.errors import SymreplError
from symrepl._base.stats import LEVEL
from symrepl._base.stats.stratified import Effect
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Budget, RefusedError
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._insights.corpus import Corpus
from symrepl._insights.matcher import Matcher
from symrepl._insights.report import Finding, Insights, Verification
from symrepl._insights.store import Reading
from symrepl._runner.pool import Pool
from symrepl._trials.experiment import Experiment
from symrepl._trials.ledger import Ledger, Tried
from symrepl._trials.verdict import Tally, confirm

MOST_FINDINGS = 3
RUNS = 5
TRIALS = 4


@dataclass(frozen=True, kw_only=True)
class Forking:
    """How `--verify` runs its forks."""

    limits: Callable[[Sequence[Bundle]], Limits] = lambda bundles: Limits()
    """Given the bundles that are about to be forked."""
    jobs: int = 1
    ray: str | None = None
    on_trial: Callable[[Tried], None] = lambda tried: None


def verified(report: Insights, corpus: Corpus, forking: Forking) -> Insights:
    failed = corpus.runs.filter(pl.col("format") == "bundle", pl.col("outcome") == "failed")
    sources = dict(failed.select("id", "source").iter_rows())
    samples = {
        at: anchors
        for at, finding in enumerate(report.findings)
        if finding.hint and (anchors := list(_anchors(finding, sources)))
    }
    samples = dict(list(samples.items())[:MOST_FINDINGS])
    if not samples:
        note = "Nothing was forked: that needs a finding with a hint, and failed runs that symrepl recorded itself."
        return replace(report, notes=(*report.notes, note))
    limits = forking.limits([bundle for anchors in samples.values() for bundle, _ in anchors])
    findings, experiments = list(report.findings), list[Experiment]()
    with Pool(forking.jobs, ray=forking.ray) as pool:
        for at, anchors in samples.items():
            design = ("insights", [(bundle.header.id, hinted) for bundle, hinted in anchors], TRIALS)
            budget = Budget(sum((limits.budget for _ in anchors), Cost()))
            experiments.append(Experiment(Ledger.unfinished(design, limits), budget, pool.workers, forking.on_trial))
            forks = [(Forks(bundle, pool, limits, for_verdict=True), hinted) for bundle, hinted in anchors]
            findings[at] = replace(
                findings[at], verification=_tested(findings[at], forks, experiments[-1], len(samples))
            )
    if not any(experiment.stopped_because for experiment in experiments):
        for experiment in experiments:
            experiment.close()
    return replace(report, findings=tuple(findings), cost=sum((each.cost for each in experiments), report.cost))


def _anchors(finding: Finding, sources: dict[str, str]) -> Iterator[tuple[Bundle, Intervention]]:
    """The model step that took the pattern's step, or else the first that read its result."""
    steps = ((sources[run], step) for run, step in finding.steps.items() if run in sources and step is not None)
    for source, step in itertools.islice(steps, RUNS):
        bundle = read_bundle(Path(source))
        models = [each.index for each in to_trace(bundle).steps if each.kind == "model" and each.anchor]
        reads = any(each.kind in ("error", "empty", "result", "returned") for each in finding.predicate)
        fitting = (
            [each for each in models if each >= step][:1] if reads else [each for each in models if each <= step][-1:]
        )
        yield from ((bundle, Intervention(step=anchor, hint=finding.hint)) for anchor in fitting)


def _tested(
    finding: Finding, anchors: Sequence[tuple[Forks, Intervention]], experiment: Experiment, tests: int
) -> Verification:
    pairs, problem = [], ""
    for forks, hinted in anchors:
        try:
            forks.require_failure()
            pairs.append((forks.arm(hinted), forks.arm(hinted.as_resample())))
        except SymreplError as error:
            problem = str(error)
    try:
        found = confirm(experiment, pairs, TRIALS) if pairs else None
    except RefusedError as error:
        found, problem = None, str(error)
    if found is None:
        return Verification(verdict="undecided", reason=problem)
    treated, control, gain = found.treated, found.control, found.difference
    result = Verification(
        verdict="undecided",
        reason=f"{treated.passed}/{treated.trials} passed with the hint, {control.passed}/{control.trials} without",
        runs=len(pairs),
        treated=treated,
        control=control,
        effect=Effect(gain.value, gain.interval),
        p=gain.p,
        simulated=found.simulated,
    )
    if why := experiment.why_short():
        # No test on the way: a resumed one would get a second chance at the level.
        return replace(result, p=None, reason=f"{result.reason}, and then {why}.")
    if gain.p * tests <= LEVEL:
        return replace(result, verdict="cause", reason=f"{result.reason}.")
    removed = _share(finding, control) - _share(finding, treated) >= 0.5
    if removed and finding.effect and gain.interval[1] < finding.effect.value:
        return replace(result, verdict="company", reason=f"{result.reason}: the pattern went, and the failure stayed.")
    why = "too few to tell" if removed else "and the hint is not shown to remove the pattern"
    return replace(result, reason=f"{result.reason}, {why}.")


def _share(finding: Finding, arm: Tally) -> float:
    """Of the arm's forks, those that have the pattern. No model is asked about them."""
    if any(each.kind == "extracted" for each in finding.predicate):
        return 1.0
    forks = Corpus([*arm.passing, *arm.failing], Reading())
    return float(Matcher(forks)(finding.predicate).has.sum() / max(len(forks), 1))
