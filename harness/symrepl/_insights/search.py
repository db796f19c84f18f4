"""The search. Each round takes the best hypothesis that holds, and the next compares runs alike in it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from symrepl._base.stats import LEVEL
from symrepl._base.stats.stratified import Flags, Reals, Strata
from symrepl._insights.design import Design, strata_given
from symrepl._insights.matcher import NOWHERE, Matcher, overlap
from symrepl._insights.predicates import SYMPTOMS, Predicate
from symrepl._insights.sample import FEWEST, Hypothesis, Sample, matrix_of
from symrepl._insights.scouts import Pairs, cuts, scout

SAME_RUNS = 0.7
"""The overlap from which two patterns are one finding."""
NEEDED = 0.01
"""The p at which a condition, or a finding, adds something to the others."""
_MOST_CAUSES = 12
_MOST_SIGNS = 3
_MOST_TESTS = 40
_LENIENT = 0.5
"""The level for what is still to be tested on other tasks."""
_ANSWERS = ("result", "returned", "heard", *SYMPTOMS)


@dataclass(frozen=True, eq=False)
class Pick:
    """A hypothesis with its exact p, and what that is multiplied by for all that was tried."""

    hypothesis: Hypothesis
    p: float
    price: float
    given: tuple[Hypothesis, ...] = ()
    """What the runs that it was tested among were alike in."""
    merged: tuple[Predicate, ...] = ()


class Search:
    """The scouts' hypotheses on a sample of runs, and the rounds that choose among them."""

    def __init__(self, matcher: Matcher, design: Design) -> None:
        self.match, self.design = matcher, design
        self.sample = Sample(matcher.corpus, design.searched)
        self.groups, self.failed = design.groups[self.sample.rows], design.failed[self.sample.rows]
        self.pool = scout(self.sample, self.groups)
        self._pairs = Pairs(self.pool)
        self._combined: set[Predicate] = set()
        self._level = _LENIENT if design.splits else LEVEL

    @property
    def tried(self) -> int:
        return len(self.pool.hypotheses) + len(self._combined)

    def run(self) -> list[Pick]:
        """Signs come after causes: a failure's last words predict it perfectly, and would hide all else."""
        causes = self._rounds([], lambda each: not each.late, _MOST_CAUSES)
        signs = self._rounds([pick.hypothesis for pick in causes], lambda each: each.late, _MOST_SIGNS)
        picks = self._pruned([*causes, *signs])
        return self._merged([*self._upstream(picks), *picks])

    def strata(self, given: Sequence[Hypothesis] = (), among: Flags | None = None) -> Strata:
        return strata_given(self.groups, self.failed, [each.has for each in given], among)

    def ranked(self, strata: Strata, scores: Reals, wanted: Callable[[Hypothesis], bool]) -> Iterator[Pick]:
        """The pool's hypotheses with their exact p, by the evidence for them less their price."""
        return _ranked(self.pool.hypotheses, self.pool.prices, scores, strata, wanted)

    def _rounds(self, given: list[Hypothesis], wanted: Callable[[Hypothesis], bool], most: int) -> list[Pick]:
        picks: list[Pick] = []
        while len(picks) < most and (pick := self._round([*given, *(each.hypothesis for each in picks)], wanted)):
            picks.append(pick)
        return picks

    def _round(self, given: Sequence[Hypothesis], wanted: Callable[[Hypothesis], bool]) -> Pick | None:
        strata, open_runs = self.strata(given), ~np.asarray(matrix_of(given, len(self.sample)).any(axis=0))
        scores = strata.scores(self.pool.matrix)
        combined = tuple(filter(wanted, self._pairs.promising(scores)))
        self._combined.update(each.predicate for each in combined)
        prices = np.concatenate([self.pool.prices, [self._pairs.price] * len(combined)])
        scores = np.concatenate([scores, strata.scores(matrix_of(combined, len(self.sample)))])

        def is_new(each: Hypothesis) -> bool:
            return wanted(each) and all(overlap(each.has, known.has) < SAME_RUNS for known in given)

        for pick in _ranked((*self.pool.hypotheses, *combined), prices, scores, strata, is_new):
            if pick.p * pick.price <= self._level and self._needs_all_parts(pick.hypothesis, open_runs):
                exact = self._sharpened(self._narrowed(pick.hypothesis, open_runs, wanted), strata)
                return replace(pick, hypothesis=exact, given=tuple(given))
        return None

    def _needs_all_parts(self, hypothesis: Hypothesis, among: Flags) -> bool:
        if hypothesis.scout != "pairs":
            return True
        whole = hypothesis.predicate
        rests = (self._has(whole[:at] + whole[at + 1 :]) for at in range(len(whole)))
        return all(self.strata(among=rest & among).p(hypothesis.has) <= NEEDED for rest in rests)

    def _narrowed(self, broad: Hypothesis, among: Flags, wanted: Callable[[Hypothesis], bool]) -> Hypothesis:
        """Where only a part of a pattern's runs fail more than other runs, that part is the finding."""
        inside = self.strata(among=broad.has & among)
        parts = self.ranked(inside, inside.scores(self.pool.matrix), wanted)
        part = next((pick.hypothesis for pick in parts if pick.p * pick.price <= LEVEL), None)
        if part is None or len(broad.predicate) > 2 or (has := broad.has & part.has).sum() < FEWEST:
            return broad
        if self.strata(among=~has & among).p(broad.has) <= NEEDED:
            return broad
        if (has == part.has).all():
            return part
        return Hypothesis(tuple(dict.fromkeys(broad.predicate + part.predicate)), "pairs", has, broad.late)

    def _sharpened(self, hypothesis: Hypothesis, strata: Strata) -> Hypothesis:
        """A threshold is found on a coarse grid, and then moved to where it fits best."""
        for at, condition in enumerate(hypothesis.predicate):
            if condition.at_least is None and condition.at_most is None:
                continue
            before, after = hypothesis.predicate[:at], hypothesis.predicate[at + 1 :]
            (column,) = self.sample.columns(condition.kind, where=pl.col("fact") == condition.fact)
            rest = self._has(before + after) if before + after else np.ones(len(self.sample), bool)
            options = [hypothesis] + [
                replace(hypothesis, predicate=before + cut.predicate + after, has=cut.has & rest, twins=())
                for cut in cuts(column, 400)
                if (cut.predicate[0].at_least is None) == (condition.at_least is None)
            ]
            hypothesis = options[int(np.argmax(strata.scores(matrix_of(options, len(self.sample)))))]
        return hypothesis

    def _pruned(self, picks: list[Pick]) -> list[Pick]:
        """An early pick may turn out to be only company for later ones."""
        for pick in list(picks):
            mine = pick.hypothesis
            others = [each.hypothesis for each in picks if each is not pick]
            rivals = [each for each in others if not each.late or mine.late or _only_calls(mine, each)]
            if self.strata(rivals).p(mine.has) > NEEDED:
                picks.remove(pick)
        return picks

    def _upstream(self, picks: Sequence[Pick]) -> Iterator[Pick]:
        """An error hides the choice that led to it, so that choice is looked for apart."""
        causes = [pick.hypothesis for pick in picks if not pick.hypothesis.late]
        choices = [each for each in causes if _is_choice(each)]
        for answer in (each for each in causes if not _is_choice(each)):
            # Merely to call the tool is no reason for its answer.
            calls = [each for each in self.pool.hypotheses if each.scout == "tools" and _only_calls(each, answer)]
            pick = self._round([*choices, *calls], lambda each: _is_choice(each) and not each.late)
            if pick and self._comes_before(pick.hypothesis, answer):
                choices.append(pick.hypothesis)
                yield pick

    def _comes_before(self, one: Hypothesis, other: Hypothesis) -> bool:
        first, second = self.match(one.predicate), self.match(other.predicate)
        both = first.has & second.has & (second.at != NOWHERE)
        return bool(both.any() and (first.at <= second.at)[both].mean() > 0.8)

    def _merged(self, picks: Sequence[Pick]) -> list[Pick]:
        """Each with the other descriptions of about the same runs."""
        kept: list[Pick] = []
        for pick in picks:
            mine = pick.hypothesis
            if all(overlap(mine.has, each.hypothesis.has) < SAME_RUNS for each in kept):
                rivals = (each for each in self.pool.hypotheses if each.scout not in ("phrases", "thresholds", "order"))
                near = [
                    (overlap(mine.has, each.has), each.predicate) for each in rivals if each.predicate != mine.predicate
                ]
                alike = [
                    predicate for share, predicate in sorted(near, key=lambda each: -each[0]) if share >= SAME_RUNS
                ]
                kept.append(replace(pick, merged=(*mine.twins, *alike)[:5]))
        return kept

    def _has(self, predicate: Predicate) -> Flags:
        return self.match(predicate).has[self.sample.rows]


def _ranked(
    hypotheses: Sequence[Hypothesis], prices: Reals, scores: Reals, strata: Strata, wanted: Callable[[Hypothesis], bool]
) -> Iterator[Pick]:
    merit = np.where(scores > 1.5, scores**2 / 2 - np.log(prices), -np.inf)
    # Rounded, so that patterns that are level keep the scouts' order.
    order = np.argsort(-merit.round(3), kind="stable")[: np.isfinite(merit).sum()].tolist()
    for at in itertools.islice((at for at in order if wanted(hypotheses[at])), _MOST_TESTS):
        yield Pick(hypotheses[at], strata.p(hypotheses[at].has), float(prices[at]))


def _is_choice(hypothesis: Hypothesis) -> bool:
    return all(each.kind not in _ANSWERS or each.kind == "unconfirmed" for each in hypothesis.predicate)


def _only_calls(call: Hypothesis, answer: Hypothesis) -> bool:
    """Whether `call` says no more than that a tool was called, and `answer` is about what that tool gave."""
    (first, *rest), tools = call.predicate, {each.subject.partition(".")[0] for each in answer.predicate}
    return not rest and first.kind == "call" and not first.absent and first.subject in tools
