"""Intervals and tests, thin over SciPy."""

from symrepl._stats.rates import LEVEL, Difference, Rate, difference

__all__ = ["LEVEL", "Difference", "Rate", "difference"]
