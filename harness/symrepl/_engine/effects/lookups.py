"""Small values that a program reads at once, without waiting: a page's address, a count of tokens.

They are filed like readings of the clock, by name and lane. A replay takes them in order and requires none.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from symrepl._bundle.values import decode
from symrepl._engine.playback import playback_of
from symrepl._engine.scope import current, muted

T = TypeVar("T")
_SOURCE = "reading"


def recalled(name: str) -> Any:
    """The next recorded reading of this name. None while recording, after the anchor, or where none is left."""
    scope = current()
    if scope is None or (playback := playback_of(scope.gate)) is None:
        return None
    stored = playback.draw(scope, _SOURCE, name, "")
    return decode(playback.answers.as_now(json.loads(stored))) if stored else None


def remember(name: str, value: object) -> None:
    """Store a reading of plain data, also one that was recalled: a fork's bundle needs it too."""
    if scope := current():
        stored = scope.gate.recorder.secrets.redact(scope.gate.store(value, name))
        scope.gate.recorder.draw(_SOURCE, name, scope.lane.name, json.dumps(stored))


def reading(name: str, read: Callable[[], T]) -> T:
    """What `read` gave when recorded, without calling it. What it does when called is no part of the run."""
    value: T = recalled(name)
    if value is None:
        with muted():
            value = read()
    remember(name, value)
    return value
