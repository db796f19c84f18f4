"""Pass rates, and whether one is above another."""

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
        if not self.trials:
            return 0.0, 1.0
        low, high = stats.binomtest(self.passed, self.trials).proportion_ci(1 - LEVEL, method="wilson")
        return float(low), float(high)


@dataclass(frozen=True)
class Difference:
    """The treated pass rate less the control's."""

    value: float
    interval: tuple[float, float]
    """Newcombe's, at 95%."""
    p: float
    """From Fisher's exact test, one-sided."""


def difference(treated: Rate, control: Rate) -> Difference:
    value = treated.value - control.value
    (treated_low, treated_high), (control_low, control_high) = treated.interval, control.interval
    low = value - math.hypot(treated.value - treated_low, control_high - control.value)
    high = value + math.hypot(treated_high - treated.value, control.value - control_low)
    table = np.array([[rate.passed, rate.trials - rate.passed] for rate in (treated, control)])
    return Difference(value, (low, high), float(stats.fisher_exact(table, alternative="greater").pvalue))
