"""Comparing a result with a task's expected answer."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from symrepl._base.terms import Json, as_text

# These scripts put no space between words, so each sign counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W_{_UNSPACED}]"
_GROUPING = "[,\u2009\u202f]"
_CURRENCY = "[$¢£¤¥\u20a0-\u20cf]"
# Digits after a leading zero are a code, and digits around a second point, a slash or a colon are one word.
_TOKEN = re.compile(
    rf"""(?P<minus>(?<!{_LETTER})(?<!-)-(?={_CURRENCY}?\.?\d))
    |(?P<number>(?>(?:(?:[1-9]\d{{0,2}}(?:{_GROUPING}\d{{3}})+(?!\d)|(?!0\d)\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
        (?:e[+-]?\d{{1,3}}(?!\w))?))(?![.,/:-]\d)(?P<unit>{_LETTER}*)
    |\d+(?:[.,/:-]\d+)+{_LETTER}*
    |{_LETTER}+(?:'t\b|(?:\+\+|[+\#-])(?![\w-]))?
    |.""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = str.maketrans("\u2212\u2013\u2019", "--'")
_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)
_MINUS = "minus sign"
_Token = str | tuple[Decimal, str]


def equals(result: Json, expected: Json) -> bool:
    """Whether the whole result is the answer, but for case, outer space, a closing stop and a number's spelling."""
    if isinstance(expected, dict | list) and isinstance(result, str):
        fenced = _FENCED.fullmatch(result.strip())
        result = _parsed(fenced[1] if fenced else result)
    if isinstance(result, dict) and isinstance(expected, dict):
        return result.keys() == expected.keys() and all(equals(result[key], expected[key]) for key in expected)
    if isinstance(result, list) and isinstance(expected, list):
        return len(result) == len(expected) and all(map(equals, result, expected))
    if any(isinstance(side, dict | list | None) for side in (result, expected)):
        return result is expected
    return _tokens(result) == _tokens(expected)


def gives(result: Json, expected: Json) -> bool:
    """Whether the result holds the answer as whole words, with its sign. A list or object may be in a code block."""
    if equals(result, expected):
        return True
    if isinstance(expected, dict | list):
        return isinstance(result, str) and any(equals(block, expected) for block in _FENCED.findall(result))
    wanted = _words(expected)
    return bool(wanted) and any(
        said[start : start + len(wanted)] == wanted and not _is_negated(said, start)
        for said in map(_words, leaves(result))
        for start in range(len(said))
        if said[start] == wanted[0]
    )


def leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def _parsed(text: str) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _tokens(value: Json) -> list[_Token]:
    text = unicodedata.normalize("NFC", as_text(value).casefold()).translate(_SPELLINGS).strip()
    return [_token(found) for found in _TOKEN.finditer(re.sub(r"(?<=[^.])[.。]\Z", "", text).rstrip())]


def _token(found: re.Match[str]) -> _Token:
    if found["number"]:
        return Decimal(re.sub(_GROUPING, "", found["number"])), found["unit"]
    return _MINUS if found["minus"] else found[0]


def _words(value: Json) -> list[_Token]:
    return [token for token in _tokens(value) if not (isinstance(token, str) and token.isspace())]


def _is_negated(said: list[_Token], start: int) -> bool:
    """As 20 is in -20 and in -$20."""
    before = said[max(start - 2, 0) : start]
    return _MINUS in before[-1:] or (_MINUS in before and re.fullmatch(_CURRENCY, str(before[-1])) is not None)
