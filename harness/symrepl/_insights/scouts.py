"""Scouts that need no model. They see no outcome, so the number of their hypotheses is what has to be paid for."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from symrepl._base.stats.stratified import Flags, Reals, Strata, Whole
from symrepl._insights.predicates import SYMPTOMS, VERSIONS, Condition
from symrepl._insights.sample import FEWEST, Column, Hypothesis, Sample, matrix_of, phrases

_FEW_VALUES = 12
_TOOLS_IN_ORDER = 25
_USUAL = 0.4
"""A step can be missing only where this share of runs take it."""
_REVERSED = 0.2
_NUMBERS = 120
_CUTS = 9
_PLAIN = ("versions", "tools", "arguments", "symptoms")
_LEADING = 12
_MOST_PARTS = 200
_HAS_VALUE = pl.col("fact").str.contains("=", literal=True)


def versions(sample: Sample) -> Iterator[Hypothesis]:
    columns = list(sample.columns(*VERSIONS))
    yield from (
        column.proposed("versions") for column in sorted(columns, key=lambda each: each.condition.kind != "tag")
    )
    yield from (_lacking(column, "values") for column in columns if column.condition.kind == "tag")


def tools(sample: Sample) -> Iterator[Hypothesis]:
    columns = [*sample.columns("call"), *sample.columns("agent", "change")]
    yield from (column.proposed("tools") for column in columns)
    yield from (_lacking(column, "tools") for column in columns)


def arguments(sample: Sample) -> Iterator[Hypothesis]:
    """An argument with few values is a choice; one with many is more often data."""
    choice = (pl.col("kind") == "argument") & (pl.col("values") <= _FEW_VALUES)
    for scout, where in {"arguments": choice, "values": ~choice}.items():
        yield from (column.proposed(scout) for column in sample.columns("argument", "result", where=_HAS_VALUE & where))
    calls = {column.condition.subject: column for column in sample.columns("call")}
    for column in sample.columns("given"):
        yield column.proposed("arguments")
        if call := calls.get(column.condition.subject.rpartition(".")[0]):
            left_out = call.condition, replace(column.condition, absent=True)
            yield Hypothesis(left_out, "arguments", call.has & ~column.has, call.late)


def symptoms(sample: Sample) -> Iterator[Hypothesis]:
    """Of errors that match the same runs, the one that says most comes first."""
    columns = sorted(
        sample.columns(*SYMPTOMS), key=lambda each: (each.condition.kind == "symptom", -len(each.condition.fact))
    )
    return (column.proposed("symptoms") for column in columns)


def order(sample: Sample) -> Iterator[Hypothesis]:
    pairs = list(itertools.permutations(itertools.islice(sample.columns("call"), _TOOLS_IN_ORDER), 2))
    for one, other in pairs:
        early = replace(one.condition, before=other.condition.fact)
        # Where the two always come in one order, that order says no more than that both were called.
        if (has := other.has & (one.at < other.at)).sum() <= (1 - _REVERSED) * (one.has & other.has).sum():
            yield Hypothesis((early,), "order", has, one.late)
    for one, other in pairs:
        unprepared = replace(one.condition, without_earlier=other.condition.fact)
        if (has := one.at < other.at).sum() <= (1 - _USUAL) * one.has.sum():
            yield Hypothesis((unprepared,), "order", has, one.late)
    yield from (column.proposed("values") for column in sample.columns("next"))


def thresholds(sample: Sample) -> Iterator[Hypothesis]:
    counts = sample.columns("call", "change", "total")
    numbers = (itertools.islice(sample.columns(kind, where=~_HAS_VALUE), _NUMBERS) for kind in ("argument", "result"))
    for column in itertools.chain(counts, *numbers):
        yield from cuts(column, _CUTS)


def shapes(sample: Sample) -> Iterator[Hypothesis]:
    """What a request has beside its words: signs, the form of its numbers, and how long or large they are."""
    for column in sample.columns("input"):
        yield from [column.proposed("shapes")] if np.isnan(column.most).all() else cuts(column, _CUTS)


def cuts(column: Column, most: int) -> Iterator[Hypothesis]:
    """From each of about so many values up, and down. A call's number counts calls, so only up makes sense."""
    for bound, numbers in {"at_least": column.most, "at_most": column.least}.items():
        known = numbers[~np.isnan(numbers)]
        if not len(known) or (bound == "at_most" and column.condition.kind in ("call", "change")):
            continue
        values = np.unique(known)
        if len(values) > most:
            values = np.unique(np.quantile(known, [0.03, *np.linspace(0, 1, most + 2)[1:-1], 0.97], method="nearest"))
        for value in values.tolist():
            upward = bound == "at_least"
            has = numbers >= value if upward else numbers <= value
            condition = (
                replace(column.condition, at_least=value) if upward else replace(column.condition, at_most=value)
            )
            if has.sum() < len(known):
                yield Hypothesis((condition,), "thresholds", has, column.late)


