"""What a judge claims of a step, and the check that the step bears it out."""

import re
from collections.abc import Sequence

from symrepl._analyst import Shape, UnusableError
from symrepl._diagnose.judges.log import Entry
from symrepl._diagnose.suspect import Suspect

MOST_SUSPECTS = 3
_SHORTEST_QUOTE = 4
_LONGEST_QUOTE = 300
_LONGEST_REASON = 600


class Citation(Shape):
    reason: str
    step: int
    quote: str


class Ranking(Shape):
    suspects: list[Citation]


def checked(citations: Sequence[Citation], entries: Sequence[Entry]) -> tuple[Suspect, ...]:
    """The suspects, in the judge's order. One citation that fails makes the whole reply unusable."""
    by_index, suspects = {entry.index: entry for entry in entries}, dict[int, Suspect]()
    for citation in citations:
        entry = by_index.get(citation.step)
        if entry is None:
            raise UnusableError(f"it named step {str(citation.step)[:12]}, which is not among the steps in question")
        found = suspect(entry, citation.reason, citation.quote, rank=len(suspects))
        suspects.setdefault(entry.index, found)
    return tuple(suspects.values())[:MOST_SUSPECTS]


def suspect(entry: Entry, reason: str, quote: str, rank: int = 0) -> Suspect:
    if not reason.strip():
        raise UnusableError(f"it gave no reason for step {entry.index}")
    score = round(1 / (rank + 1), 3)
    return Suspect(entry.index, entry.agent or None, score, reason.strip()[:_LONGEST_REASON], _found(quote, entry))


def _found(quote: str, entry: Entry) -> str:
    """The step's own words. Only spacing and the prompt's escaping may differ."""
    words = quote.split()
    if len(" ".join(words)) < min(_SHORTEST_QUOTE, len(" ".join((entry.text.strip() or entry.given).split()))):
        raise UnusableError(f"it quoted too little of step {entry.index}")
    pattern = r"\s+".join(re.escape(word).replace(r"\&lt;", "(?:<|&lt;)") for word in words)
    if match := re.search(pattern, entry.text) or re.search(pattern, entry.given):
        return match[0][:_LONGEST_QUOTE]
    raise UnusableError(f"its quote does not stand in step {entry.index} letter for letter")
