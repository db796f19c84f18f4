"""Choosing among candidates on a few trials each. None of these trials is evidence for the one that wins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from symrepl._engine.interventions import Intervention
from symrepl._fork.arms import Trial
from symrepl._repair.candidates import Candidate
from symrepl._repair.fallback import falls_back, hint_alone
from symrepl._trials.trials import Trials

SCREENING = "screening"
_PASSES, _FAILURES = 2, 3
"""What takes a candidate on to its test, and what puts it out."""
_HOPE = 0.4
"""The pass rate that an untried candidate is given."""


@dataclass(frozen=True, kw_only=True)
class Screened:
    """How one intervention did."""

    intervention: Intervention
    passed: int
    trials: int

    @classmethod
    def of(cls, intervention: Intervention, trials: Sequence[Trial]) -> "Screened":
        return cls(
            intervention=intervention, passed=sum(each.outcome == "passed" for each in trials), trials=len(trials)
        )


class Screen:
    """The screening trials that a search has looked at. A resumed one sees them in the same order, and retraces."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.seen: dict[Candidate, list[Trial]] = {}

    def promising(self, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
        """Try whichever is likeliest to pass next, and yield each that has passed twice."""
        self.seen |= {candidate: [] for candidate in candidates}
        left = list(candidates)
        while left:
            turn = sorted(left, key=lambda each: -self.hope(each))[: self._trials.forks.pool.workers]
            wanted = len(self.seen[turn[0]]) + 1
            turn = [each for each in turn if len(self.seen[each]) < wanted]
            self._trials.run(SCREENING, [each.intervention for each in turn], wanted)
            for candidate in turn:
                self.seen[candidate] = self._trials.of(SCREENING, candidate.intervention)[:wanted]
                tally = self.tally(candidate)
                if tally.trials < wanted or tally.passed >= _PASSES or tally.trials - tally.passed >= _FAILURES:
                    left.remove(candidate)
                    left += self._in_place_of(candidate)
                if tally.passed >= _PASSES:
                    yield candidate

    def _in_place_of(self, candidate: Candidate) -> list[Candidate]:
        """Its hint alone, where the provider refused its required call and that hint is no candidate yet."""
        alone = replace(candidate, intervention=hint_alone(candidate.intervention), kind="hint")
        is_new = all(each.intervention != alone.intervention for each in self.seen)
        if not (falls_back(self._trials, candidate.intervention) and is_new):
            return []
        self.seen[alone] = []
        return [alone]

    def hope(self, candidate: Candidate) -> float:
        return (self.tally(candidate).passed + _HOPE) / (len(self.seen[candidate]) + 1)

    def tally(self, candidate: Candidate) -> Screened:
        return Screened.of(candidate.intervention, self.seen.get(candidate, ()))
