"""Trials of the new code beside the old, and what they show. docs/compare.md has the method."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal

import numpy as np

from symrepl._base.stats import LEVEL, Difference, Rate, difference
from symrepl._base.stats.stratified import Strata
from symrepl._compare.votes import votes
from symrepl._fork.arms import Arm, Trial
from symrepl._trials.experiment import Experiment

Verdict = Literal["better", "worse", "not-shown", "untouched"]
Change = Literal["broken", "fixed", "unsure", "same", "untouched"]
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Pair:
    """Whether each trial of one run passed, under the old code and under the new. The first of each came first."""

    task: str
    old: Sequence[bool]
    new: Sequence[bool]
    touched: bool = True

    @property
    def rates(self) -> tuple[float, float]:
        """Before and after. Plain means would err towards no difference, as only runs that disagreed are tried again.

        These are the first trials' expected outcomes, given all trials and that rule (Rao-Blackwell), so have no bias.
        """
        if self.old[0] == self.new[0]:
            return float(self.old[0]), float(self.new[0])
        lost, gained = fmean(self.old) * (1 - fmean(self.new)), fmean(self.new) * (1 - fmean(self.old))
        return lost / (lost + gained), gained / (lost + gained)

    @property
    def change(self) -> Change:
        old, new = Rate(sum(self.old), len(self.old)), Rate(sum(self.new), len(self.new))
        if old.value == new.value:
            return "same"
        low, high = sorted((old, new), key=lambda rate: rate.value)
        if high.value - low.value == 1 or difference(high, low).p <= LEVEL:
            return "fixed" if high is new else "broken"
        return "unsure"


@dataclass(frozen=True)
class Weighed:
    """The pass rates, with each task counted once, and the verdict on their difference."""

    verdict: Verdict
    before: float
    after: float
    difference: Difference


def try_pairs(
    experiment: Experiment, arms: Sequence[tuple[Arm, Arm]], trials: int
) -> list[tuple[list[Trial], list[Trial]]]:
    """One trial of each old and new arm, and `trials` of those that then disagree.

    The choice is blind to which side passed, so the trials of a change that does nothing stay exchangeable.
    """

    def outcomes(pair: tuple[Arm, Arm]) -> set[str]:
        return {trial.outcome for arm in pair for trial in experiment.counted("first", arm)}

    experiment.fill("first", [arm for pair in arms for arm in pair], 1)
    experiment.fill(
        "again", [arm for pair in arms if outcomes(pair) == {"passed", "failed"} for arm in pair], trials - 1
    )

    def of(arm: Arm) -> list[Trial]:
        return experiment.counted("first", arm) + experiment.counted("again", arm)

    return [(of(old), of(new)) for old, new in arms]


def weigh(pairs: Sequence[Pair], unjudged: Sequence[str] = ()) -> Weighed:
    """`unjudged` has the task of each touched run whose trials could not be counted: it may have gone either way."""
    by_task = defaultdict[str, list[Pair]](list)
    for pair in pairs:
        by_task[pair.task].append(pair)
    rates = {task: np.mean([pair.rates for pair in runs], axis=0) for task, runs in by_task.items()}
    before, after = map(float, np.mean(list(rates.values()), axis=0))
    gains = [float(new - old) for task, (old, new) in rates.items() if any(pair.touched for pair in by_task[task])]
    doubt, value = len(set(unjudged)) / len({*by_task, *unjudged}), after - before
    low, high = (end * len(gains) / len(rates) for end in _interval(gains))
    interval = max(-1.0, min(low, value) - doubt), min(1.0, max(high, value) + doubt)
    p = _p([pair for pair in pairs if pair.touched], of_loss=value < 0) if abs(value) > _ROUNDING else 1.0
    verdict: Verdict = "not-shown"
    if p <= LEVEL + _ROUNDING and not 0 < value <= doubt and not _is_reshuffle(by_task, of_loss=value < 0):
        verdict = "worse" if value < 0 else "better"
    return Weighed(verdict, before, after, Difference(value, interval, p))


def _is_reshuffle(by_task: Mapping[str, Sequence[Pair]], of_loss: bool) -> bool:
    """A reworded prompt can mend some runs and break others, each without fail. Then the tasks must outvote luck."""
    if all(pair.change != ("fixed" if of_loss else "broken") for runs in by_task.values() for pair in runs):
        return False
    old = {task: fmean(fmean(pair.old) for pair in runs) for task, runs in by_task.items()}
    new = {task: fmean(fmean(pair.new) for pair in runs) for task, runs in by_task.items()}
    return (votes(old, new, len(old)) if of_loss else votes(new, old, len(old))).p > LEVEL / 2


def _p(pairs: Sequence[Pair], of_loss: bool) -> float:
    """Exact and two-sided. Trials are compared only with those of the same run and the same round."""
    rows = [
        (2 * run + (turn > 0), is_new, not passed)
        for run, pair in enumerate(pairs)
        for is_new, side in ((False, pair.old), (True, pair.new))
        for turn, passed in enumerate(side)
    ]
    groups, is_new, failed = map(np.array, zip(*rows, strict=True))
    return min(1.0, 2 * Strata(groups, failed).p(is_new == of_loss))


def _interval(gains: Sequence[float]) -> tuple[float, float]:
    """Bonett and Price's for paired rates: one task that is gained and one that is lost are added."""
    padded = np.array([*gains, 1, -1])
    reach = NormalDist().inv_cdf(1 - LEVEL / 2) * float(padded.std()) / math.sqrt(len(padded))
    return float(padded.mean()) - reach, float(padded.mean()) + reach
