"""What an investigator's code can call. It sees only the open half of the runs."""

import functools
import json
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from symrepl._analyst import Analyst, NoAnswerError, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import Templates, fenced
from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole
from symrepl._base.stats.stratified import Flags, Reals, Whole
from symrepl._base.text import abridge
from symrepl._engine.scope import entered
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import Design
from symrepl._insights.matcher import Matcher, column_file
from symrepl._insights.predicates import Predicate, read_predicate
from symrepl._insights.sandbox import as_data
from symrepl._trace import Json

MOST_LOADED = 200
MOST_EXTRACTED = 100
_TRACE_BYTES = 30_000
templates = Templates(__package__)
_SHORTEST_LINE = 120
_TAG_BYTES = 100
MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_LINES = 3000
_LENGTH = 300
_lock = threading.Lock()


class Extracted(Shape):
    """A yes or no about one run, with the words that show a yes."""

    yes: bool
    step: int
    quote: str


class Tools:
    """The functions of an investigator's session, over the runs that it may see."""

    def __init__(self, analyst: Analyst, matcher: Matcher, design: Design) -> None:
        self.corpus, self.design = matcher.corpus, design
        self._analyst, self._match = analyst, matcher
        # With nothing to compare there is nothing to test, and so nothing to keep back.
        self._open = design.open_half if design.can_compare else np.ones(len(self.corpus), bool)
        self.visible = self._by_task(self._open)
        self._similarity = Similarity(self.corpus, self.visible)
        self._lock = threading.Lock()
        self.functions: Mapping[str, Callable[..., object]] = {
            "load_traces": self.load_traces,
            "extract": self.extract,
            "compare_segments": self.compare_segments,
            "similar": self._similarity.nearest,
        }

    def load_traces(self, where: Json = None, outcome: str | None = None, limit: int = 50, offset: int = 0) -> Json:
        rows, runs = self.visible, self.corpus.runs
        if where is not None:
            rows = rows[self._match(read_predicate(where)).has[rows]]
        if outcome is not None:
            rows = rows[(runs["outcome"] == outcome).to_numpy()[rows]]
        return [
            {"id": runs["id"][row], "task": int(self.design.tasks[row]), "outcome": runs["outcome"][row]}
            | as_data(lines)
            for row, lines in self.corpus.traces(rows[offset:][: max(min(limit, MOST_LOADED), 0)])
        ]

    def extract(self, question: str, limit: int = 30) -> str:
        fact = f"extracted:{question.strip()}"
        self._ask(fact, self.visible[: max(min(limit, MOST_EXTRACTED), 0)])
        return fact

    def compare_segments(self, segment: Json, other: Json = None) -> Json:
        match = self._match(read_predicate(segment))
        among = self._open & match.known
        if other is not None:
            second = self._match(read_predicate(other))
            among &= second.known & (match.has | second.has)
        strata, sides = self.design.strata(among=among), {"segment": among & match.has, "other": among & ~match.has}
        counts = {
            name: {"runs": int(side.sum()), "failed": int(self.design.failed[side].sum())}
            for name, side in sides.items()
        }
        effect = strata.effect(match.has)
        return counts | (
            {"effect": effect.value, "interval": effect.interval, "p": strata.p(match.has)} if effect else {}
        )

    def prepare(self, predicate: Predicate) -> None:
        """Ask a predicate's questions of the runs that will test it, and run its code. Nothing of that is shown."""
        tested = self.design.held_out if self.design.can_compare else self._open
        for condition in predicate:
            if condition.kind == "extracted":
                self._ask(condition.fact, self._by_task(tested)[:MOST_EXTRACTED])
        self._match(predicate)

    def _by_task(self, runs: Flags) -> Whole:
        rows = np.flatnonzero(runs)
        return rows[np.argsort(self.design.tasks[rows], kind="stable")]

    def _ask(self, fact: str, rows: Whole) -> None:
        """A run whose answer does not hold up, or that the budget does not reach, is left unknown."""
        answers, failure = {}, None
        question = templates.render("extract", question=fact.partition(":")[2])
        for row, lines in self.corpus.traces(rows):
            trace = shown(lines, min(self._analyst.room // 2, _TRACE_BYTES))
            prompt = Prompt(templates.render("reader"), (trace,), (question,))
            try:
                answers[str(self.corpus.runs["run"][row])] = self._analyst.ask(
                    prompt, Extracted, functools.partial(_line, lines)
                )
            except NoAnswerError as error:
                failure = error
        if failure and not answers:
            raise failure
        with self._lock:
            file = column_file(self.corpus, fact)
            write_whole(file, json.dumps((json.loads(file.read_text()) if file.exists() else {}) | answers))


def _line(lines: Sequence[Mapping[str, Json]], answer: Extracted) -> int | None:
    if not answer.yes:
        return None
    quote = " ".join(answer.quote.removesuffix("…").split())
    for line in lines:
        if line["step"] == answer.step and quote and quote in " ".join(line["text"].split()):
            return int(line["at"])
    raise UnusableError(f"the quote does not stand in step {answer.step}")


def shown(lines: Sequence[Mapping[str, Json]], room: int) -> str:
    """In about `room` bytes. Of a run that is too long for that, the middle is left out."""
    if len(lines) > (most := max(room // (_SHORTEST_LINE + _TAG_BYTES), 2)):
        lines = [*lines[: most // 2], *lines[-(most // 2) :]]
    length = max(room // max(len(lines), 1) - _TAG_BYTES, 0)
    return "\n".join(
        fenced(
            "step", abridge(line["text"], length), number=line["step"], channel=line["channel"], name=line["name"][:40]
        )
        for line in lines
    )


class Similarity:
    """Lines by their meaning, with a small embedding model that runs on this machine."""

    def __init__(self, corpus: Corpus, rows: Whole) -> None:
        self._corpus, self._rows = corpus, rows

    def nearest(self, text: str, limit: int = 10) -> Json:
        # The model's download is no step of the analysis.
        with _lock, entered(None):
            lines, vectors = self._index
            likeness = vectors @ _embedder()([text[:_LENGTH]])[0] if len(lines) else np.zeros(0)
        ranked = lines.with_columns(similarity=pl.Series(likeness).round(2)).sort(
            "similarity", descending=True, maintain_order=True
        )
        return ranked.head(max(min(limit, 50), 0)).to_dicts()

    @functools.cached_property
    def _index(self) -> tuple[pl.DataFrame, Reals]:
        lines = self._corpus.table("lines", pl.col("channel") != "told", self._rows[:MOST_LINES])
        named = lines.join(self._corpus.runs.lazy().select("row", "id", "outcome"), on="row").sort("row", "at")
        short = named.select("id", "outcome", "step", "channel", pl.col("text").str.head(_LENGTH))
        distinct = short.unique("text", keep="first", maintain_order=True).head(MOST_LINES).collect()
        return distinct, _embedder()(distinct["text"].to_list())


@functools.cache
def _embedder() -> Callable[[Sequence[str]], Reals]:
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise SymreplError("Similarity search needs fastembed. Install it: pip install fastembed") from None
    if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384)
    model = TextEmbedding(MODEL)
    return lambda texts: np.array(list(model.embed(texts, batch_size=32)), float)
