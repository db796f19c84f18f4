"""Cause or company: forks of failed runs at a finding's step, with its hint and without."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from symrepl._base.errors import SymreplError
from symrepl._base.stats import LEVEL
from symrepl._base.stats.stratified import Strata
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._fork.fork import Forks, Intervention, Trial
from symrepl._fork.limits import Limits
from symrepl._insights.corpus import Corpus
from symrepl._insights.matching import Matcher
from symrepl._insights.report import Finding, Insights, Verification
from symrepl._insights.store import Reading
from symrepl._runner.pool import Pool
from symrepl._trials.ledger import Tried
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import Tally

MOST_FINDINGS = 3
RUNS = 5
TRIALS = 4
_PHASE = "verifying"


@dataclass(frozen=True, kw_only=True)
class Forking:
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
    findings, ledgers = list(report.findings), list[Trials]()
    with Pool(forking.jobs, ray=forking.ray) as pool:
        for at, anchors in samples.items():
            arms, problems = [], []
            for bundle, hinted in anchors:
                forks, both = Forks(bundle, pool, limits, for_verdict=True), (hinted, hinted.as_resample())
                trials = Trials(forks, (_PHASE, hinted), forking.on_trial)
                try:
                    forks.require_failure()
                    trials.run(_PHASE, both, TRIALS)
                except SymreplError as error:
                    problems.append(str(error))
                    continue
                ledgers.append(trials)
                problems += filter(None, [trials.why_short()])
                arms.append((trials.of(_PHASE, both[0]), trials.of(_PHASE, both[1])))
            findings[at] = replace(findings[at], verification=_verdict(findings[at], arms, problems, len(samples)))
    cost = sum((trials.cost for trials in ledgers), report.cost)
    if not any(trials.why_short() for trials in ledgers):
        for trials in ledgers:
            trials.close()
    return replace(report, findings=tuple(findings), cost=cost)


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


def _verdict(
    finding: Finding, arms: Sequence[tuple[list[Trial], list[Trial]]], problems: Sequence[str], tests: int
) -> Verification:
    """`arms` holds each run's trials with the hint, and its resampled ones."""
    rows = [(run, side == 0, trial) for run, both in enumerate(arms) for side in (0, 1) for trial in both[side]]
    if not rows:
        return Verification(verdict="undecided", reason=problems[0])
    runs, has_hint, trials = zip(*rows, strict=True)
    hinted = np.array(has_hint)
    treated, control = (
        Tally.of([(trial.bundle, trial.outcome == "passed") for both in arms for trial in both[side]])
        for side in (0, 1)
    )
    strata = Strata(np.array(runs), np.array([trial.outcome == "passed" for trial in trials]))
    result = Verification(
        verdict="undecided",
        reason=f"{treated.passed}/{treated.trials} passed with the hint, {control.passed}/{control.trials} without",
        runs=len(arms),
        treated=treated,
        control=control,
        effect=strata.effect(hinted),
        p=strata.p(hinted),
        simulated=any(trial.simulated for trial in trials),
    )
    if any(len(arm) < TRIALS for both in arms for arm in both):
        # No test on the way: a resumed one would get a second chance at the level.
        return replace(result, p=None, reason=f"{result.reason}, and then {problems[-1]}.")
    if strata.p(hinted) * tests <= LEVEL:
        return replace(result, verdict="cause", reason=f"{result.reason}.")
    removed = _share(finding, control) - _share(finding, treated) >= 0.5
    if removed and result.effect and finding.effect and result.effect.interval[1] < finding.effect.value:
        return replace(result, verdict="company", reason=f"{result.reason}: the pattern went, and the failure stayed.")
    why = "too few to tell" if removed else "and the hint is not shown to remove the pattern"
    return replace(result, reason=f"{result.reason}, {why}.")


def _share(finding: Finding, arm: Tally) -> float:
    """Of the arm's forks, those that have the pattern. No model is asked about them."""
    if any(each.kind == "extracted" for each in finding.predicate):
        return 1.0
    forks = Corpus([*arm.passing, *arm.failing], Reading())
    return float(Matcher(forks)(finding.predicate).has.sum() / max(len(forks), 1))
