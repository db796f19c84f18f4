"""What every judge does alike: putting a question about a log, and checking that a step bears out the reply."""

import re
from collections.abc import Sequence

from symrepl._analyst import Analyst, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import Templates
from symrepl._analyst.provider import size_of
from symrepl._base.text import abridge
from symrepl._diagnose.judges.log import Entry, Log, fitted, longest_fit, pages
from symrepl._diagnose.suspect import Suspect

templates = Templates(__package__)
MOST_SUSPECTS = 3
_QUESTION_BYTES = 700
_PAGE_LENGTH = 1000
"""The bytes that a step keeps where a log is read in pages."""
_SHORTEST_QUOTE = 4
_LONGEST_QUOTE = 300
_LONGEST_REASON = 600


class Citation(Shape):
    reason: str
    step: int
    quote: str


class Ranking(Shape):
    suspects: list[Citation]


class Case:
    """One log before one analyst."""

    def __init__(self, log: Log, analyst: Analyst) -> None:
        self.log = log
        self.analyst = analyst
        self.notes: list[str] = []
        """How much of the log the judge saw."""
        self._instructions = templates.render("instructions")
        share = analyst.room // 16
        self._opening = templates.render(
            "opening",
            task=abridge(log.task, 2 * share),
            result=abridge(log.result, min(share, 1000)),
            reason=abridge(log.reason, share),
            tools=abridge(log.tools, 2 * share),
            facts=[(step, abridge(fact, share // 4)) for step, fact in log.facts],
        )
        self.room = analyst.room - size_of(self._instructions, self._opening) - _QUESTION_BYTES
        """The bytes that are left for steps."""

    def prompt(self, steps: Sequence[str], question: str, /, **values: object) -> Prompt:
        asked = templates.render(question, **{"most": MOST_SUSPECTS} | values)
        return Prompt(self._instructions, (self._opening, *steps), (asked,))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def shown(self, entries: Sequence[Entry], share: float = 1) -> tuple[str, ...]:
        steps = fitted(entries, int(share * self.room))
        if any(step != entry.shown() for step, entry in zip(steps, entries, strict=True)):
            self.note("The log is longer than the context window, so the judge saw only the ends of its longest steps.")
        return steps

    def rank(
        self, entries: Sequence[Entry], page: bool = False, question: str = "rank", most: int = MOST_SUSPECTS
    ) -> tuple[Suspect, ...]:
        """The likeliest of these steps. A page need not hold any."""
        if not entries:
            return ()
        partial = len(entries) < len(self.log.entries)
        prompt = self.prompt(self.shown(entries), question, page=page, partial=partial, most=most)
        return self.ranking(prompt, entries, most, may_be_empty=page)

    def ranking(
        self, prompt: Prompt, entries: Sequence[Entry], most: int = MOST_SUSPECTS, may_be_empty: bool = False
    ) -> tuple[Suspect, ...]:
        def accept(ranking: Ranking) -> tuple[Suspect, ...]:
            if not ranking.suspects and not may_be_empty:
                raise UnusableError("it named no step")
            return checked(ranking.suspects, entries, most)

        return self.analyst.ask(prompt, Ranking, accept)

    def shortlist(self) -> Sequence[Entry]:
        """Every step, if all fit in one prompt; else those that the judge picks from each page, until they do."""
        entries: Sequence[Entry] = self.log.entries
        while len(entries) > 1 and longest_fit(entries, self.room) is None:
            self.note("The log was read in pages, and the judge chose among the steps that it picked from each.")
            picked = []
            for page in pages(entries, self.room, min(_PAGE_LENGTH, self.room // 20)):
                # Keeping at most half of a page makes each round shorter than the last.
                picked += [suspect.step for suspect in self.rank(page, page=True)][: (len(page) + 1) // 2]
            if len(picked) == len(entries):
                break
            entries = [self.log.entries[step] for step in sorted(picked)]
        return entries


def checked(citations: Sequence[Citation], entries: Sequence[Entry], most: int = MOST_SUSPECTS) -> tuple[Suspect, ...]:
    """The suspects, in the judge's order. If the first fails the reply is unusable; a later one is left out."""
    by_index, suspects = {entry.index: entry for entry in entries}, dict[int, Suspect]()
    for citation in citations:
        try:
            if (entry := by_index.get(citation.step)) is None:
                raise UnusableError(
                    f"it named step {str(citation.step)[:12]}, which is not among the steps in question"
                )
            suspects.setdefault(entry.index, suspect(entry, citation.reason, citation.quote, rank=len(suspects)))
        except UnusableError:
            if not suspects:
                raise
    return tuple(suspects.values())[:most]


def suspect(entry: Entry, reason: str, quote: str, rank: int = 0) -> Suspect:
    if not reason.strip():
        raise UnusableError(f"it gave no reason for step {entry.index}")
    score, reason = round(1 / (rank + 1), 3), reason.strip()[:_LONGEST_REASON]
    return Suspect(entry.index, entry.agent or None, score, reason, _found(quote, entry), evidence="judge")


def _found(quote: str, entry: Entry) -> str:
    """The step's own words. Only spacing, Markdown's marks and the prompt's escaping may differ."""
    words = re.findall(r"[^\s*`]+", quote)
    if len(" ".join(words)) < min(_SHORTEST_QUOTE, len("".join((entry.text.strip() or entry.given).split()))):
        raise UnusableError(f"it quoted too little of step {entry.index}")
    pattern = r"[\s*`]*".join(re.escape(word).replace(r"\&lt;", "(?:<|&lt;)") for word in words)
    if match := re.search(pattern, entry.text) or re.search(pattern, entry.given):
        return match[0][:_LONGEST_QUOTE]
    raise UnusableError(f"its quote does not stand in step {entry.index} letter for letter")
