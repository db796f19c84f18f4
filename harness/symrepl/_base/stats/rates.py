"""Pass rates, and whether one is above another."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

LEVEL = 0.05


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
