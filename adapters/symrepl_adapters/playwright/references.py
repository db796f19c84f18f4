"""Naming Playwright's objects so that a replay finds the same ones.

A path begins with the name of something that a call returned. Each further item is a position in a list, the name of
a property, or a method with its arguments: `["page-3f2a", ["get_by_text", ["Buy"], {}], "first"]`.
"""

import os
import re
from collections.abc import Callable
from typing import Any

from symrepl_adapters.playwright.apis import kind

OBJECT = "$object"
"""Marks a path or, with None, a value that a bundle does not keep."""
UNKEPT = {OBJECT: None}
_PATTERN = "$pattern"
_ORIGIN = "_symrepl_origin"
_NAMED = ("Browser", "BrowserContext", "APIRequestContext", "ElementHandle", "JSHandle", "Locator", "CDPSession")
_LISTED = {"BrowserContext": ("browser", "contexts"), "Page": ("context", "pages"), "Frame": ("page", "frames")}


class UnknownObjectError(LookupError):
    """A recorded call involves something that a replay cannot find or make."""


def derive(child: Any, parent: object, step: object) -> None:
    """Note that `child` is a property of `parent`, or came from one of its methods that only describe an element."""
    setattr(child, _ORIGIN, (parent, step))


def parent_of(thing: Any) -> Any:
    if hasattr(thing, _ORIGIN):
        return getattr(thing, _ORIGIN)[0]
    link = _LISTED.get(kind(thing) or "")
    return link and getattr(thing, link[0])


def enclosing(thing: Any, wanted: str) -> Any:
    """The page, context or browser that `thing` is or belongs to, if that is known."""
    while thing is not None and kind(thing) != wanted:
        thing = parent_of(thing)
    return thing


class Names:
    """The objects that calls have returned, by the names that a bundle knows them by."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def add(self, name: str, thing: object) -> None:
        self._objects[name] = thing
        self._names[id(thing)] = name

    def of(self, thing: object) -> str | None:
        return self._names.get(id(thing))

    def knows(self, name: str) -> bool:
        return name in self._objects

    def path(self, thing: Any) -> list[Any] | None:
        if name := self.of(thing):
            return [name]
        if kind(thing) in ("BrowserType", "APIRequest"):
            return [getattr(thing, "name", "request")]
        parent = parent_of(thing)
        start = None if parent is None else self.path(parent)
        if start is None:
            return None
        if hasattr(thing, _ORIGIN):
            return [*start, self.describe(getattr(thing, _ORIGIN)[1])]
        listing = _LISTED[kind(thing) or ""][1]
        siblings = getattr(parent, listing)
        return [*start, listing, siblings.index(thing)] if thing in siblings else None

    def describe(self, value: Any) -> Any:
        """Arguments as plain data."""

        def leaf(value: Any) -> Any:
            if isinstance(value, re.Pattern):
                return {_PATTERN: [value.pattern, value.flags]}
            return {OBJECT: self.path(value)} if kind(value) else UNKEPT if callable(value) else value

        return _mapped(value, leaf)

    def resolve(self, value: Any) -> Any:
        """The arguments that `describe` was given. Raises LookupError for an object that is not there."""
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _PATTERN in value:
            return re.compile(*value[_PATTERN])
        if OBJECT not in value:
            return {key: self.resolve(item) for key, item in value.items()}
        if value[OBJECT] is None:
            raise UnknownObjectError("it involves a function, a credential or an object that a bundle does not keep")
        thing = self._objects[value[OBJECT][0]]
        for step in value[OBJECT][1:]:
            if isinstance(step, list):
                thing = member(thing, step[0])(*self.resolve(step[1]), **self.resolve(step[2]))
            else:
                thing = thing[step] if isinstance(step, int) else member(thing, step)
        return thing

    def christen(self, result: Any, creates: bool) -> Any:
        """A result as plain data, with a new name for each object that later calls can be made on."""

        def leaf(value: Any) -> Any:
            if not kind(value):
                return value
            if not creates and kind(value) not in _NAMED:
                return UNKEPT
            self.add(name := self.of(value) or f"{kind(value)}-{os.urandom(3).hex()}", value)
            return {OBJECT: [name]}

        return _mapped(result, leaf)

    def merge(self, recorded: Any, real: Any) -> Any:
        """The recorded result, with today's objects in it under their recorded names."""
        if not holds_object(recorded):
            return recorded
        if isinstance(recorded, list):
            return [self.merge(item, real[position]) for position, item in enumerate(recorded)]
        if OBJECT not in recorded:
            return {key: self.merge(item, real[key]) for key, item in recorded.items()}
        if recorded[OBJECT] is not None:
            if real is None:
                raise UnknownObjectError("it found nothing")
            self.add(recorded[OBJECT][0], real)
        return real


def member(thing: Any, name: str) -> Any:
    """A bundle is data: it may name only what is public in Playwright's own objects."""
    if not kind(thing) or name.startswith("_") or not hasattr(thing, name):
        raise UnknownObjectError(f"this version of Playwright has no {name}")
    return getattr(thing, name)


def holds_object(value: Any) -> bool:
    if isinstance(value, dict):
        return OBJECT in value or any(map(holds_object, value.values()))
    return isinstance(value, list) and any(map(holds_object, value))


def _mapped(value: Any, leaf: Callable[[Any], Any], above: tuple[int, ...] = ()) -> Any:
    if not isinstance(value, list | tuple | dict):
        return leaf(value)
    if id(value) in above:  # `evaluate` can take and return a circular value.
        return UNKEPT
    above = (*above, id(value))
    if isinstance(value, dict):
        return {key: _mapped(item, leaf, above) for key, item in value.items()}
    return [_mapped(item, leaf, above) for item in value]
