"""The continual judge's tools, which keep track of what it has read."""

import itertools
import re
from collections.abc import Iterator, Sequence

from symrepl._analyst.prompts import fenced
from symrepl._analyst.provider import size_of
from symrepl._diagnose.judges.log import Entry, fitted, longest_fit

_OUTLINE_LENGTH = 60
_MOST_HITS = 8
_AROUND = 80


class Reader:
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
