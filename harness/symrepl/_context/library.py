"""The sources as sentences, to search by subject and to cite."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from symrepl._context.words import likeness, sentence_spans, terms_of
from symrepl._project.sources import Location, SourceFile, Sources
from symrepl._project.sources.words import readable, unescaped, words_of

_MOST_FILES = 200
"""Of the files that have a word, how many a search counts; the bound keeps a large folder linear."""
_FILES_READ = 8
_SKILL = re.compile(r"skill|playbook|run.?book|\bsops?\b|(?:procedure|workflow|macro|how-?to)s?/", re.IGNORECASE)
_CHANGELOG = re.compile(r"(?:^|/)(?:change.?log|changes|release.?notes)\b", re.IGNORECASE)
"""Both are customary names of files and folders."""
_JOINS_STRINGS = re.compile(r"""["']+[\s+\\]*[rfRF]{0,2}["']+""")
_YEAR_MONTH = re.compile(r"(?<!\d)(20\d\d)(?:-(\d\d))?(?!\d)")


@dataclass(frozen=True)
class Passage:
    """A sentence of a source file."""

    path: str
    start: int
    end: int
    line: int = field(compare=False)
    text: str = field(compare=False)
    setting: str = field(compare=False, repr=False)
    """Its file's name and title, its heading, and the sentence before it."""

    @cached_property
    def terms(self) -> frozenset[str]:
        return terms_of(self.text)

    @cached_property
    def subject(self) -> frozenset[str]:
        return self.terms | terms_of(self.setting)


class Library:
    """The source files, indexed by their words."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.passages = lru_cache(2048)(lambda path: _passages(sources.files[path]))
        self.terms = lru_cache(2048)(lambda path: terms_of(f"{path} {sources.files[path].prose}"))
        self.search = lru_cache(4096)(self._search)
        self.declaration = lru_cache(256)(self._declaration)

    @cached_property
    def _files_with(self) -> dict[str, list[str]]:
        files = defaultdict[str, list[str]](list)
        for path in self.sources.files:
            for term in self.terms(path):
                files[term].append(path)
        return dict(files)

    def weight(self, terms: Iterable[str]) -> float:
        """A word counts for more the fewer files have it."""
        files = len(self.sources.files) + 1
        return sum(math.log(1 + files / max(len(self._files_with.get(term, ())), 1)) for term in sorted(terms))

    def covers(self, subject: frozenset[str], terms: frozenset[str]) -> float:
        return self.weight(subject & terms) / self.weight(subject) if subject else 0.0

    def _search(self, terms: frozenset[str]) -> tuple[Passage, ...]:
        """The sentences of the files that have most of these words, the best first."""
        votes = defaultdict[str, float](float)
        for term in sorted(terms, key=lambda term: (len(self._files_with.get(term, ())), term)):
            paths, weight = self._files_with.get(term, []), self.weight([term])
            if len(paths) > _MOST_FILES and votes:
                paths = [
                    path for path in heapq.nlargest(_FILES_READ, votes, votes.__getitem__) if term in self.terms(path)
                ]
            for path in paths[:_MOST_FILES]:
                votes[path] += weight
        best = heapq.nlargest(_FILES_READ, votes, votes.__getitem__)
        found = [passage for path in best for passage in self.passages(path) if passage.subject & terms]
        return tuple(heapq.nlargest(60, found, lambda p: self.weight(p.terms & terms) + self.weight(p.subject & terms)))

    def at(self, locations: Iterable[Location], margin: int = 0) -> list[Passage]:
        return [
            passage
            for location in locations
            for passage in self.passages(location.path)
            if passage.end > location.start - margin and passage.start < location.end + margin
        ]

    def origin(self, sentence: str, shown: str) -> Passage | None:
        """A sentence of a text that the agent was shown, as it stands now. It may have been reworded."""
        near = self.at(self.sources.locate(shown), margin=300) + self.at(self.sources.locate(sentence))
        # A short record has no phrase to be located by.
        return closest(sentence, near) or closest(sentence, self.search(terms_of(sentence)), 0.7)

    def _declaration(self, name: str) -> tuple[Passage, ...]:
        """The sentences after the place where a tool of this name is declared."""
        word = re.escape(name)
        declared = re.compile(rf"""(?:def |name["']?\s*[:=]\s*["']?|^#+ `?){word}\b|^[\s"`*-]*{word}[`*"]*[:(]""", re.M)
        holders = (self.sources.files[path] for path in self._declaring)
        file, found = next(((file, found) for file in holders if (found := declared.search(file.text))), (None, None))
        if file is None or found is None:
            return ()
        following = re.compile(r"""\bdef |\bname["']?\s*[:=]\s*["']?\w|^#+ """, re.M).search(file.text, found.end())
        end = following.start() if following else len(file.text)
        return tuple(each for each in self.passages(file.path) if found.end() < each.end and each.start < end)[:20]

    @cached_property
    def _declaring(self) -> list[str]:
        files = self.sources.files.values()
        named = [file.path for file in files if re.search("tool|function", file.path, re.IGNORECASE)]
        return [*named, *(file.path for file in files if file.syntax != "text")][:_MOST_FILES]

    def prompt_in(self, system: str) -> Location | None:
        """Of the files that a system message was made of, the one that it opens with."""
        opening = set(words_of(system[:300])[:12])
        return max(
            self.sources.locate(system),
            key=lambda each: (not is_skill(each.path), len(opening.intersection(words_of(each.text[:300])[:12]))),
            default=None,
        )

    def is_newer(self, passage: Passage, than: Passage) -> bool:
        """By the latest date in each file; where that does not tell, a changelog is the newer."""
        mine, theirs = (
            max(_YEAR_MONTH.findall(f"{each.path} {self.sources.files[each.path].prose}"), default=())
            for each in (passage, than)
        )
        if mine != theirs and mine and theirs:
            return bool(mine > theirs)
        return bool(_CHANGELOG.search(passage.path)) and not _CHANGELOG.search(than.path)


def is_skill(name: str) -> bool:
    """By the name of a file, or of the tool that loads it."""
    return bool(_SKILL.search(name))


def closest(sentence: str, passages: Sequence[Passage], least: float = 0.5) -> Passage | None:
    best = max(passages, key=lambda passage: likeness(sentence, passage.text), default=None)
    return best if best and likeness(sentence, best.text) >= least else None


def _passages(file: SourceFile) -> tuple[Passage, ...]:
    prose, passages = file.prose, list[Passage]()
    title, heading, line, at = "", "", 1, 0
    for start, end in sentence_spans(_with_breaks(file, unescaped(prose))):
        text, line, at = readable(prose[start:end]).lstrip("\ufeff"), line + file.text.count("\n", at, start), start
        if re.match(r"""#|[\W]*(?:title|question|q|topic|name)"?:""", text):
            title, heading = title or text, text
        before = passages[-1].text if passages and not text.startswith(("#", "|", "- ", "* ")) else ""
        passages.append(Passage(file.path, start, end, line, text, f"{file.path} {title} {heading} {before}"))
    return tuple(passages)


def _with_breaks(file: SourceFile, view: str) -> str:
    """Python strings that stand side by side are one text; others are apart."""
    if file.syntax != "python":
        return view
    pieces, at = [], 0
    for start, end in file.strings():
        mark = " " if _JOINS_STRINGS.fullmatch(file.text, at, start) else "\x1e"
        pieces += [mark.ljust(start - at), view[start:end]]
        at = end
    return "".join(pieces)
