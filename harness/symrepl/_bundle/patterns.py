"""Finding what users' own redaction patterns match.

A response is stored as the JSON text that crossed the wire. A pattern is written for what that text says, so it is
applied to each string inside, unescaped: a match in a number, or half of an escape, would leave JSON that no SDK reads.
"""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_plus

PLACEHOLDER = re.compile(r"__redacted_([A-Za-z0-9]+(?:_[A-Za-z0-9]+)*)__")
Patterns = Mapping[str, re.Pattern[str]]
Match = tuple[int, int, str, str]
"""Where it begins and ends, the pattern's name, and what it says, unescaped."""

_JSON_LINE = r'(?m)^(?:data: ?)?([{\["].*[}\]"])\r?$'
_STRING = r'"([^"\\]*(?:\\.[^"\\]*)*)"'
_LETTER = r"(?is)\\ud[89ab]..\\ud[c-f]..|(?-i:\\u)....|\\.|."
_QUOTED_LETTER = r"(?is)%[c-f][\da-f](?:%[89ab][\da-f]){1,3}|%[\da-f]{2}|."
_INLINE_FILE = r"data:[\w/+.-]+;base64,[\w+/=]*|[A-Za-z0-9+/]{1000,}=*"


class LazyPattern:
    """A regular expression that is compiled when it is first used. Most runs need few, and each takes a millisecond."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(re.compile(self._pattern), name))
        return method


def matches(text: str, patterns: Patterns) -> Iterator[Match]:
    """In order, and apart from one another. None lies in a placeholder, so redacting twice changes nothing."""
    if re.fullmatch(_INLINE_FILE, text):
        return
    position = 0
    for start, end in json_spans(text):
        yield from _in_prose(text, position, start, patterns)
        for string in re.compile(_STRING).finditer(text, start, end):
            yield from _moved(in_escaped(string[1], patterns), string.start(1))
        position = end
    yield from _in_prose(text, position, len(text), patterns)


def in_escaped(text: str, patterns: Patterns) -> list[Match]:
    """For what stands between the quotes of a JSON string."""
    if "\\" not in text or not _is_json(f'"{text}"'):
        return list(matches(text, patterns))
    found = list(matches(json.loads(f'"{text}"'), patterns))
    places = [0, *itertools.accumulate(map(len, re.findall(_LETTER, text)))] if found else []
    return [(places[start], places[end], name, said) for start, end, name, said in found]


def json_spans(text: str) -> list[tuple[int, int]]:
    """Where a text is JSON: all of it, or its lines and events that are."""
    if _is_json(text):
        return [(0, len(text))]
    return [line.span(1) for line in re.finditer(_JSON_LINE, text) if _is_json(line[1])]


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[", '"')) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def _in_prose(text: str, start: int, end: int, patterns: Patterns) -> Iterator[Match]:
    for hidden in PLACEHOLDER.finditer(text, start, end):
        yield from _moved(_in_piece(text[start : hidden.start()], patterns), start)
        start = hidden.end()
    yield from _moved(_in_piece(text[start:end], patterns), start)


def _in_piece(text: str, patterns: Patterns) -> list[Match]:
    """Matches that overlap become one, or the rest of the later one would be stored."""
    # Prose may quote JSON or a `repr`, where the `n` of `\n` is no part of the word after it.
    plain = re.sub(r"\\[nrt]", "\n\n", text)
    merged: list[tuple[int, int, str]] = []
    for start, end, name in sorted(_spans(plain, patterns) | _spans_when_unquoted(text, patterns)):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        elif start < end:
            merged.append((start, end, name))
    return [(start, end, name, text[start:end]) for start, end, name in merged]


def _spans(text: str, patterns: Patterns) -> set[tuple[int, int, str]]:
    return {(*found.span(), name) for name, pattern in patterns.items() for found in pattern.finditer(text)}


def _spans_when_unquoted(text: str, patterns: Patterns) -> set[tuple[int, int, str]]:
    """An address or a form spells `@` as `%40`, and a space as `+`."""
    is_quoted = "%" in text or ("+" in text and "=" in text and " " not in text)
    if not is_quoted or not _spans(unquote_plus(text), patterns):
        return set()
    letters = re.findall(_QUOTED_LETTER, text)
    places = [0, *itertools.accumulate(map(len, letters))]
    said = "".join(unquote_plus(letter)[0] for letter in letters)
    return {(places[start], places[end], name) for start, end, name in _spans(said, patterns)}


def _moved(found: list[Match], by: int) -> list[Match]:
    return [(start + by, end + by, name, said) for start, end, name, said in found]
