"""The runs that scouts read: their facts and phrases, each with the runs that have it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from symrepl._base.stats.stratified import Flags, Reals, Whole
from symrepl._insights.corpus import Corpus
from symrepl._insights.matcher import BETWEEN_WORDS, MOSTLY
from symrepl._insights.predicates import CHANNELS, Condition, Predicate

FEWEST = 4
"""The runs that must have a pattern, and as many lack it, for it to be worth a test."""
_MOST_OF_A_KIND = 600
_MOST_PHRASES = 600
_VOCABULARY_FROM = 1_500_000
"""The characters of each kind of line from which phrases are drawn. They are then counted in the whole sample."""
_LINES_AT_ONCE = 4000
_FILLER = r"^(?:(?:the|an?|of|to|in|on|at|for|is)\b ?)+$"
"""Such a phrase would lump together causes that have nothing else in common."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A predicate that a scout proposes."""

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
    """Some rows of a corpus, with the facts that enough of them have."""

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


def phrases(sample: Sample) -> Iterator[Hypothesis]:
    plain = pl.col("text").str.to_lowercase().str.replace_all(BETWEEN_WORDS, " ").str.strip_chars()
    for channel in CHANNELS:
        lines = sample.corpus.table("lines", pl.col("channel") == channel, sample.rows)
        # Instructions are the same in thousands of runs, so each text is read once.
        texts = lines.group_by("text").agg("row", "late").with_columns(plain).collect(engine="streaming")
        for phrase, rows, late in _counted(texts, _vocabulary(texts, len(sample))).iter_rows():
            has = np.zeros(len(sample), bool)
            has[np.searchsorted(sample.rows, rows)] = True
            fact = f"{channel}:{phrase}"
            yield Hypothesis((Condition(fact),), "phrases", has, late >= MOSTLY)
            if channel in ("told", "said") and has.mean() > 0.3:
                yield Hypothesis((Condition(fact, absent=True),), "phrases", ~has, channel == "said")


def _vocabulary(texts: pl.DataFrame, runs: int) -> list[str]:
    """The commonest phrases; of those that stand in the same texts, the longest."""
    drawn = texts.sort(pl.col("text").hash(0)).filter(pl.col("text").str.len_bytes().cum_sum() <= _VOCABULARY_FROM)
    words = drawn.with_row_index("number").select("number", word=pl.col("text").str.split(" ")).explode("word")
    following = [
        pl.when(pl.col("number").shift(-n) == pl.col("number")).then(pl.col("word").shift(-n)) for n in range(3)
    ]
    grams = pl.concat(words.select("number", phrase=pl.concat_str(following[:n], separator=" ")) for n in (1, 2, 3))
    found = grams.filter(
        pl.col("phrase").str.contains(r"^[\p{L} ]{3,60}$"), ~pl.col("phrase").str.contains(_FILLER)
    ).unique()
    owners = drawn.with_row_index("number").select("number", lines=pl.col("row").list.n_unique())
    counts = (
        found.join(owners, on="number")
        .group_by("phrase")
        .agg(pl.sum("lines"), key=pl.col("number").hash(0).bitwise_xor())
    )
    fewest = FEWEST if len(drawn) == len(texts) else 2
    worthy = counts.filter(pl.col("lines") >= fewest).sort(pl.col("phrase").str.len_chars(), "phrase", descending=True)
    # A phrase that is in half of the runs tells most.
    distinct = worthy.unique("key", keep="first").sort((pl.col("lines") / runs * 2).log().abs(), "phrase")
    return distinct["phrase"].head(_MOST_PHRASES).to_list()


def _counted(texts: pl.DataFrame, vocabulary: list[str]) -> pl.DataFrame:
    """Each phrase with its runs, and the share of them in which it comes late."""
    padded = pl.format(" {} ", "text").str.extract_many([f" {phrase} " for phrase in vocabulary], overlapping=True)
    found = [
        some.select("row", "late", phrase=padded.list.unique())
        .explode("phrase")
        .drop_nulls("phrase")
        .explode("row", "late")
        .group_by(pl.col("phrase").str.strip_chars().cast(pl.Enum(vocabulary)), "row")
        .agg(pl.col("late").all())
        for some in (texts.iter_slices(_LINES_AT_ONCE) if vocabulary else ())
    ]
    if not found:
        return pl.DataFrame()
    in_run = pl.concat(found).group_by("phrase", "row").agg(pl.col("late").all())
    return in_run.group_by("phrase").agg("row", pl.mean("late")).sort("phrase")
