"""What the trials so far say of where forks stop passing.

A hypothesis is a number, the cut: forks from the first `cut` anchors pass at some rate, and those from the rest
only at a much lower one, the leak. Both rates are unknown, and are summed over on a grid.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

Floats = NDArray[np.float64]

_RATES = np.array([0.1, 0.15, 0.22, 0.32, 0.45, 0.6, 0.78, 0.95])
_LEAKS = np.array([0.002, 0.02, 0.05, 0.12])
_PAIRS = np.array([0.55, 0.25, 0.15, 0.05]) * (_RATES[:, None] >= 4 * _LEAKS)
_LOG_PAIRS = np.log(_PAIRS / _PAIRS.sum(axis=1, keepdims=True) + 1e-300)
# The rate need not be constant before the fault: any one anchor may be well below the rest, or above them.
_OWN_RATES = np.minimum(np.outer([1.0, 0.35, 1.6], _RATES), 0.98)
_OWN_SHARES = np.array([0.8, 0.1, 0.1])
_QUANTILES = np.linspace(0.005, 0.995, 48)


class Posterior:
    """`passed` and `failed` count the trials at each anchor. A `prior` weighs each cut, from 0 to all anchors."""

    def __init__(self, passed: Floats, failed: Floats) -> None:
        own = np.log(_OWN_SHARES)[:, None] + _log_likelihood(_OWN_RATES, passed, failed)
        before = np.logaddexp.reduce(own, axis=1)
        after = _log_likelihood(_LEAKS, passed, failed)
        up_to = np.vstack([np.zeros(len(_RATES)), before.cumsum(axis=0)])
        from_on = np.vstack([after[::-1].cumsum(axis=0)[::-1], np.zeros(len(_LEAKS))])
        joint = up_to[:, :, None] + from_on[:, None, :] + _LOG_PAIRS
        # With no anchor before it, a leak is just a low pass rate, which the other cuts stand for.
        joint[0, :, 1:] = -np.inf
        self._joint: Floats = np.exp(joint - joint.max())
        """By cut, rate and leak."""
        self._next_before: Floats = (np.exp(own - before[:, None]) * _OWN_RATES).sum(axis=1)
        """By anchor and rate: the chance that its next trial passes, if it is before the cut."""

    def cuts(self, prior: Floats) -> Floats:
        weights: Floats = self._joint.sum(axis=(1, 2)) * prior
        return weights / float(weights.sum())

    def rate_before(self, cut: int) -> float:
        """The expected pass rate at the last anchor before this cut, if it is the true one."""
        weights = self._joint[cut].sum(axis=1)
        return float(weights @ self._next_before[cut - 1] / weights.sum())

    def in_doubt(self, prior: Floats) -> NDArray[np.intp]:
        """The anchors on both sides of the likely cuts: few enough to weigh each, however long the run."""
        cuts = np.searchsorted(self.cuts(prior).cumsum(), _QUANTILES)
        return np.unique(np.clip([cuts - 1, cuts], 0, len(self._next_before) - 1))

    def information(self, prior: Floats, anchors: NDArray[np.intp]) -> Floats:
        """How much one more trial at each of these anchors is expected to tell of the cut."""
        totals = self._joint.sum(axis=(1, 2))[:, None] + 1e-300
        before = self._joint.sum(axis=2) @ self._next_before[anchors].T
        after = self._joint.sum(axis=1) @ _LEAKS[:, None]
        passes = np.where(anchors < np.arange(len(totals))[:, None], before, after) / totals
        cuts = self.cuts(prior)
        gain: Floats = _entropy(cuts @ passes) - cuts @ _entropy(passes)
        return gain


def _log_likelihood(rates: Floats, passed: Floats, failed: Floats) -> Floats:
    both: Floats = np.multiply.outer(passed, np.log(rates)) + np.multiply.outer(failed, np.log1p(-rates))
    return both


def _entropy(chance: Floats) -> Floats:
    return entr(chance) + entr(1 - chance)
