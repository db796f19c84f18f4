"""Lining a text up with one file, word by word."""

from collections import defaultdict
from dataclasses import dataclass

from symrepl._project.sources.files import SourceFile
from symrepl._project.sources.words import placed_words

SHINGLE = 3
_TRIES = 32
"""Of a phrase's places in one file, how many are tried; the bound keeps a repetitive file linear."""
_FIELD = 12
"""The most words of a file that may be passed over inside one match: a template's field, or a changed value."""


@dataclass(frozen=True, slots=True)
class Match:
    """Words of the text that stand in the file in the same order, and close together."""

    start: int
    end: int
    words: frozenset[int]
    """Their positions in the text."""


class Aligner:
    def __init__(self, file: SourceFile) -> None:
        self._placed = placed_words(file.prose)
        self._words = [word for word, _, _ in self._placed]
        self._places: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for at in range(len(self._words) - SHINGLE + 1):
            self._places[tuple(self._words[at : at + SHINGLE])].append(at)

    def matches(self, text: list[str]) -> list[Match]:
        chains: list[tuple[int, int, set[int]]] = []
        at = 0
        while at < len(text):
            first, last, words = chains[-1] if chains else (0, 0, set())
            place, length = self._longest_run(text, at, last)
            if length and chains and 0 <= place - last <= _FIELD:
                words.update(range(at, at + length))
                chains[-1] = (first, place + length, words)
            elif length:
                chains.append((place, place + length, set(range(at, at + length))))
            at += length or 1
        return [Match(self._placed[first][1], self._placed[last - 1][2], frozenset(w)) for first, last, w in chains]

    def _longest_run(self, text: list[str], at: int, after: int) -> tuple[int, int]:
        """Of equal runs, the one that goes on from the last."""
        places = self._places.get(tuple(text[at : at + SHINGLE]), [])
        if len(places) > _TRIES:
            places = [*places[:_TRIES], *self._near(text, at, after)]
        runs = [(self._run(text, at, place), 0 <= place - after <= _FIELD, -place) for place in places]
        length, _, place = max(runs, default=(0, False, 0))
        return -place, length

    def _near(self, text: list[str], at: int, after: int) -> list[int]:
        """Places of a common phrase that follow the last match, or lead up to the rarest phrase ahead."""
        ahead = [(self._places.get(tuple(text[at + by : at + by + SHINGLE]), []), by) for by in range(_TRIES)]
        rarest, by = min((each for each in ahead if each[0]), key=lambda each: len(each[0]))
        near = [*range(after, after + _FIELD), *(place - by for place in rarest[:_TRIES] if place >= by)]
        return [place for place in near if self._words[place : place + SHINGLE] == text[at : at + SHINGLE]]

    def _run(self, text: list[str], at: int, place: int) -> int:
        length, most = SHINGLE, min(len(text) - at, len(self._words) - place)
        while length < most and text[at + length] == self._words[place + length]:
            length += 1
        return length
