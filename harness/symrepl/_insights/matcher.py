"""Which runs a predicate holds of, and where in each."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from symrepl._base.errors import SymreplError
from symrepl._base.stats.stratified import Flags, Whole
from symrepl._insights.contrasts import first_differences
from symrepl._insights.corpus import Corpus
from symrepl._insights.predicates import CHANNELS, Condition, Predicate
from symrepl._insights.sandbox import matches_of
from symrepl._insights.shards import digest

BETWEEN_WORDS = r"[^\p{L}\p{N}]+"
NOWHERE = -1
MOSTLY = 0.6
"""A pattern is a sign of failure where it comes late in this share of its runs."""
_FOUND = {"row": pl.Int64(), "at": pl.Int32(), "value": pl.Float64(), "late": pl.Boolean()}


@dataclass(frozen=True)
class Match:
    """Whether and where a predicate holds, with an entry for each run of the corpus."""

    has: Flags
    at: Whole
    """The line by which the pattern is complete, or `NOWHERE`."""
    late: Flags
    known: Flags
    """False where the run was not asked about."""

    @property
    def is_late(self) -> bool:
        return bool(self.late.sum() >= MOSTLY * max(self.has.sum(), 1))


class Matcher:
    """Counts predicates on a corpus, and remembers each condition's match."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self._matches: dict[Condition, Match] = {}

    def __call__(self, predicate: Predicate) -> Match:
        parts = [self._condition(condition) for condition in predicate]
        has = np.all([part.has for part in parts], axis=0)
        return Match(
            has,
            np.where(has, np.max([part.at for part in parts], axis=0), NOWHERE),
            has & np.any([part.late for part in parts], axis=0),
            np.all([part.known for part in parts], axis=0),
        )

    def _condition(self, condition: Condition) -> Match:
        # A model's answers come in as the work goes on.
        if condition not in self._matches or condition.kind == "extracted":
            self._matches[condition] = self._match(condition)
        return self._matches[condition]

    def _match(self, condition: Condition) -> Match:
        found, known = self._occurrences(condition)
        if condition.at_least is not None:
            found = found.filter(pl.col("value") >= condition.at_least)
        if condition.at_most is not None:
            found = found.filter(pl.col("value") <= condition.at_most)
        first = found.sort("at").unique("row", keep="first")
        has, late = self.corpus.flags(first["row"]), self.corpus.flags(first.filter("late")["row"])
        at = np.full(len(self.corpus), NOWHERE)
        at[first["row"].to_numpy()] = first["at"].fill_null(NOWHERE).to_numpy()
        if condition.before:
            other = self._condition(Condition(condition.before))
            has &= other.has & (at < other.at)
        if condition.without_earlier:
            other = self._condition(Condition(condition.without_earlier))
            has &= ~other.has | (at < other.at)
        if condition.absent:
            return Match(known & ~has, np.full(len(has), NOWHERE), np.full(len(has), condition.kind == "said"), known)
        return Match(has, at, late, known)

    def _occurrences(self, condition: Condition) -> tuple[pl.DataFrame, Flags]:
        corpus, everywhere = self.corpus, np.ones(len(self.corpus), bool)
        if condition.kind == "extracted":
            return _extracted(corpus, condition.fact)
        if condition.kind == "reason":
            pattern = ".*".join(map(pl.escape_regex, condition.fact.partition(":")[2].split("#")))
            rows = corpus.runs.filter(pl.col("reason").str.contains(f"^{pattern}$"))["row"]
            return pl.DataFrame([(row, None, None, False) for row in rows], _FOUND, orient="row"), everywhere
        if condition.kind == "contrast":
            parted = [
                (each.row, each.at, None, False) for each in first_differences(corpus) if each.fact == condition.fact
            ]
            return pl.DataFrame(parted, _FOUND, orient="row"), everywhere
        if condition.code is not None:
            return pl.DataFrame(list(matches_of(condition.code, corpus)), _FOUND, orient="row"), everywhere
        if condition.kind in CHANNELS:
            pattern = rf"(?i)(?:^|{BETWEEN_WORDS}){BETWEEN_WORDS.join(words_of(condition))}(?:$|{BETWEEN_WORDS})"
            where = (pl.col("channel") == condition.kind) & pl.col("text").str.contains(pattern)
            found = corpus.table("lines", where).with_columns(value=pl.lit(None, pl.Float64))
        else:
            found = corpus.table("facts", pl.col("fact") == condition.fact)
        return found.select(*_FOUND).collect(engine="streaming"), everywhere


def words_of(phrase: Condition) -> list[str]:
    return re.findall(r"[^\W_]+", phrase.fact.partition(":")[2])[:50]


def column_file(corpus: Corpus, fact: str) -> Path:
    """A model's answers to one question: for each run asked, the line that shows a yes, or null."""
    return corpus.folder / f"column-{digest(fact)}.json"


def _extracted(corpus: Corpus, fact: str) -> tuple[pl.DataFrame, Flags]:
    if not (file := column_file(corpus, fact)).exists():
        raise SymreplError(f"No model has answered {fact!r} here. Ask it with --question and --model.")
    answers = [(int(run), at) for run, at in json.loads(file.read_text()).items()]
    asked = pl.DataFrame(answers, {"run": pl.Int64, "at": pl.Int32}, orient="row").join(corpus.runs, on="run")
    yes = asked.drop_nulls("at")
    lines = corpus.table("lines", rows=yes["row"].to_numpy()).join(yes.lazy().select("row", "at"), on=["row", "at"])
    return lines.with_columns(value=pl.lit(None, pl.Float64)).select(*_FOUND).collect(), corpus.flags(asked["row"])


def overlap(one: Flags, other: Flags) -> float:
    """Of the runs that have either, the share that have both."""
    return float((one & other).sum() / max((one | other).sum(), 1))
