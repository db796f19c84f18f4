"""The runs that scouts read, and what they propose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from symrepl._base.stats.stratified import Flags, Reals, Whole
from symrepl._insights.corpus import Corpus
from symrepl._insights.matching import MOSTLY
from symrepl._insights.predicates import Condition, Predicate

FEWEST = 4
"""The runs that must have a pattern, and as many lack it, for it to be worth a test."""
_MOST_OF_A_KIND = 600


@dataclass(frozen=True, eq=False)
class Hypothesis:
    predicate: Predicate
    scout: str
    has: Flags
    """An entry for each run of the sample."""
    late: bool = False
    """In most of its runs it follows an error or the last action."""
    twins: tuple[Predicate, ...] = ()
    """Others that match the very same runs."""


def matrix_of(hypotheses: Sequence[Hypothesis], runs: int) -> Flags:
    """A row for each hypothesis, and a column for each run of the sample."""
    return np.array([each.has for each in hypotheses], bool).reshape(len(hypotheses), runs)


@dataclass(frozen=True)
class Column:
    """One fact, with an entry for each run of the sample."""

    condition: Condition
    has: Flags
    late: bool
    at: Reals
    """Infinite where the run lacks the fact."""
    least: Reals
    most: Reals
    """Of its numbers; NaN where it has none."""

    def proposed(self, scout: str) -> Hypothesis:
        return Hypothesis((self.condition,), scout, self.has, self.late)


class Sample:
    def __init__(self, corpus: Corpus, rows: Whole) -> None:
        self.corpus, self.rows = corpus, rows
        in_run = corpus.table("facts", rows=rows).group_by("fact", "row")
        firsts = in_run.agg(pl.min("at"), pl.col("late").all(), least=pl.min("value"), most=pl.max("value"))
        kind = pl.col("fact").str.split(":").list.first()
        self._facts = (
            firsts.group_by("fact")
            .agg("row", "at", "least", "most", pl.mean("late"), runs=pl.len())
            .filter(pl.col("runs") >= FEWEST)
            .sort("runs", "fact", descending=[True, False])
            .with_columns(kind=kind, values=pl.len().over(pl.col("fact").str.split("=").list.first()))
            .filter(pl.int_range(pl.len()).over("kind") < _MOST_OF_A_KIND)
            .collect(engine="streaming")
        )

    def __len__(self) -> int:
        return len(self.rows)

    def columns(self, *kinds: str, where: pl.Expr | bool = True) -> Iterator[Column]:
        """The commonest first. `where` may ask for a `fact`, or for how many `values` its subject has."""
        for fact in self._facts.filter(pl.col("kind").is_in(kinds), where).iter_rows(named=True):
            places = np.searchsorted(self.rows, fact["row"])
            has, numbers = np.zeros(len(self), bool), np.full((3, len(self)), np.nan)
            has[places] = True
            numbers[:, places] = np.array([fact["at"], fact["least"], fact["most"]], float)
            at, least, most = numbers
            yield Column(Condition(fact["fact"]), has, fact["late"] >= MOSTLY, np.where(has, at, np.inf), least, most)
