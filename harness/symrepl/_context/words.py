"""A text's sentences, and the stems by which two texts are matched."""

import re
from collections.abc import Iterator
from functools import lru_cache

from symrepl._base.text import stem
from symrepl._project.sources.words import readable, unescaped, words_of

_FUNCTION_WORDS = """
a about after again all also always am an and any are as at be been before but by can cannot could d did do does don
each for from get give had has have he her here him his how i if in into is isn it its just ll long m many may me more
much must my need never no not now of off on one only or our out over per please re s say she should so some t than
that the their them then there these they this to too up us use ve was we were what when where which who why will with
within would yes you your
"""
_STOP = frozenset(_FUNCTION_WORDS.split())
"""Left out of a search, as by any search engine. No rule reads a meaning from them."""
_BREAK = re.compile(
    r"""(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)(?<!\s\d\.)(?<!^\d\.)["')*]*\s+(?![a-z])"""
    r"""|\n\s*\n|\x1e|\n(?=[ \t]*(?:[-*+] |\d+[.)] |[#|<\]}{]|"?[\w-]+"?:\s))"""
    r"""|(?<=["\]}\d]),\s*(?="[\w -]+":|\{)""",
    re.MULTILINE,
)
_HEADING = re.compile(r"^[ \t]*#+ .*$", re.MULTILINE)
_LONGEST = 1000
"""A sentence is cut after this many characters, which keeps the work on it bounded."""


@lru_cache(4096)
def terms_of(text: str) -> frozenset[str]:
    """The stems of its words, but for numbers and function words."""
    return frozenset(stem(word) for word in words_of(text) if word not in _STOP and not word[0].isdigit())


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """A heading, a list's item, a table's row and a record's field are each a sentence; a wrapped line is not."""
    breaks = [found.span() for found in _BREAK.finditer(text)]
    breaks += [(found.end(), found.end()) for found in _HEADING.finditer(text) if len(found[0]) < 100]
    start = 0
    for end, following in [*sorted(breaks), (len(text), len(text))]:
        for at in range(start, end, _LONGEST):
            piece = text[at : min(at + _LONGEST, end)]
            if any(map(str.isalnum, piece)):
                yield at + len(piece) - len(piece.lstrip()), at + len(piece.rstrip())
        start = max(start, following)


@lru_cache(1024)
def sentences_of(text: str) -> tuple[str, ...]:
    return tuple(readable(text[start:end]) for start, end in sentence_spans(unescaped(text)))


def quotes(text: str, quote: str) -> bool:
    """Whether the quote's words stand together in the text."""
    words = " ".join(words_of(quote))
    return bool(words) and f" {words} " in f" {' '.join(words_of(text))} "


def likeness(a: str, b: str) -> float:
    """Of two sentences, one of which may be cut short or stand among a record's other fields. From 0 to 1."""
    ours, theirs = set(words_of(a)), set(words_of(b))
    common = len(ours & theirs)
    return common and (common / len(ours | theirs) + common / max(min(len(ours), len(theirs)), 3)) / 2
