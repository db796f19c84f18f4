"""A noisy binary search for the last anchor from which forks still pass. It runs nothing itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from symrepl._base.defaults import TRIALS

SEARCHING = "searching"
MAX_TRIALS = 600
"""A search that is still unsure after this many has met rates that have no sharp drop."""
_WORTH_MEASURING = 0.65
_SURE = 0.97
_SURE_OF_NONE = 0.95
_ENOUGH_TO_NAME = 0.9
"""For a search that was cut short."""
_PRIOR_OF_NONE = 0.1
_GUIDED_SHARE = 0.4
_NEW_ANCHOR = 0.7
"""What a new anchor's worth is scaled by, so that trials gather at a few anchors where a person can read them."""
_MIN_TRIALS = 2
_MIN_MEASURED = 6
_EXPECTED_PASSES = 5
Floats = NDArray[np.float64]

_RATES = np.array([0.1, 0.15, 0.22, 0.32, 0.45, 0.6, 0.78, 0.95])
_LEAKS = np.array([0.002, 0.02, 0.05, 0.12])
_PAIRS = np.array([0.55, 0.25, 0.15, 0.05]) * (_RATES[:, None] >= 4 * _LEAKS)
_LOG_PAIRS = np.log(_PAIRS / _PAIRS.sum(axis=1, keepdims=True) + 1e-300)
# The rate need not be constant before the fault: any one anchor may be well below the rest, or above them.
_OWN_RATES = np.minimum(np.outer([1.0, 0.35, 1.6], _RATES), 0.98)
_OWN_SHARES = np.array([0.8, 0.1, 0.1])
_QUANTILES = np.linspace(0.005, 0.995, 48)


@dataclass(frozen=True)
class Anchor:
    """A step at which a fork can go another way."""

    step: int
    cost: float
    """Of one trial from here, in any unit, above 0."""
    weight: float = 1.0
    """How likely a step of its kind is to be at fault, above 0."""
    suspicion: float = 0.0
    """Another method's score. It steers where trials go, and has no part in what is concluded from them."""


class Source(Protocol):
    """Whatever runs the forks."""

    def outcomes(self, phase: str, steps: Sequence[int], each: int) -> Sequence[Sequence[bool]]:
        """For each step, whether the first `each` forks of this phase passed. Only those that are missing are run.

        Fewer than `each` means that no more can be run, and ends the search.
        """


@dataclass(frozen=True, kw_only=True)
class Found:
    """Where the search ended."""

    chances: Mapping[int, float]
    """By step, that it is the last from which forks pass. What is missing from 1 is the chance that none is."""
    step: int | None
    """None unless the trials single one out."""
    measured: bool
    """Both sides of `step` have all their trials of the phase `measuring(step)`."""
    finished: bool
    """It became sure of the step, or that there is none."""


def measuring(step: int) -> str:
    return f"measuring step {step}"


class Posterior:
    """What the trials so far say of the cut: the number of anchors from which forks still pass.

    Forks before the cut pass at some rate, and those after it only at a much lower one, the leak. Both are unknown,
    and are summed over on a grid. `passed` and `failed` count the trials at each anchor; a `prior` weighs each cut.
    """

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


def search(anchors: Sequence[Anchor], source: Source, batch: int = _MIN_TRIALS) -> Found:
    """Fork where a call tells most, until one anchor stands out; then measure both its sides on fresh trials.

    Each choice follows from the outcomes before it alone, so a search that is run again retraces its steps.
    """
    tally = _Tally(anchors, source)
    neutral, guided = _priors(anchors)
    measured: set[int] = set()
    while True:
        posterior = Posterior(tally.passed, tally.failed)
        chances = posterior.cuts(neutral)
        cut = int(chances.argmax())
        named = cut > 0 and bool(chances[cut] >= _ENOUGH_TO_NAME and tally.passed[cut - 1] >= _MIN_TRIALS)
        finished = bool(chances[0] >= _SURE_OF_NONE or (named and cut in measured and chances[cut] >= _SURE))
        if finished or tally.ran_dry or tally.trials.sum() >= MAX_TRIALS:
            break
        # Once the trials have a favourite of their own, the suspects have had their say.
        prior = neutral if chances[cut] >= _WORTH_MEASURING else guided
        hopes = posterior.cuts(prior)
        best = int(hopes.argmax())
        if best and best not in measured and hopes[best] >= _WORTH_MEASURING:
            # Fresh trials, in a number fixed beforehand: those that chose the step are biased in its favour.
            each = min(max(math.ceil(_EXPECTED_PASSES / posterior.rate_before(best)), _MIN_MEASURED), TRIALS)
            if tally.add(measuring(anchors[best - 1].step), range(len(anchors))[best - 1 : best + 1], each):
                measured.add(best)
        else:
            tally.add(SEARCHING, [_most_telling(anchors, posterior, prior, tally.trials)], max(batch, _MIN_TRIALS))
    return Found(
        chances={anchor.step: float(chance) for anchor, chance in zip(anchors, chances[1:], strict=True)},
        step=anchors[cut - 1].step if named else None,
        measured=named and cut in measured,
        finished=finished,
    )


def _priors(anchors: Sequence[Anchor]) -> tuple[Floats, Floats]:
    """Without the other methods' suspects, and with them."""
    weights, suspicions = np.array([(anchor.weight, anchor.suspicion) for anchor in anchors], dtype=float).T
    neutral = np.append(_PRIOR_OF_NONE, (1 - _PRIOR_OF_NONE) * weights / weights.sum())
    suspected = np.append(0, _GUIDED_SHARE * suspicions / max(suspicions.sum(), 1))
    return neutral, (1 - suspected.sum()) * neutral + suspected


def _most_telling(anchors: Sequence[Anchor], posterior: Posterior, prior: Floats, trials: Floats) -> int:
    options = np.union1d(posterior.in_doubt(prior), trials.nonzero()[0])
    # The root: cheap late anchors, weighed at their full discount, draw trials that settle little.
    worth = posterior.information(prior, options) / [math.sqrt(anchors[option].cost) for option in options]
    return int(options[(worth * np.where(trials[options], 1, _NEW_ANCHOR)).argmax()])


class _Tally:
    """Counts by position among the anchors."""

    def __init__(self, anchors: Sequence[Anchor], source: Source) -> None:
        self._steps = [anchor.step for anchor in anchors]
        self._source = source
        self._taken: dict[tuple[str, int], int] = {}
        self.passed, self.failed = np.zeros(len(anchors)), np.zeros(len(anchors))
        self.ran_dry = False

    @property
    def trials(self) -> Floats:
        return self.passed + self.failed

    def add(self, phase: str, positions: Sequence[int], more: int) -> bool:
        """Returns whether all could be run. The positions have had equally many trials in this phase."""
        had = self._taken.get((phase, positions[0]), 0)
        answers = self._source.outcomes(phase, [self._steps[position] for position in positions], had + more)
        for position, outcomes in zip(positions, answers, strict=True):
            self.passed[position] += outcomes[had:].count(True)
            self.failed[position] += outcomes[had:].count(False)
            self._taken[phase, position] = len(outcomes)
            self.ran_dry |= len(outcomes) < had + more
        return not self.ran_dry
