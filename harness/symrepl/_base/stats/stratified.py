"""Whether runs with a pattern fail more often than runs without it, comparing only runs of one group."""

import functools
import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from symrepl._base.stats.rates import LEVEL, Rate, difference

Flags: TypeAlias = NDArray[np.bool_]
Whole: TypeAlias = NDArray[np.int64]
Reals: TypeAlias = NDArray[np.float64]

_NORMAL_ABOVE = 100
"""The variance, in failures squared, from which the normal curve stands in for the exact distribution."""
_CELLS = 2_000_000
_MANY_GROUPS = 5


@dataclass(frozen=True)
class Effect:
    """One rate less another, with its interval at 95%."""

    value: float
    interval: tuple[float, float]


class Strata:
    """Runs in groups, and which of them failed. Runs outside `among` take no part."""

    def __init__(self, groups: Whole, failed: Flags, among: Flags | None = None) -> None:
        self._among = np.ones(len(groups), bool) if among is None else among
        self._group = np.unique(groups, return_inverse=True)[1]
        self._failed = failed & self._among
        self._runs, self._failures = self._count(self._among), self._count(self._failed)
        rate = self._failures / np.maximum(self._runs, 1)
        self._surprise = (self._failed - rate[self._group]) * self._among
        self._spread = rate * (1 - rate) / np.maximum(self._runs - 1, 1)

    def scores(self, patterns: Flags) -> Reals:
        """The Cochran-Mantel-Haenszel z of each row: quick, for ranking. It is 0 where no group tells anything."""
        telling = np.flatnonzero(self._spread)
        rows = np.flatnonzero(self._among & (self._spread[self._group] > 0))
        places = np.searchsorted(telling, self._group[rows]), np.arange(len(rows))
        members = sparse.csr_array((np.ones(len(rows), np.float32), places), shape=(len(telling), len(rows)))
        sizes, spread = self._runs[telling, None].astype(np.float32), self._spread[telling].astype(np.float32)
        surprise = self._surprise[rows].astype(np.float32)
        scores, stride = np.zeros(len(patterns)), max(_CELLS // max(len(rows), 1), 1)
        for start in range(0, len(patterns), stride):
            block = patterns[start : start + stride].T[rows].astype(np.float32)
            having = members @ block
            variance = np.einsum("g,gp->p", spread, having * (sizes - having))
            excess = np.einsum("r,rp->p", surprise, block)
            scores[start : start + stride] = np.where(variance > 0, excess / np.sqrt(np.maximum(variance, 1e-9)), 0)
        return scores

    def p(self, pattern: Flags) -> float:
        """One-sided and exact: the chance of so many failures with the pattern, were it dealt out within groups."""
        having = self._count(pattern & self._among)
        variances = self._spread * having * (self._runs - having)
        if (variance := float(variances.sum())) > _NORMAL_ABOVE:
            return float(special.ndtr(-(self._surprise[pattern].sum() - 0.5) / math.sqrt(variance)))
        telling = variances > 0
        chances, seen = np.ones(1), int(self._count(pattern & self._failed)[telling].sum())
        for margins in np.column_stack([self._runs, self._failures, having])[telling].tolist():
            least, more = _hypergeometric(*margins)
            chances, seen = np.convolve(chances, more), seen - least
        return min(float(chances[seen:].sum()), 1.0)

    def mixed(self, pattern: Flags) -> int:
        """How many groups have runs both with and without the pattern."""
        having = self._count(pattern & self._among)
        return int(((having > 0) & (having < self._runs)).sum())

    def effect(self, pattern: Flags) -> Effect | None:
        """The Mantel-Haenszel difference in failure rates; None where no group has runs of both kinds.

        The interval is Newcombe's for two arms as informative as the groups are together, widened where the
        groups disagree by more than that allows.
        """
        having, failing = self._count(pattern & self._among), self._count(pattern & self._failed)
        mixed = (having > 0) & (having < self._runs)
        if not mixed.any():
            return None
        having, lacking = having[mixed], (self._runs - having)[mixed]
        rates = failing[mixed] / having, (self._failures - failing)[mixed] / lacking
        weights = having * lacking / (having + lacking)
        weights = weights / weights.sum()
        value = float(weights @ (rates[0] - rates[1]))
        sizes = [round(1 / float(weights**2 @ (1 / arm))) for arm in (having, lacking)]
        arms = [Rate(round(float(weights @ rate) * size), size) for rate, size in zip(rates, sizes, strict=True)]
        plain = difference(*arms)
        below, above = plain.value - plain.interval[0], plain.interval[1] - plain.value
        if (groups := len(weights)) >= _MANY_GROUPS:
            variance = float(((weights * (rates[0] - rates[1] - value)) ** 2).sum()) * groups / (groups - 1)
            reach = float(special.stdtrit(groups - 1, 1 - LEVEL / 2)) * math.sqrt(variance)
            below, above = max(below, reach), max(above, reach)
        return Effect(value, (max(value - below, -1.0), min(value + above, 1.0)))

    def _count(self, flags: Flags) -> Whole:
        return np.bincount(self._group, flags).astype(np.int64)


@functools.lru_cache(maxsize=4096)
def _hypergeometric(runs: int, failures: int, having: int) -> tuple[int, Reals]:
    """The fewest failures that can fall among `having` of the runs, and the chance of each number from there."""
    counts = np.arange(max(0, having + failures - runs), min(having, failures) + 1)
    cells = np.array([counts, failures - counts, having - counts, runs - failures - having + counts])
    return int(counts[0]), special.softmax(-special.gammaln(cells + 1).sum(axis=0))