def _lacking(column: Column, scout: str) -> Hypothesis:
    return Hypothesis((Condition(column.condition.fact, absent=True),), scout, ~column.has)


SHARES = {
    "versions": 0.05,
    "tools": 0.08,
    "arguments": 0.12,
    "symptoms": 0.10,
    "order": 0.10,
    "thresholds": 0.10,
    "values": 0.05,
    "phrases": 0.08,
    "pairs": 0.12,
    "analyst": 0.20,
}
"""Each scout's part of the chance of a false finding. Of hypotheses that match the same runs, the first is kept."""
_SCOUTS = (versions, tools, arguments, symptoms, order, thresholds, phrases)
_MOST_TWINS = 4


@dataclass(frozen=True)
class Pool:
    """All hypotheses that differ in their runs, with a row of the matrix for each."""

    hypotheses: tuple[Hypothesis, ...]
    matrix: Flags
    prices: Reals
    """What each one's p is multiplied by: its scout's number of hypotheses, over that scout's share."""


def scout(sample: Sample, groups: Whole) -> Pool:
    proposed = itertools.chain.from_iterable(each(sample) for each in _SCOUTS)
    fitting = (each for each in proposed if FEWEST <= each.has.sum() <= len(sample) - FEWEST)
    distinct: dict[bytes, Hypothesis] = {}
    for each in sorted(fitting, key=lambda each: (each.late, list(SHARES).index(each.scout), each.predicate[0].absent)):
        first = distinct.setdefault(key := np.packbits(each.has).tobytes(), each)
        says_more = each.scout not in ("phrases", "order") and each.predicate[0].kind != "given"
        if first is not each and says_more and len(first.twins) < _MOST_TWINS:
            distinct[key] = replace(first, twins=(*first.twins, each.predicate))
    hypotheses = tuple(distinct.values())
    # What never varies within a group cannot be found by chance, and costs the others nothing.
    anything = Strata(groups, np.zeros(len(sample), bool))
    counts = Counter(each.scout for each in hypotheses if anything.mixed(each.has))
    prices = np.array([max(counts[each.scout], 1) / SHARES[each.scout] for each in hypotheses])
    return Pool(hypotheses, matrix_of(hypotheses, len(sample)), prices)


class Pairs:
    """Hypotheses of two conditions. They follow the outcomes, so they pay for all that might have been tried."""

    def __init__(self, pool: Pool) -> None:
        plain = [at for at, each in enumerate(pool.hypotheses) if each.scout in _PLAIN and not each.late]
        balance = np.abs(pool.matrix[plain].mean(axis=1) - 0.5)
        self._places = np.array(plain, np.int64)[np.argsort(balance, kind="stable")[:_MOST_PARTS]]
        self._parts = [pool.hypotheses[at] for at in self._places]
        self.price = math.comb(len(self._parts), 2) / SHARES["pairs"]

    def promising(self, scores: Reals) -> Iterator[Hypothesis]:
        """Each of the best conditions, with every other."""
        leading = np.argsort(-scores[self._places], kind="stable")[:_LEADING].tolist()
        for rank, one in enumerate(leading):
            for other in sorted(set(range(len(self._parts))) - set(leading[: rank + 1])):
                a, b = self._parts[min(one, other)], self._parts[max(one, other)]
                if FEWEST <= (has := a.has & b.has).sum() < min(a.has.sum(), b.has.sum()):
                    yield Hypothesis(tuple(dict.fromkeys(a.predicate + b.predicate)), "pairs", has)
