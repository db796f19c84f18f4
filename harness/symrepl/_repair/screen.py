"""Choosing among candidates on a few trials each. None of these trials is evidence for the one that wins."""

from collections.abc import Sequence
from dataclasses import dataclass

from symrepl._engine.interventions import Intervention
from symrepl._repair.hints import Candidate
from symrepl._trials.trials import Trials

SCREENING = "screening"
ROUNDS = (2, 4)
"""The trials that a candidate has had by the end of each round."""


@dataclass(frozen=True, kw_only=True)
class Screened:
    """How one intervention did."""

    intervention: Intervention
    passed: int
    trials: int


def screen(candidates: Sequence[Candidate], trials: Trials) -> Candidate:
    """Give each a few trials, and the better half a few more. A tie goes to the more promising."""
    left = list(candidates)
    for each in ROUNDS:
        if len(left) > 1:
            trials.run(SCREENING, [candidate.intervention for candidate in left], each)
            # Only this round's share, so that a resumed search makes the same choices.
            scores = {candidate: screened(candidate, trials, each) for candidate in left}
            # One whose trials could not be counted, such as a hint that the provider refuses, goes last.
            left.sort(key=lambda candidate: (scores[candidate].trials < each, -scores[candidate].passed))
            left = left[: (len(left) + 1) // 2]
    return left[0]


def screened(candidate: Candidate, trials: Trials, first: int | None = None) -> Screened:
    outcomes = [trial.outcome for trial in trials.of(SCREENING, candidate.intervention)[:first]]
    return Screened(intervention=candidate.intervention, passed=outcomes.count("passed"), trials=len(outcomes))
