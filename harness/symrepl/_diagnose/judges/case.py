"""What every judge does alike: putting a question about some steps of a log."""

from collections.abc import Sequence

from symrepl._analyst import Analyst, Prompt, UnusableError
from symrepl._analyst.prompts import Templates
from symrepl._analyst.provider import size_of
from symrepl._diagnose.judges.citations import MOST_SUSPECTS, Ranking, checked
from symrepl._diagnose.judges.log import Entry, Log, fitted, longest_fit, pages, within
from symrepl._diagnose.suspect import Suspect

templates = Templates(__package__)
_QUESTION_BYTES = 700
_PAGE_LENGTH = 1000
"""The characters that a step keeps where a log is read in pages."""


class Case:
    """One log before one analyst."""

    def __init__(self, log: Log, analyst: Analyst) -> None:
        self.log = log
        self.analyst = analyst
        self.notes: list[str] = []
        """How much of the log the judge saw."""
        self._instructions = templates.render("instructions")
        task, result = within(log.task, analyst.room // 8), within(log.result, analyst.room // 16)
        self._opening = templates.render("opening", task=task, result=result)
        self.room = analyst.room - size_of(self._instructions, self._opening) - _QUESTION_BYTES
        """The bytes that are left for steps."""

    def prompt(self, steps: Sequence[str], question: str, /, **values: object) -> Prompt:
        asked = templates.render(question, most=MOST_SUSPECTS, **values)
        return Prompt(self._instructions, (self._opening, *steps), (asked,))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def shown(self, entries: Sequence[Entry], share: float = 1) -> tuple[str, ...]:
        steps = fitted(entries, int(share * self.room))
        if any(step != entry.shown() for step, entry in zip(steps, entries, strict=True)):
            self.note("The log is longer than the context window, so the judge saw only the ends of its longest steps.")
        return steps

    def rank(self, entries: Sequence[Entry], page: bool = False) -> tuple[Suspect, ...]:
        """The likeliest of these steps. A page need not hold any."""

        def accept(ranking: Ranking) -> tuple[Suspect, ...]:
            if not ranking.suspects and not page:
                raise UnusableError("it named no step")
            return checked(ranking.suspects, entries)

        partial = len(entries) < len(self.log.entries)
        return self.analyst.ask(self.prompt(self.shown(entries), "rank", page=page, partial=partial), Ranking, accept)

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
