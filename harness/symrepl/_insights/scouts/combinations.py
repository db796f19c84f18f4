"""Hypotheses of several conditions. These scouts follow the outcomes, so they pay for all they might have tried."""

import math
from collections.abc import Iterator

import numpy as np

from symrepl._base.stats.stratified import Flags, Reals
from symrepl._insights.scouts import SHARES, Pool
from symrepl._insights.scouts.sample import FEWEST, Hypothesis

_PLAIN = ("versions", "tools", "arguments", "symptoms")
_LEADING = 12
_MOST_PARTS = 200
_CLUSTERS = 6
_ALIKE = 0.6


class Combinations:
    def __init__(self, pool: Pool) -> None:
        plain = [at for at, each in enumerate(pool.hypotheses) if each.scout in _PLAIN and not each.late]
        balance = np.abs(pool.matrix[plain].mean(axis=1) - 0.5)
        self._places = np.array(plain, np.int64)[np.argsort(balance, kind="stable")[:_MOST_PARTS]]
        self._parts = [pool.hypotheses[at] for at in self._places]
        self._matrix = pool.matrix[self._places]
        self.prices = {
            scout: math.comb(len(self._parts), n) / SHARES[scout] for scout, n in (("pairs", 2), ("clusters", 3))
        }

    def pairs(self, scores: Reals) -> Iterator[Hypothesis]:
        """Each of the most promising conditions, with every other."""
        leading = np.argsort(-scores[self._places], kind="stable")[:_LEADING].tolist()
        for rank, one in enumerate(leading):
            for other in sorted(set(range(len(self._parts))) - set(leading[: rank + 1])):
                yield from self._joined("pairs", one, other)

    def clusters(self, unexplained: Flags) -> Iterator[Hypothesis]:
        """Failures that resemble each other, each cluster described by the three conditions that set it apart."""
        if len(self._parts) < 3:
            return
        centred = (self._matrix - self._matrix.mean(axis=1, keepdims=True))[:, np.flatnonzero(unexplained)[:500]]
        directions = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
        likeness = directions.T @ directions
        left = np.ones(len(likeness), bool)
        for _ in range(_CLUSTERS):
            near = (likeness >= _ALIKE * np.quantile(likeness, 0.99)) & left if left.sum() >= FEWEST else None
            if near is None or (members := near[np.argmax(near.sum(axis=1) * left)]).sum() < FEWEST:
                return
            left &= ~members
            yield from self._joined("clusters", *np.argsort(-centred[:, members].mean(axis=1))[:3].tolist())

    def _joined(self, scout: str, *numbers: int) -> Iterator[Hypothesis]:
        parts = [self._parts[number] for number in sorted(numbers)]
        has = np.asarray(self._matrix[list(numbers)].all(axis=0))
        if FEWEST <= has.sum() < min(part.has.sum() for part in parts):
            yield Hypothesis(tuple(dict.fromkeys(each for part in parts for each in part.predicate)), scout, has)
