"""A judge that reads and searches the log, and is sent back to what it has not read or explained."""

import itertools
import re
from collections.abc import Iterator, Sequence

from symrepl._analyst import Prompt, Shape, UnusableError
from symrepl._analyst.prompts import fenced
from symrepl._analyst.provider import size_of
from symrepl._base.text import abridge
from symrepl._diagnose.judges.case import Case, Citation, checked, templates
from symrepl._diagnose.judges.log import Entry, fitted, longest_fit
from symrepl._diagnose.suspect import Suspect

TURNS = 4
LOOKS = 5
"""How often in one turn the judge may read or search before it has to answer."""
_MOST_SEARCHES = 3
_MOST_NAMED = 8
_OUTLINE_LENGTH = 60
_MOST_HITS = 8
_AROUND = 80


class Stretch(Shape):
    first: int
    last: int


class Move(Shape):
    read: list[Stretch]
    search: list[str]
    suspects: list[Citation]


def continual(case: Case) -> tuple[Suspect, ...]:
    search = _Search(case)
    for _ in range(TURNS):
        search.take_turn()
        if not search.nudge():
            break
    case.note(f"The judge read {len(search.reader.read)} of {len(case.log.entries)} steps in full.")
    return search.suspects


class _Search:
    """One conversation. The outline takes a quarter of the room, and each look at most a third."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._entries = case.log.entries
        self.reader = _Reader(self._entries)
        self.suspects: tuple[Suspect, ...] = ()
        self._start = case.prompt(self.reader.outline(case.room // 4), "explore", last=len(self._entries) - 1)
        self._prompt: Prompt = self._start
        self._said = ""
        self._raised: set[int] = set()

    def take_turn(self) -> None:
        for looks_left in range(LOOKS, -1, -1):
            move, suspects = self._ask(may_look=looks_left > 0)
            self.suspects = suspects or self.suspects
            if not looks_left or not (move.read or move.search):
                return
            self._go_on(templates.render("found", found=self._look(move), must_answer=looks_left == 1))

    def nudge(self) -> bool:
        """Name what is unread or unexplained. False where nothing is."""
        unread, named = self.reader.unread, {suspect.step for suspect in self.suspects} | self._raised
        unexplained = [(step, abridge(sign, 160)) for step, sign in self._case.log.symptoms if step not in named][:3]
        if not unread and not unexplained:
            return False
        self._raised.update(step for step, _ in unexplained)
        self._go_on(
            templates.render("nudge", unread=unread[:_MOST_NAMED], more=unread[_MOST_NAMED:], unexplained=unexplained)
        )
        return True

    def _ask(self, may_look: bool) -> tuple[Move, tuple[Suspect, ...]]:
        def accept(move: Move) -> tuple[Move, tuple[Suspect, ...]]:
            if any(not 0 <= stretch.first <= stretch.last < len(self._entries) for stretch in move.read):
                raise UnusableError(f"it asked for steps that do not exist: they are 0 to {len(self._entries) - 1}")
            if not move.suspects and not (may_look and (move.read or move.search)):
                raise UnusableError("it named no step")
            return move, checked(move.suspects, self._entries)

        move, suspects = self._case.analyst.ask(self._prompt, Move, accept)
        self._said = move.model_dump_json()
        return move, suspects

    def _look(self, move: Move) -> Sequence[str]:
        room, searches = self._case.room // 3, [text[:200] for text in move.search[:_MOST_SEARCHES] if text.strip()]
        found = [self.reader.search(text, room // (2 * len(searches))) for text in searches]
        wanted = dict.fromkeys(step for stretch in move.read for step in range(stretch.first, stretch.last + 1))
        return [*found, *self.reader.steps(list(wanted), room - size_of(*found))]

    def _go_on(self, question: str) -> None:
        """Where the window is full, the conversation starts again from the outline and the suspects so far."""
        self._prompt = self._prompt.then(self._said, question)
        if self._prompt.size > self._case.analyst.room:
            share = self._case.room // 30
            kept = [Citation(reason=abridge(s.reason, share), step=s.step, quote=s.quote[:40]) for s in self.suspects]
            self._prompt = self._start.then(Move(read=[], search=[], suspects=kept).model_dump_json(), question)


class _Reader:
    """The judge's tools, which keep track of what it has read."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self.read: set[int] = set()
        """The steps that were shown whole, or alone with as much as fits."""

    @property
    def unread(self) -> list[tuple[int, int]]:
        """The first and last step of each stretch."""
        stretches = itertools.groupby(range(len(self._entries)), self.read.__contains__)
        return [(steps[0], steps[-1]) for steps in (list(steps) for read, steps in stretches if not read)]

    def outline(self, room: int) -> tuple[str, ...]:
        """Every step, shortened alike; where there are too many for that, every nth."""
        stride = 1
        while longest_fit(sample := self._entries[::stride], room, _OUTLINE_LENGTH) is None and len(sample) > 1:
            stride *= 2
        steps = fitted(sample, room)
        self.read.update(entry.index for entry, step in zip(sample, steps, strict=True) if step == entry.shown())
        return steps

    def steps(self, wanted: Sequence[int], room: int) -> Iterator[str]:
        """As many of them as fit, in full."""
        for at, index in enumerate(wanted):
            entry = self._entries[index]
            (step,) = (entry.shown(),) if at else fitted([entry], room)
            room -= size_of(step) + 1
            if at and room < 0:
                return
            self.read.add(index)
            yield step

    def search(self, text: str, room: int) -> str:
        pattern = re.compile(re.escape(text), re.IGNORECASE)
        hits = [(entry, hit) for entry in self._entries if (hit := pattern.search(f"{entry.text}\n{entry.given}"))]
        lines = [
            f"step {entry.index}: {hit.string[max(hit.start() - _AROUND, 0) : hit.end() + _AROUND]}"
            for entry, hit in hits[:_MOST_HITS]
        ]
        found = "\n".join(lines).encode()[: max(room - 200, 0)].decode(errors="ignore")
        return fenced("note", found, search=text[:30], steps_found=len(hits))
