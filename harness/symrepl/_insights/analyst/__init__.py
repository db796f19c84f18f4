"""Rounds of a model's scouts and investigators. They see half of the tasks, and code tests their claims on the rest."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._analyst import Analyst, Answer, Listener, Model, NoAnswerError
from symrepl._analyst.journal import Journal
from symrepl._analyst.recording import on_record
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._engine.plan import Cost
from symrepl._insights.analyst.roles import Proposal, Roles
from symrepl._insights.analyst.tools import Tools
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import design_of
from symrepl._insights.matching import Matcher
from symrepl._insights.store import Reading
from symrepl._runner.program.loader import INSIGHTS

MOST_ROUNDS = 3
_SCOUTS = 2
_AT_ONCE = 4
_QUIET = Listener()


@dataclass(frozen=True, kw_only=True)
class Brief:
    paths: tuple[str, ...]
    question: str | None
    known: tuple[str, ...]
    """The titles of what was confirmed with no model."""
    model: Model
    budget: Cost


@dataclass(frozen=True)
class Consultation:
    proposals: tuple[Proposal, ...]
    notes: tuple[str, ...]
    cost: Cost


def consult(brief: Brief, earlier: Mapping[str, Answer], listener: Listener = _QUIET) -> Consultation:
    """Stops when a round brings nothing new, or the budget ends."""
    corpus = Corpus([Path(path) for path in brief.paths], Reading(on_error=lambda error: None))
    proposals: dict[object, Proposal] = {}
    ideas: list[str] = []
    with Analyst(brief.model, brief.budget, earlier, listener) as analyst:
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
    return Consultation(tuple(proposals.values()), _notes(roles.failures), analyst.spent)


def consult_on_record(brief: Brief, listener: Listener) -> tuple[Consultation, Path | None]:
    """Answers are kept, so that a question asked again, or taken up after Ctrl-C, pays for none twice."""
    journal = Journal(load_settings().dir / ANALYSES_FOLDER / "answers", (brief.model, brief.paths))
    function = functools.partial(consult, listener=replace(listener, on_answer=journal.add))
    return on_record(function, INSIGHTS, (brief, journal.read()))


def _notes(failures: Sequence[NoAnswerError]) -> tuple[str, ...]:
    """At most one on the budget, and one on replies that did not hold up."""
    kinds = {each.startswith("The budget"): each for each in sorted(map(str, failures))}
    return tuple(f"Some of the analyst's work was cut short. {each}" for each in kinds.values())
