"""A scout reads a sample and has ideas. An investigator turns one idea into a predicate."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symrepl._analyst import Analyst, NoAnswerError, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import fenced
from symrepl._base.errors import SymreplError
from symrepl._base.stats.stratified import Whole
from symrepl._insights.analyst.reading import cut, shown, templates
from symrepl._insights.analyst.tools import Tools
from symrepl._insights.predicates import Predicate, read_predicate
from symrepl._insights.sandbox import CodeError, Sandbox

MOST_TURNS = 8
_MOST_IDEAS = 3
_SAMPLE = 16
_SAMPLE_BYTES = 80_000
_OUTPUT_BYTES = 4000


class Ideas(Shape):
    ideas: list[str]


class Move(Shape):
    code: str
    predicate: str
    title: str
    hint: str
    advice: str


@dataclass(frozen=True)
class Proposal:
    predicate: Predicate
    title: str
    hint: str | None
    advice: str


class Roles:
    def __init__(self, analyst: Analyst, tools: Tools, question: str | None) -> None:
        self.failures: list[NoAnswerError] = []
        self._analyst, self._tools, self._question = analyst, tools, question
        self._schema = fenced(
            "note", cut(json.dumps(tools.corpus.schema), min(analyst.room // 6, 12_000)), about="facts"
        )

    def scout(self, number: int, known: Sequence[str]) -> list[str]:
        room, corpus = min(self._analyst.room // 2, _SAMPLE_BYTES), self._tools.corpus
        rows = self._sample(number, max(min(_SAMPLE, room // 2000), 2))
        runs = [
            fenced(
                "result",
                "",
                within=shown(lines, room // len(rows)),
                outcome=corpus.runs["outcome"][row],
                task=self._tools.design.tasks[row],
            )
            for row, lines in corpus.traces(rows)
        ]
        question = templates.render("ideas", question=self._question, known=known, most=_MOST_IDEAS)
        prompt = Prompt(templates.render("scout"), (self._schema, *runs), (question,))
        try:
            return self._analyst.ask(prompt, Ideas, lambda reply: [each[:500] for each in reply.ideas[:_MOST_IDEAS]])
        except NoAnswerError as error:
            self.failures.append(error)
            return []

    def investigate(self, idea: str) -> Proposal | None:
        opening = templates.render("idea", idea=idea, question=self._question)
        prompt = Prompt(templates.render("investigator", turns=MOST_TURNS), (self._schema,), (opening,))
        room = min(_OUTPUT_BYTES, self._analyst.room // (4 * MOST_TURNS))
        with Sandbox(self._tools.functions) as sandbox:
            try:
                for left in reversed(range(MOST_TURNS)):
                    move = self._analyst.ask(prompt, Move, _checked)
                    if not move.code.strip() and not move.predicate.strip():
                        return None
                    try:
                        if move.predicate.strip():
                            return self._proposal(move)
                        value, printed = sandbox.run(move.code)
                        output = printed + ("" if value is None else repr(value))
                    except CodeError as error:
                        output = str(error)
                    answer = templates.render("output", output=cut(output, room), left=left)
                    prompt = prompt.then(move.model_dump_json(), answer)
            except NoAnswerError as error:
                self.failures.append(error)
        return None

    def _proposal(self, move: Move) -> Proposal:
        predicate = read_predicate(move.predicate)
        self._tools.prepare(predicate)
        return Proposal(predicate, move.title[:200], move.hint.strip()[:500] or None, move.advice[:500])

    def _sample(self, number: int, size: int) -> Whole:
        """As many runs that failed as others, first from tasks that have both. Each scout gets other tasks."""
        design, rows = self._tools.design, self._tools.visible
        tasks, failed = design.tasks[rows], design.failed[rows]
        mixed = np.isin(tasks, np.intersect1d(tasks[failed], tasks[~failed]))
        turn = np.random.default_rng(number).permutation(design.tasks.max() + 1)[tasks]
        sides = []
        for side in (failed, ~failed):
            ordered = rows[side][np.lexsort((turn[side], ~mixed[side]))]
            firsts = ordered[np.sort(np.unique(design.tasks[ordered], return_index=True)[1])]
            sides.append(np.concatenate([firsts, ordered[~np.isin(ordered, firsts)]])[: size // 2])
        return np.sort(np.concatenate(sides))


def _checked(move: Move) -> Move:
    if move.predicate.strip():
        try:
            predicate = read_predicate(move.predicate)
        except SymreplError as error:
            raise UnusableError(str(error)) from None
        if any(
            fact.startswith("extracted:")
            for each in predicate
            for fact in (each.before or "", each.without_earlier or "")
        ):
            raise UnusableError("an extracted fact cannot stand in `before` or `without_earlier`")
        if not move.title.strip():
            raise UnusableError("a predicate needs its `title`")
    return move
