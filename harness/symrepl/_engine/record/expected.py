"""Whether a result gives a task's expected answer."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from symrepl._base.terms import Json, as_text

_NUMBER = r"(?:(?<![\w-])-)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)(?!\w|\.\d)"
# These scripts put no space between words, so each sign counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?P<number>{_NUMBER})|\d+(?:\.\d+)+\w*|[^\W_]+(?:\+\+|#(?!\w))?")
_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)


def gives(result: Json, expected: Json) -> bool:
    """A word, phrase or number must stand somewhere in the result. A list or object must be the result."""
    if isinstance(expected, dict | list):
        return _same(_data_in(result), expected)
    wanted = _words(as_text(expected))
    if not wanted:
        return as_text(result).strip() == as_text(expected).strip()
    texts = (_words(as_text(value)) for value in _values(result))
    return any(said[start : start + len(wanted)] == wanted for said in texts for start in range(len(said)))


def _same(value: Json, expected: Json) -> bool:
    if isinstance(value, dict) and isinstance(expected, dict):
        return value.keys() == expected.keys() and all(_same(value[key], expected[key]) for key in expected)
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(_same, value, expected))
    if isinstance(value, dict | list) or isinstance(expected, dict | list):
        return False
    return (_words(as_text(value)) or value) == (_words(as_text(expected)) or expected)


def _data_in(result: Json) -> Json:
    """A model gives data as text, often in a code block."""
    if isinstance(result, str):
        fenced = _FENCED.search(result)
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(fenced[1] if fenced else result)
    return result


def _values(result: Json) -> Iterator[Json]:
    if isinstance(result, dict | list):
        for item in result.values() if isinstance(result, dict) else result:
            yield from _values(item)
    else:
        yield result


def _words(text: str) -> list[str | Decimal]:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-")
    found = _WORD.finditer(re.sub(f"[{_UNSPACED}]", r" \g<0> ", text))
    return [Decimal(word[0].replace(",", "")) if word["number"] else word[0] for word in found]
