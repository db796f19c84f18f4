"""One audit hook for all of symrepl. An SDK's call raises a thousand events, and each hook would be run for each."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]
_listeners: dict[str, tuple[Listener, ...]] = {}


def listen(events: Iterable[str], listener: Listener) -> None:
    """For good, as an audit hook cannot be removed. The code that raised an event is two frames above its listener."""
    if not _listeners:
        sys.addaudithook(_dispatch)
    for event in events:
        _listeners[event] = (*_listeners.get(event, ()), listener)


def _dispatch(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
