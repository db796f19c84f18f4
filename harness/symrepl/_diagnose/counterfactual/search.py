"""A noisy binary search for the last anchor from which forks still pass. It runs nothing itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from symrepl._base.defaults import TRIALS
from symrepl._diagnose.counterfactual.posterior import Floats, Posterior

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


@dataclass(frozen=True)
class Anchor:
    step: int
    cost: float
    """Of one trial from here, in any unit, above 0."""
    weight: float = 1.0
    """How likely a step of its kind is to be at fault, above 0."""
    suspicion: float = 0.0
    """Another method's score. It steers where trials go, and has no part in what is concluded from them."""


class Source(Protocol):
    def outcomes(self, phase: str, steps: Sequence[int], each: int) -> Sequence[Sequence[bool]]:
        """For each step, whether the first `each` forks of this phase passed. Only those that are missing are run.

        Fewer than `each` means that no more can be run, and ends the search.
        """


@dataclass(frozen=True, kw_only=True)
class Found:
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
