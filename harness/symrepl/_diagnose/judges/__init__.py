"""Naming the steps at fault by asking a model. Code checks each step and quote that it cites."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from symrepl._analyst import Analyst, Answer, Listener, Model, Shape
from symrepl._analyst.provider import size_of
from symrepl._base.text import abridge
from symrepl._diagnose.judges.case import Case, suspect
from symrepl._diagnose.judges.continual import continual
from symrepl._diagnose.judges.log import Entry, Log, fitted
from symrepl._diagnose.suspect import Suspect
from symrepl._engine.plan import Cost

_CANDIDATES = 5
_CONTEXT_BYTES = 500
"""What is left of a step that is neither a candidate nor next to one."""


class Half(Shape):
    reason: str
    half: Literal["first", "second"]


class Evidence(Shape):
    reason: str
    quote: str


class Verdict(Shape):
    reason: str
    mistake: bool
    quote: str


def all_at_once(case: Case) -> tuple[Suspect, ...]:
    """The whole log, and one question."""
    return case.rank(case.shortlist())


def weigh(case: Case) -> tuple[Suspect, ...]:
    """Find candidates in the whole log, then weigh them against each other with the rest of it shortened."""
    entries = case.shortlist()
    found = case.rank(entries, question="candidates", most=_CANDIDATES)
    if len(found) < 2:
        return found
    near = {each.step + offset for each in found for offset in (-1, 0, 1)}
    # In step order, so that the second reading does not lean on the first one's ranking.
    claims = [(each.step, abridge(each.reason, case.room // 40)) for each in sorted(found, key=lambda each: each.step)]
    room = case.room - size_of(*(claim for _, claim in claims)) - 40 * len(claims)
    shown = fitted([entry if entry.index in near else entry.cut(_CONTEXT_BYTES) for entry in entries], room)
    return case.ranking(case.prompt(shown, "weigh", claims=claims), entries)


def binary_search(case: Case) -> tuple[Suspect, ...]:
    """Which half holds the mistake, until one step is left."""
    entries = case.shortlist()
    # Every question shows the same steps, so all but the first read them from the cache.
    steps, left = case.shown(entries), [entry for entry in entries if entry.acts]
    if not left:
        return ()
    while len(left) > 1:
        middle = (len(left) + 1) // 2
        halves = {"first": left[:middle], "second": left[middle:]}
        left = halves[case.analyst.ask(case.prompt(steps, "half", **halves), Half, lambda reply: reply.half)]
    prompt = case.prompt(steps, "evidence", step=left[0].index)
    return (case.analyst.ask(prompt, Evidence, lambda reply: suspect(left[0], reply.reason, reply.quote)),)


def step_by_step(case: Case) -> tuple[Suspect, ...]:
    """One step at a time, up to the first that is judged wrong."""
    seen: list[str] = []
    for entry in case.log.entries:
        seen += case.shown([entry], share=0.5)
        if size_of(*seen) + len(seen) > case.room:
            case.note("The log is longer than the context window, so later steps were judged without the earliest.")
            # Half goes at once: each time the start of the prompt moves, its cache is lost.
            while len(seen) > 1 and size_of(*seen) > case.room // 2:
                del seen[0]
        if entry.acts:
            prompt = case.prompt(seen, "step", step=entry.index)
            if found := case.analyst.ask(prompt, Verdict, functools.partial(_accept, entry)):
                return found
    return ()


def _accept(entry: Entry, verdict: Verdict) -> tuple[Suspect, ...]:
    return (suspect(entry, verdict.reason, verdict.quote),) if verdict.mistake else ()


JUDGES: Mapping[str, Callable[[Case], tuple[Suspect, ...]]] = {
    "weigh": weigh,
    "all-at-once": all_at_once,
    "step-by-step": step_by_step,
    "binary-search": binary_search,
    "continual": continual,
}


@dataclass(frozen=True)
class Judgement:
    """What a judge found, and what that cost."""

    suspects: tuple[Suspect, ...]
    notes: tuple[str, ...]
    spent: Cost
    reused: Cost


def judge(
    method: str,
    log: Log,
    model: Model,
    budget: Cost,
    earlier: Mapping[str, Answer],
    listener: Listener | None = None,
) -> Judgement:
    """The entry of an analysis bundle. It reads no file: its arguments are all that a replay needs."""
    with Analyst(model, budget, earlier, listener or Listener()) as analyst:
        case = Case(log, analyst)
        suspects = JUDGES[method](case) if log.entries else ()
    return Judgement(suspects, tuple(case.notes), analyst.spent, analyst.reused)
