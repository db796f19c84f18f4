"""Intervals and tests, thin over SciPy."""

from symrepl._base.stats.rates import LEVEL, Difference, MeanRate, Paired, Rate, difference, e_value, holm, mcnemar

__all__ = ["LEVEL", "Difference", "MeanRate", "Paired", "Rate", "difference", "e_value", "holm", "mcnemar"]
