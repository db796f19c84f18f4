"""Finding an intervention that passes more often than resampling at the same anchor."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from symrepl._diagnose.counterfactual import LockIn, locate_in
from symrepl._engine.interventions import Intervention
from symrepl._repair.candidates import Candidate
from symrepl._repair.case import Failed, Shortlist
from symrepl._repair.follow_ups import Chains
from symrepl._repair.reports import Lead
from symrepl._repair.screen import Screen, Screened
from symrepl._repair.strategies import Guide
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import Comparison, Tally, compare, confirm_sequentially

_TESTS_A_ROUND = 2


@dataclass(frozen=True)
class Tested:
    """A candidate, with the verdict of its fresh trials."""

    candidate: Candidate
    comparison: Comparison
    follow_ups: tuple[Screened, ...] = ()

    @property
    def ends_the_search(self) -> bool:
        """It is verified, or resampling passes so often that the failure was chance."""
        control = self.comparison.control
        return self.comparison.verdict == "verified" or (control.passed > 1 and 2 * control.passed >= control.trials)


class Search:
    """One run's repair under way. Each choice follows from the trials before it, so a resumed search retraces."""

    def __init__(self, trials: Trials, most: int, chains: Chains | None = None) -> None:
        self.trials, self.screen = trials, Screen(trials)
        self.shortlists: list[Shortlist] = []
        self.lock_in: LockIn | None = None
        self._most, self._chains = most, chains
        self._tested: list[Tested] = []

    def best_of(self, rounds: Iterator[Sequence[Candidate]]) -> Tested:
        """Screen each round's candidates, and test the promising ones, until one is verified."""
        for candidates in rounds:
            for tested in itertools.islice(self._tests(candidates), _TESTS_A_ROUND):
                if tested.ends_the_search:
                    return self._as_flaky(tested) or tested
            if self.trials.stopped_because:
                break
        if not self._tested and not self._as_flaky(None):
            seen, rerun = self.screen.seen, Candidate(intervention=Intervention(step=0), kind="rerun")
            self._test(max(seen, key=lambda each: (bool(seen[each]), self.screen.tally(each).passed), default=rerun))
        best = max(self._tested, key=lambda each: each.comparison.difference.value, default=None)
        return self._as_flaky(best) or best or self._tested[0]

    def rounds(self, guide: Guide, first: Shortlist) -> Iterator[Sequence[Candidate]]:
        """The evidence's candidates, then the analyst's second thoughts, then those at the step that forks blame."""
        forks = self.trials.forks
        yield self._untried(first)
        if guide.is_baseline:
            return
        # The analyst has two turns, and is not asked for the first round where the run shows what was left out.
        for name in ("revised",) if first.cost.calls else ("first thoughts", "revised"):
            # Required calls leave no trial where their tool is held back.
            is_stuck = name == "first thoughts" and not any(self.screen.seen.values())
            if guide.asks and (self._failed or is_stuck):
                yield self._untried(guide.revised(forks, name, self._failed))
        if not any(lead.locked_in for lead in guide.leads(forks)):
            self.lock_in = locate_in(self.trials, self._most)
        if self.lock_in and (probe := self.lock_in.before):
            lead = Lead(
                origin="counterfactual", step=probe.step, score=1, evidence=self.lock_in.summary, locked_in=True
            )
            yield self._untried(guide.revised(forks, f"at {probe.step}", self._failed, [lead], probe.passing))
        else:  # The model may make the same mistake every time, which no resampling shows.
            case = guide.case(forks)
            yield self._untried(case.at(case.steps[::-1]))

    @property
    def _failed(self) -> Failed:
        seen = self.screen.seen.items()
        return list(
            {one.intervention: each for one, trials in seen for each in trials if each.outcome == "failed"}.items()
        )

    def _untried(self, shortlist: Shortlist | None) -> list[Candidate]:
        self.shortlists.append(shortlist := shortlist or Shortlist())
        tried = {candidate.intervention for candidate in self.screen.seen}
        return [candidate for candidate in shortlist.candidates if candidate.intervention not in tried]

    def _tests(self, candidates: Sequence[Candidate]) -> Iterator[Tested]:
        before, earlier = len(self._tested), len(self.screen.seen)
        yield from map(self._test, self.screen.promising(candidates))
        screened = list(self.screen.seen)[earlier:]  # With the fallbacks.
        if (chains := self._chains) and screened and len(self._tested) == before:
            further = {each: chains.further(each.intervention, self.screen.seen[each]) for each in screened}
            if further[best := max(further, key=further.__getitem__)]:
                yield self._test(best, chains)

    def _test(self, candidate: Candidate, chains: Chains | None = None) -> Tested:
        # Fresh trials: the ones that picked the candidate are biased in its favour.
        forks, earlier = self.trials.forks, chains.tallies if chains else ()
        comparison = confirm_sequentially(
            self.trials,
            (forks.arm(candidate.pair[0]), forks.arm(candidate.pair[1])),
            self._most,
            stride=max(1, forks.pool.workers // 2),
            passed_before=self.screen.tally(candidate).passed > 0,
            to_end=chains.last_fork if chains else lambda arm, trial: trial,
        )
        follow_ups = tuple(each for each in chains.tallies if each not in earlier) if chains else ()
        self._tested.append(tested := Tested(candidate, comparison, follow_ups))
        return tested

    def _as_flaky(self, tested: Tested | None) -> Tested | None:
        """Where nothing is verified and the search has named a step: that step, resampled and kept."""
        found = self.lock_in
        is_verified = tested is not None and tested.comparison.verdict == "verified"
        if is_verified or self.trials.stopped_because or not (found and found.before):
            return None
        change, kept = Intervention(step=found.before.step), found.after or Tally.of(())
        again = Candidate(intervention=change, kind="resample", origin="counterfactual", evidence=found.summary)
        return Tested(again, replace(compare(found.before, kept), verdict="flaky"))
