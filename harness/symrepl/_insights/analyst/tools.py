"""What an investigator's code can call. It sees only the open half of the runs."""

import functools
import json
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from symrepl._analyst import Analyst, NoAnswerError, Prompt, Shape, UnusableError
from symrepl._base.stats.stratified import Flags, Whole
from symrepl._insights.analyst.reading import shown, templates
from symrepl._insights.analyst.similarity import Similarity
from symrepl._insights.design import Design
from symrepl._insights.matching import Matcher, column_file
from symrepl._insights.predicates import Predicate, read_predicate
from symrepl._insights.sandbox import as_data
from symrepl._insights.store import replace_text
from symrepl._trace import Json

MOST_LOADED = 200
MOST_EXTRACTED = 100
_TRACE_BYTES = 30_000


class Extracted(Shape):
    yes: bool
    step: int
    quote: str


class Tools:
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
            replace_text(file, json.dumps((json.loads(file.read_text()) if file.exists() else {}) | answers))


def _line(lines: Sequence[Mapping[str, Json]], answer: Extracted) -> int | None:
    if not answer.yes:
        return None
    quote = " ".join(answer.quote.removesuffix("…").split())
    for line in lines:
        if line["step"] == answer.step and quote and quote in " ".join(line["text"].split()):
            return int(line["at"])
    raise UnusableError(f"the quote does not stand in step {answer.step}")
