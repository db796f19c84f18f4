"""Pass rates, and tests of whether one is above another."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

LEVEL = 0.05
_NO_OVERFLOW = 700
_ALTERNATIVES = ((0.75, 0.85, 0.1), (0.15, 0.5, 0.05), (0.1, 0.95, 0.5))
"""A weight, a treated rate and a control rate. Any choice is valid; this one is quickest for a clear win."""


@dataclass(frozen=True)
class Rate:
    passed: int
    trials: int

    @property
    def value(self) -> float:
        return self.passed / self.trials if self.trials else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        return _wilson(self.passed, self.trials) if self.trials else (0.0, 1.0)


@dataclass(frozen=True)
class MeanRate:
    """The mean of some tasks' pass rates. Tasks are the unit, so that repeats do not narrow the interval."""

    value: float
    trials: int

    @property
    def passed(self) -> float:
        return round(self.value * self.trials, 2)

    @property
    def interval(self) -> tuple[float, float]:
        """It spans those of the whole counts on either side."""
        fewer, more = (Rate(whole(self.passed), self.trials) for whole in (math.floor, math.ceil))
        return fewer.interval[0], more.interval[1]


@functools.lru_cache(maxsize=4096)
def _wilson(passed: int, trials: int) -> tuple[float, float]:
    low, high = stats.binomtest(passed, trials).proportion_ci(1 - LEVEL, method="wilson")
    return float(low), float(high)


@dataclass(frozen=True)
class Difference:
    """The treated pass rate less the control's."""

    value: float
    interval: tuple[float, float]
    """Newcombe's, at 95%."""
    p: float
    """One-sided: from Fisher's exact test, or from a sequential test, where it holds under every look."""


@functools.lru_cache(maxsize=4096)
def difference(treated: Rate, control: Rate) -> Difference:
    value = treated.value - control.value
    (treated_low, treated_high), (control_low, control_high) = treated.interval, control.interval
    low = value - math.hypot(treated.value - treated_low, control_high - control.value)
    high = value + math.hypot(treated_high - treated.value, control.value - control_low)
    table = np.array([[rate.passed, rate.trials - rate.passed] for rate in (treated, control)])
    return Difference(value, (low, high), float(stats.fisher_exact(table, alternative="greater").pvalue))


def e_value(treated: Rate, control: Rate) -> float:
    """The evidence that the treated arm passes more often, from equally many independent trials of each.

    If it does not, the chance that this ever reaches 1/a is at most a, whenever one looks (Ville's inequality). It is
    a mixture of the 2x2 e-variables of Turner, Ly and Grünwald (arXiv 2106.02693), which SciPy lacks.
    """
    if treated.trials != control.trials:
        raise ValueError("The arms must have equally many trials.")
    total = 0.0
    for weight, high, low in _ALTERNATIVES:
        null = (high + low) / 2
        total += weight * math.exp(min(_log_ratio(treated, high, null) + _log_ratio(control, low, null), _NO_OVERFLOW))
    return total


def _log_ratio(seen: Rate, rate: float, null: float) -> float:
    return seen.passed * math.log(rate / null) + (seen.trials - seen.passed) * math.log((1 - rate) / (1 - null))


@dataclass(frozen=True)
class Paired:
    pairs: int
    only_first: int
    """The cases that the first method won and the second did not."""
    only_second: int
    p: float
    """From McNemar's exact test, two-sided."""


def mcnemar(outcomes: Iterable[tuple[bool, bool]]) -> Paired:
    pairs = list(outcomes)
    first, second = pairs.count((True, False)), pairs.count((False, True))
    p = float(stats.binomtest(first, first + second).pvalue) if first + second else 1.0
    return Paired(len(pairs), first, second, p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the level holds for all the tests together; in the order given."""
    adjusted, highest = list(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[at] = max(highest, min(1.0, (len(p_values) - rank) * p_values[at]))
    return adjusted
