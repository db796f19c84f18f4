"""A text as words, which stay the same when it is reflowed, marked up or escaped inside a string."""

import json
import re

_ESCAPE = re.compile(r"""\\+(?:[nrt]|["'/])""")
_CODE_POINTS = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def unescaped(text: str) -> str:
    """Of the same length, so that an offset in it is an offset in `text`."""
    return _ESCAPE.sub(lambda found: ("\n" if found[0][-1] == "n" else _kept(found[0][-1])).rjust(len(found[0])), text)


def readable(text: str) -> str:
    """On one line, and with no escapes."""
    text = _ESCAPE.sub(lambda found: _kept(found[0][-1]) or " ", text)
    return " ".join(_CODE_POINTS.sub(lambda found: json.loads(f'"{found[0]}"'), text).split())


def words_of(text: str) -> list[str]:
    if "\\u" in text:
        return [word for word, _, _ in placed_words(text)]
    return [word.lower() for word in _WORD.findall(unescaped(text))]


def placed_words(text: str) -> list[tuple[str, int, int]]:
    """Each word with its start and end."""
    text = unescaped(text)
    if "\\u" not in text:
        return [(found[0].lower(), *found.span()) for found in _WORD.finditer(text)]
    starts, pieces, at = [], [], 0
    for found in _CODE_POINTS.finditer(text):
        decoded = json.loads(f'"{found[0]}"')
        pieces += [text[at : found.start()], decoded]
        starts += [*range(at, found.start()), *range(found.start(), found.end(), 6)[: len(decoded)]]
        at = found.end()
    starts += range(at, len(text) + 1)
    whole = "".join([*pieces, text[at:]])
    return [(found[0].lower(), starts[found.start()], starts[found.end()]) for found in _WORD.finditer(whole)]


def _kept(escaped: str) -> str:
    return "" if escaped in "nrt" else escaped
