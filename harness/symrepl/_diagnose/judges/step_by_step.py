"""One step at a time, up to the first that is judged wrong."""

import functools

from symrepl._analyst import Shape
from symrepl._analyst.provider import size_of
from symrepl._diagnose.judges.case import Case
from symrepl._diagnose.judges.citations import suspect
from symrepl._diagnose.judges.log import Entry
from symrepl._diagnose.suspect import Suspect


class Verdict(Shape):
    reason: str
    mistake: bool
    quote: str


def step_by_step(case: Case) -> tuple[Suspect, ...]:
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
