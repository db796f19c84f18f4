"""Intervals and tests, thin over SciPy."""

from symrepl._base.stats.paired import Paired, holm, mcnemar
from symrepl._base.stats.rates import LEVEL, Difference, Rate, difference

__all__ = ["LEVEL", "Difference", "Paired", "Rate", "difference", "holm", "mcnemar"]
