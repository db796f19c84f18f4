"""Rounds of a model's scouts and investigators. They see half of the tasks, and code tests their claims on the rest."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from symrepl._analyst import Analyst, Answer, Listener, Model, NoAnswerError, Prompt, Shape, UnusableError
from symrepl._analyst.journal import Journal
from symrepl._analyst.prompts import fenced
from symrepl._analyst.recording import on_record
from symrepl._base.errors import SymreplError
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._base.stats.stratified import Whole
from symrepl._base.text import abridge
from symrepl._engine.plan import Cost
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import Design, design_of
from symrepl._insights.findings import describe, ranked
from symrepl._insights.leads import across_tasks
from symrepl._insights.matcher import Matcher, overlap
from symrepl._insights.predicates import Condition, Predicate, is_circular, read_predicate
from symrepl._insights.report import Finding, Insights
from symrepl._insights.rulings import Ruling, on_held_out
from symrepl._insights.sandbox import CodeError, Sandbox
from symrepl._insights.scouts import SHARES
from symrepl._insights.search import SAME_RUNS
from symrepl._insights.store import Reading
from symrepl._insights.tools import Tools, shown, templates
from symrepl._runner.program.entry import own_entry

MOST_ROUNDS = 3
_SCOUTS = 2
_AT_ONCE = 4
MOST_TURNS = 8
_MOST_IDEAS = 3
_SAMPLE = 16
_SAMPLE_BYTES = 80_000
_OUTPUT_BYTES = 4000


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What an analyst is asked, as its bundle stores it."""

    paths: tuple[str, ...]
    question: str | None
    known: tuple[str, ...]
    """The titles of what was confirmed with no model."""
    model: Model
    budget: Cost


@dataclass(frozen=True)
class Proposal:
    """An analyst's predicate, with its words for it."""

    predicate: Predicate
    title: str
    hint: str | None
    advice: str


@dataclass(frozen=True)
class Consultation:
    """What the analyst proposed, what went wrong on the way, and what it cost."""

    proposals: tuple[Proposal, ...]
    notes: tuple[str, ...]
    cost: Cost


def consult(brief: Brief, earlier: Mapping[str, Answer], listener: Listener | None = None) -> Consultation:
    """Stops when a round brings nothing new, or the budget ends."""
    corpus = Corpus([Path(path) for path in brief.paths], Reading(on_error=lambda error: None))
    proposals: dict[object, Proposal] = {}
    ideas: list[str] = []
    with Analyst(brief.model, brief.budget, earlier, listener or Listener()) as analyst:
        roles = Roles(analyst, Tools(analyst, Matcher(corpus), design_of(corpus)), brief.question)
        for number in range(MOST_ROUNDS):
            scout = functools.partial(roles.scout, known=[*brief.known, *ideas])
            with ThreadPoolExecutor(_AT_ONCE) as threads:
                scouted = threads.map(scout, range(number * _SCOUTS, (number + 1) * _SCOUTS))
                fresh = [idea for idea in dict.fromkeys(each for some in scouted for each in some) if idea not in ideas]
                found = [
                    each for each in threads.map(roles.investigate, fresh) if each and each.predicate not in proposals
                ]
            ideas += fresh
            proposals |= {each.predicate: each for each in found}
            if not found:
                break
    notes = tuple(f"Some of the analyst's work was cut short. {each}" for each in sorted(map(str, roles.failures))[-1:])
    return Consultation(tuple(proposals.values()), notes, analyst.spent)


class Ideas(Shape):
    """A scout's reply."""

    ideas: list[str]


class Move(Shape):
    """An investigator's reply: code to run, or a predicate."""

    code: str
    predicate: str
    title: str
    hint: str
    advice: str


