"""Parsing a run's JSON requests. Each repeats the conversation so far, which is worth parsing only once."""

import functools
import itertools
import json
from typing import NamedTuple

from symrepl._base.terms import Json

_WORTH_KEEPING = 4096


class _Start(NamedTuple):
    """A body up to the end of one of its messages, and what that holds."""

    text: bytes
    fields_before: dict[str, Json]
    key: str
    messages: list[Json]


class Bodies:
    """The bodies that it gives share their messages, so nothing may change one."""

    def __init__(self) -> None:
        self._start: _Start | None = None

    def parse(self, content: bytes) -> Json:
        """As `json.loads`."""
        start = self._start
        if start is not None and content.startswith(start.text):
            body = start.fields_before | _rest(content, len(start.text), start.key)
            body[start.key][:1] = start.messages
        else:
            body = json.loads(content)
        if isinstance(body, dict) and len(content) > _WORTH_KEEPING:
            self._start = _start_of(content, body) or start
        return body


def conversation_key(body: Json) -> str:
    """The field in which this body would hold a conversation."""
    keys = _conversation_keys()
    return next(filter(body.__contains__, keys), keys[0]) if isinstance(body, dict) else keys[0]


@functools.cache
def _conversation_keys() -> list[str]:
    from symrepl._providers import PROVIDERS  # A program that sends no JSON does not pay for it.

    return [provider.conversation_key for provider in PROVIDERS.values()]


def _rest(content: bytes, cut: int, key: str) -> dict[str, Json]:
    """What follows a message, with one stand-in for all messages before the cut."""
    rest: dict[str, Json] = json.loads(f'{{"{key}":[0'.encode() + content[cut:])
    return rest


def _start_of(content: bytes, body: dict[str, Json]) -> _Start | None:
    """Guesses where the last message begins, and holds to that only if the rest parses as the body's end."""
    key = conversation_key(body)
    messages = body.get(key)
    if not (isinstance(messages, list) and messages and isinstance(last := messages[-1], dict) and last):
        return None
    opening = json.dumps(next(iter(last))).encode()
    cut = content.rfind(b"},{" + opening) + 1 or content.rfind(b"}, {" + opening) + 1
    if cut < max(_WORTH_KEEPING, len(content) // 2):
        return None
    before = dict(itertools.takewhile(lambda field: field[0] != key, body.items()))
    try:
        fits = before | _rest(content, cut, key) == body | {key: [0, last]}
    except ValueError:
        fits = False
    return _Start(content[:cut], before, key, messages[:-1]) if fits else None
