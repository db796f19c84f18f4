"""Which runs a predicate holds of, and where in each."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from symrepl._base.errors import SymreplError
from symrepl._base.stats.stratified import Flags, Whole
from symrepl._diagnose.contrast import CHANGES, Peers
from symrepl._insights.corpus import Corpus
from symrepl._insights.predicates import CHANNELS, Condition, Predicate
from symrepl._insights.sandbox import matches_of
from symrepl._insights.shards import digest
from symrepl._store.runs import load_all
from symrepl._trace import Trace

BETWEEN_WORDS = r"[^\p{L}\p{N}]+"
NOWHERE = -1
MOSTLY = 0.6
"""A pattern is a sign of failure where it comes late in this share of its runs."""
_MOST_CONTRASTED = 2000
"""A contrast needs whole traces, so the files are read again, up to this many runs."""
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


@dataclass(frozen=True)
class FirstDifference:
    """The first call in which a failed run differs from passing runs."""

    row: int
    at: int | None
    """The line that shows it."""
    fact: str
    """`contrast:TOOL=extra`, `contrast:TOOL=missing` or `contrast:TOOL.ARGUMENT=changed`."""
    sentence: str


_DIFFERENCES = TypeAdapter(tuple[FirstDifference, ...])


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


def first_differences(corpus: Corpus) -> tuple[FirstDifference, ...]:
    return corpus.cached("partings", _DIFFERENCES, lambda: tuple(_contrasted(corpus)))


def _contrasted(corpus: Corpus) -> Iterator[FirstDifference]:
    tasks = corpus.runs.group_by(pl.coalesce("task_id", "request")).agg("outcome")["outcome"]
    if not (tasks.list.contains("passed") & tasks.list.contains("failed")).any():
        return
    runs = dict(itertools.islice(_traces(corpus), _MOST_CONTRASTED))
    peers = Peers(runs.values())
    failed = np.array([row for row in runs if corpus.failed[row]], np.int64)
    for row, lines in corpus.traces(failed):
        contrast = peers.contrast(runs[row])
        # A run that is about other ids than the passing ones would differ from them in everything.
        for first in contrast.differences[: not contrast.tools_only]:
            if first.weight >= CHANGES or first.kind != "extra":
                argument = f".{first.arguments[0].name}" if first.kind == "changed" and first.arguments else ""
                calls = [line["at"] for line in lines if (line["step"], line["name"]) == (first.step, first.tool)]
                # Where no call was tried, the run's last words show what it did instead.
                at = next(iter(calls or [line["at"] for line in reversed(lines) if line["channel"] == "said"]), None)
                yield FirstDifference(row, at, f"contrast:{first.tool}{argument}={first.kind}", str(first))


def _traces(corpus: Corpus) -> Iterator[tuple[int, Trace]]:
    rows = {(source, run): row for source, run, row in corpus.runs.select("source", "id", "row").iter_rows()}
    for source in corpus.runs["source"].unique(maintain_order=True):
        for trace in load_all(source, on_error=lambda error: None):
            if (row := rows.pop((source, trace.id), None)) is not None:
                yield row, trace
