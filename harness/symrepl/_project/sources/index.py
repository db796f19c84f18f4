"""Finding the files and lines that a text came from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from symrepl._project.sources.files import Skipped, SourceFile, read_folder
from symrepl._project.sources.words import placed_words, readable, words_of

SHINGLE = 3
_TRIES = 32
"""Of a phrase's places in one file, how many are tried; the bound keeps a repetitive file linear."""
_FIELD = 12
"""The most words of a file that may be passed over inside one match: a template's field, or a changed value."""
_COMMON = 24
"""A phrase in more files than this is boilerplate, and says nothing of where a text is from."""
_CANDIDATES = 24
_ENOUGH_WORDS = 6
_MOST_OF_IT = 0.6


@dataclass(frozen=True, slots=True)
class Match:
    """Words of the text that stand in the file in the same order, and close together."""

    start: int
    end: int
    words: frozenset[int]
    """Their positions in the text."""


class Aligner:
    """One file's words, indexed so that a text can be lined up with them."""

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Location:
    """Where a text, or a part of it, stands in a file."""

    path: str
    first_line: int
    start: int
    """An offset in the file's `text`, as is `end`."""
    end: int
    text: str
    """What stands there now, on one line and with no escapes."""
    words: int
    """How many words of the located text stand there."""


class Sources:
    """A folder, read once. A lookup takes time by the length of the text, not by the number of files."""

    def __init__(self, folder: Path, exclude: Iterable[Path] = ()) -> None:
        """`exclude` names files that may lie in the folder and are no sources, such as the logs themselves."""
        self.folder = folder
        found = list(read_folder(folder))
        root, others = folder.resolve(), {path.resolve() for path in exclude}
        self._files = [each for each in found if isinstance(each, SourceFile) and root / each.path not in others]
        self.files: Mapping[str, SourceFile] = {file.path: file for file in self._files}
        self.skipped = tuple(each for each in found if isinstance(each, Skipped))

        phrases = [np.unique(_phrases(words_of(file.prose))) for file in self._files]
        hashes = np.concatenate([_phrases([]), *phrases])
        order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[order]
        self._owners = np.repeat(np.arange(len(phrases), dtype=np.int32), [len(each) for each in phrases])[order]
        self._aligner = lru_cache(256)(lambda number: Aligner(self._files[number]))
        self._located = lru_cache(4096)(self._locate)

    def locate(self, text: str) -> tuple[Location, ...]:
        """Where the text, or each part of it, stands; the longest first. Equal copies are all given.

        Case, punctuation, line breaks and escapes do not count, and a template's fields may be filled in.
        A text of fewer than three words is never found.
        """
        return self._located(text)

    def _locate(self, text: str) -> tuple[Location, ...]:
        words = words_of(text)
        enough = min(_ENOUGH_WORDS, _MOST_OF_IT * len(words))
        matches = [
            (self._files[number], match)
            for number in self._candidates(words)
            for match in self._aligner(number).matches(words)
            if len(match.words) >= enough
        ]
        claimed: set[int] = set()
        kept: set[frozenset[int]] = set()
        locations = []
        for file, match in sorted(matches, key=lambda each: (-len(each[1].words), each[0].path)):
            if match.words in kept or len(match.words - claimed) >= max(enough, len(match.words) / 2):
                claimed |= match.words
                kept.add(match.words)
                locations.append(_location(file, match))
        return tuple(locations)

    def _candidates(self, words: list[str]) -> list[int]:
        phrases = np.unique(_phrases(words))
        starts, ends = np.searchsorted(self._hashes, phrases), np.searchsorted(self._hashes, phrases, "right")
        ranges = sorted((end - start, start) for start, end in zip(starts.tolist(), ends.tolist(), strict=True))
        ranges = [each for each in ranges if each[0]]
        votes: Counter[int] = Counter()
        for count, start in [each for each in ranges if each[0] <= _COMMON] or ranges[:1]:
            votes.update(
                dict.fromkeys(self._owners[start : start + min(count, _COMMON)].tolist(), _COMMON // count + 1)
            )
        return [number for number, _ in votes.most_common(_CANDIDATES + len(words) // 50)]


def _phrases(words: list[str]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, zip(*(words[by:] for by in range(SHINGLE)), strict=False)), np.int64)


def _location(file: SourceFile, match: Match) -> Location:
    return Location(
        path=file.path,
        first_line=file.line_at(match.start),
        start=match.start,
        end=match.end,
        text=readable(file.prose[match.start : match.end]),
        words=len(match.words),
    )
