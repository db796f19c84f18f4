"""Storing each message, tool schema and long text once.

A list at the top of a request is a path in a tree whose edges are parts, so a conversation that grew by two
messages costs two numbers, whatever its length.
"""

from __future__ import annotations

import marshal
import operator
from collections.abc import Callable

from symrepl._base.terms import Json

MAX_NESTING = 200
_LONG_TEXT = 256
MARKS = ("$part", "$list", "$dict")


def fingerprint(value: Json) -> bytes:
    """Equal for equal JSON in the same key order, and unlike `==` tells 1 from True. It is never loaded."""
    return marshal.dumps(value, 2)


def check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"a value is nested deeper than {MAX_NESTING} levels")


def begins_with_the_very(items: list[Json], start: list[Json]) -> bool:
    """Whether the same objects stand first in `items`, which is far quicker to tell than whether equal ones do."""
    return len(items) >= len(start) and all(map(operator.is_, items, start))


def _begins_with(items: list[Json], start: list[Json]) -> bool:
    return begins_with_the_very(items, start) or fingerprint(items[: len(start)]) == fingerprint(start)


class Packer:
    """`redact` sees each new value before it is stored."""

    def __init__(self, redact: Callable[[Json], Json]) -> None:
        self._redact = redact
        self._new: list[Json] = []
        self._parts: dict[bytes | str, int] = {}
        self._nodes: dict[tuple[int, int], int] = {}
        self._latest: dict[str, tuple[list[Json], list[int]]] = {}
        """For each field, its last list without the last item, and the node after each number of items."""

    def request(self, body: Json) -> Json:
        if not isinstance(body, dict) or any(mark in body for mark in MARKS):
            return self.value(body)
        # Together, since a field's name may be what tells that its value is a secret.
        fields = self._redact({key: None if isinstance(value, list) else value for key, value in body.items()})
        return {
            key: self._list(key, given) if isinstance(given, list) else self._pack(value)
            for (key, value), given in zip(fields.items(), body.values(), strict=True)
        }

    def value(self, value: Json) -> Json:
        return self._pack(self._redact(value))

    def take_new(self) -> list[Json]:
        """The parts that were made since the last call, to be stored in this order."""
        new, self._new = self._new, []
        return new

    def _list(self, field: str, items: list[Json]) -> Json:
        # A conversation nearly always goes on from its last request, but for that one's last message.
        before, nodes = self._latest.get(field, ([], [0]))
        count = len(before) if _begins_with(items, before) else 0
        nodes, added = nodes[: count + 1], list[int]()
        known = nodes[-1]
        for item in items[count:]:
            key = fingerprint(item)
            part = self._parts.get(key)
            if part is None:
                part = self._add(key, self.value(item))
            if (edge := (nodes[-1], part)) in self._nodes:
                known = self._nodes[edge]
            else:
                self._nodes[edge] = len(self._nodes) + 1
                added.append(part)
            nodes.append(self._nodes[edge])
        self._latest[field] = (items[:-1], nodes)
        return {"$list": [known, *added]}

    def _pack(self, value: Json, depth: int = 0) -> Json:
        check_depth(depth)
        if isinstance(value, str) and len(value) >= _LONG_TEXT:
            return {"$part": self._parts[value] if value in self._parts else self._add(value, value)}
        if isinstance(value, list):
            return [self._pack(item, depth + 1) for item in value]
        if isinstance(value, dict):
            packed = {key: self._pack(item, depth + 1) for key, item in value.items()}
            return {"$dict": packed} if any(mark in value for mark in MARKS) else packed
        return value

    def _add(self, key: bytes | str, packed: Json) -> int:
        self._new.append(packed)
        return self._parts.setdefault(key, len(self._parts))