class Roles:
    """A scout reads a sample and has ideas. An investigator turns one idea into a predicate."""

    def __init__(self, analyst: Analyst, tools: Tools, question: str | None) -> None:
        self.failures: list[NoAnswerError] = []
        self._analyst, self._tools, self._question = analyst, tools, question
        self._schema = fenced(
            "note", abridge(json.dumps(tools.corpus.schema), min(analyst.room // 6, 12_000)), about="facts"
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
                    answer = templates.render("output", output=abridge(output, room), left=left)
                    prompt = prompt.then(move.model_dump_json(), answer)
            except NoAnswerError as error:
                self.failures.append(error)
        return None

    def _proposal(self, move: Move) -> Proposal:
        predicate = read_predicate(move.predicate)
        self._tools.prepare(predicate)
        return Proposal(predicate, move.title[:200], move.hint.strip()[:500] or None, move.advice[:500])

    def _sample(self, number: int, size: int) -> Whole:
        """As many failures as other runs. Every second scout looks first at tasks that never passed."""
        design, rows = self._tools.design, self._tools.visible
        tasks, failed = design.tasks[rows], design.failed[rows]
        mixed = np.isin(tasks, np.intersect1d(tasks[failed], tasks[~failed]))
        turn = np.random.default_rng(number).permutation(design.tasks.max() + 1)[tasks]
        sides = []
        for side in (failed, ~failed):
            ordered = rows[side][np.lexsort((turn[side], mixed[side] == number % 2))]
            firsts = ordered[np.sort(np.unique(design.tasks[ordered], return_index=True)[1])]
            sides.append(np.concatenate([firsts, ordered[~np.isin(ordered, firsts)]])[: size // 2])
        return np.sort(np.concatenate(sides))


def _checked(move: Move) -> Move:
    if move.predicate.strip():
        try:
            predicate = read_predicate(move.predicate)
        except SymreplError as error:
            raise UnusableError(str(error)) from None
        if any(Condition(fact).kind == "extracted" for each in predicate for fact in each.others):
            raise UnusableError("an extracted fact cannot stand in `before` or `without_earlier`")
        if is_circular(predicate):
            raise UnusableError("a predicate must not depend on the outcome, as `reason` and `contrast` do")
        if not move.title.strip():
            raise UnusableError("a predicate needs its `title`")
    return move


def with_analyst(report: Insights, brief: Brief, listener: Listener, matcher: Matcher, design: Design) -> Insights:
    """Answers are kept, so that a question asked again, or taken up after Ctrl-C, pays for none twice."""
    journal = Journal(load_settings().dir / ANALYSES_FOLDER / "answers", (brief.model, brief.paths))
    function = functools.partial(consult, listener=replace(listener, on_answer=journal.add))
    consultation, analysis = on_record(function, own_entry("insights"), (brief, journal.read()))
    findings = list(report.findings)
    for finding in ranked(_judged(consultation.proposals, matcher, design)):
        mine = matcher(finding.predicate)
        # Against a finding with another verdict, both stand: each rests on its own test.
        for at, other in enumerate(findings):
            if (
                other.verdict == finding.verdict
                and overlap(mine.has, matcher(other.predicate).has & mine.known) >= SAME_RUNS
            ):
                findings[at] = replace(other, also=(*other.also, finding.title), hint=other.hint or finding.hint)
                break
        else:
            findings.append(finding)
    nothing = () if consultation.proposals else ("The analyst proposed nothing that could be tested.",)
    return replace(
        report,
        findings=ranked(findings),
        tried=report.tried + len(consultation.proposals),
        notes=(*report.notes, *consultation.notes, *nothing),
        cost=consultation.cost,
        analysis=analysis,
    )


def _judged(proposals: Sequence[Proposal], matcher: Matcher, design: Design) -> Iterator[Finding]:
    reason = "It was counted; whether it goes with failure cannot be told here."
    claims = [
        Ruling(predicate=each.predicate, scout="analyst", reason=reason, late=matcher(each.predicate).is_late)
        for each in proposals
    ]
    rulings = on_held_out(claims, matcher, design, SHARES["analyst"]) if design.can_compare else claims
    for proposal, ruling in zip(proposals, rulings, strict=True):
        # Within a task that never passed nothing can be compared, so there the pattern can only be a lead.
        across = (
            ruling.verdict != "confirmed" and design.can_compare and across_tasks(ruling.predicate, matcher, design)
        )
        finding = describe(replace(across, scout="analyst") if across else ruling, matcher, design)
        if finding.verdict != "refuted":
            finding = replace(finding, hint=proposal.hint or finding.hint, advice=proposal.advice or finding.advice)
        yield replace(finding, title=proposal.title)
