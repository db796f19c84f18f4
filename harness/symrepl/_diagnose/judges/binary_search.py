"""Which half holds the mistake, until one step is left."""

from typing import Literal

from symrepl._analyst import Shape
from symrepl._diagnose.judges.case import Case
from symrepl._diagnose.judges.citations import suspect
from symrepl._diagnose.suspect import Suspect


class Half(Shape):
    reason: str
    half: Literal["first", "second"]


class Evidence(Shape):
    reason: str
    quote: str


def binary_search(case: Case) -> tuple[Suspect, ...]:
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
