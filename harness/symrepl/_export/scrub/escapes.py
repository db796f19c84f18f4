"""Text as it reads once its escapes are undone, and streams as they read once their pieces are joined."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from symrepl._trace import Json

Edits = dict[int, str]
"""What takes the place of the character at each of these positions."""
Channel = tuple[object, ...]
"""Where in an event a text stands. It ends with the field's name."""

# Any number of backslashes: a tool call's JSON is a string in a response's JSON.
_ESCAPE = re.compile(
    r"\\+(?:u[0-9a-fA-F]{4}|[nrt\"/])?|(?i:%[cd]\w%[89ab]\w|%e\w(?:%[89ab]\w){2}|%(?:25)?[0-7][0-9a-f])|&#?\w{2,7};"
)
_EVENT = re.compile(r"^(?:data: ?(.*?)|(\{.*\}))\r?$", re.MULTILINE)
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_POSITIONS = ("type", "index", "output_index", "content_index", "summary_index")


def unescaped(text: str) -> tuple[str, Sequence[int]]:
    """The text as it reads, and where each of its characters begins in `text`, with the end last."""
    read, starts, done = [], list[int](), 0
    for escape in _ESCAPE.finditer(text):
        if len(letter := _letter(escape[0])) == 1:
            read += [text[done : escape.start()], letter]
            starts += range(done, escape.start() + 1)
            done = escape.end()
    if not done:
        return text, range(len(text) + 1)
    return "".join(read) + text[done:], [*starts, *range(done, len(text) + 1)]


def _letter(escape: str) -> str:
    if escape[0] == "%":
        return unquote(unquote(escape))
    if escape[0] == "&":
        return html.unescape(escape)
    code = escape.lstrip("\\") or "\\"
    return str(json.loads(f'"\\{code}"'))


def edited(text: str, edits: Mapping[int, str], offset: int = 0) -> str:
    """`offset` is the position of the text's first character."""
    return "".join(edits.get(at, letter) for at, letter in enumerate(text, offset)) if edits else text


def streamed_pieces(text: str) -> dict[Channel, list[range]]:
    """Where the pieces of each text stand, in server-sent events or JSON Lines. Texts in one piece are left out."""
    pieces = defaultdict[Channel, list[range]](list)
    for event in _EVENT.finditer(text) if "\n" in text else ():
        start, end = event.span(event.lastindex or 0)
        try:
            parsed = json.loads(text[start:end])
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict | list | str):
            pieces["data",].append(range(start, end))
            continue
        for (channel, _), string in zip(strings_in(parsed), _STRING.finditer(text, start, end), strict=False):
            if channel is not None:
                pieces[channel].append(range(*string.span(1)))
    return {channel: spans for channel, spans in pieces.items() if len(spans) > 1}


def strings_in(value: Json, channel: Channel = ("data",)) -> Iterator[tuple[Channel | None, str]]:
    """In the order in which JSON writes them. A field's name has no channel."""
    if isinstance(value, str):
        yield channel, value
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item, channel)
    elif isinstance(value, dict):
        # A tool call names its type in its first piece alone, so only an event's own type counts.
        names = _POSITIONS if len(channel) == 1 else _POSITIONS[1:]
        place = repr([value.get(name) for name in names])
        for key, item in value.items():
            yield None, key
            yield from strings_in(item, (*channel, place, key))
