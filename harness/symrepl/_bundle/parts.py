"""Storing each message, tool schema and long text once.

A list at the top of a request is a path in a tree whose edges are parts, so a conversation that grew by two
messages costs two numbers, whatever its length.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable
from dataclasses import dataclass

from symrepl._terms import Json

MAX_NESTING = 200
_LONG_TEXT = 256
_LIST_HEAD = len(marshal.dumps([], 2))
_MARKS = ("$part", "$list", "$dict")


def fingerprint(value: Json) -> bytes:
    """Equal for equal JSON in the same key order, and unlike `==` tells 1 from True. It is never loaded."""
    return marshal.dumps(value, 2)


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"a value is nested deeper than {MAX_NESTING} levels")


def check_nesting(value: Json, depth: int = 0) -> None:
    _check_depth(depth)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_nesting(item, depth + 1)


class Packer:
    """`redact` sees each new value before it is stored."""

    def __init__(self, redact: Callable[[Json], Json]) -> None:
        self._redact = redact
        self._new: list[Json] = []
        self._parts: dict[bytes | str, int] = {}
        self._nodes: dict[tuple[int, int], int] = {}
        self._latest: dict[str, tuple[bytes, int, int]] = {}
        """For each field, its last list: the items' fingerprints, their number, and the node."""

    def request(self, body: Json) -> Json:
        if not isinstance(body, dict) or any(mark in body for mark in _MARKS):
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
        # A conversation nearly always goes on from its last request, which one comparison shows.
        prints = fingerprint(items)[_LIST_HEAD:]
        before, count, node = self._latest.get(field, (b"", 0, 0))
        if not prints.startswith(before):
            count = node = 0
        known, added = node, list[int]()
        for item in items[count:]:
            key = fingerprint(item)
            part = self._parts.get(key)
            if part is None:
                part = self._add(key, self.value(item))
            if (node, part) in self._nodes:
                node = known = self._nodes[node, part]
            else:
                node = self._nodes.setdefault((node, part), len(self._nodes) + 1)
                added.append(part)
        self._latest[field] = (prints, len(items), node)
        return {"$list": [known, *added]}

    def _pack(self, value: Json, depth: int = 0) -> Json:
        _check_depth(depth)
        if isinstance(value, str) and len(value) >= _LONG_TEXT:
            return {"$part": self._parts[value] if value in self._parts else self._add(value, value)}
        if isinstance(value, list):
            return [self._pack(item, depth + 1) for item in value]
        if isinstance(value, dict):
            packed = {key: self._pack(item, depth + 1) for key, item in value.items()}
            return {"$dict": packed} if any(mark in value for mark in _MARKS) else packed
        return value

    def _add(self, key: bytes | str, packed: Json) -> int:
        self._new.append(packed)
        return self._parts.setdefault(key, len(self._parts))


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Chain:
    """A stored list: its last item, and the list before it. The empty list has nothing before it."""

    before: Chain | None = None
    item: Json = None
    size: int = 0
    """Of all its items, written out."""

    def items(self) -> list[Json]:
        items, link = [], self
        while link.before is not None:
            items.append(link.item)
            link = link.before
        return items[::-1]


class Unpacker:
    """Raises ValueError, LookupError or TypeError for what no packer wrote."""

    def __init__(self) -> None:
        self._parts: list[Json] = []
        self._sizes: list[int] = []
        self._nodes = [Chain()]
        self._referred = 0

    def add(self, packed: Json, stored_size: int) -> None:
        self._parts.append(self.value(packed))
        self._sizes.append(stored_size + self.take_referred())

    def take_referred(self) -> int:
        """The size, written out, of the parts that were referred to since the last call."""
        referred, self._referred = self._referred, 0
        return referred

    def request(self, packed: Json) -> Json:
        """The body, with a `Chain` for each list at its top."""
        if not isinstance(packed, dict) or any(mark in packed for mark in _MARKS):
            return self.value(packed)
        return {
            key: self._chain(*value["$list"]) if isinstance(value, dict) and "$list" in value else self.value(value)
            for key, value in packed.items()
        }

    def value(self, packed: Json, depth: int = 0) -> Json:
        _check_depth(depth)
        if isinstance(packed, list):
            return [self.value(item, depth + 1) for item in packed]
        if not isinstance(packed, dict):
            return packed
        if "$part" in packed:
            text = self._parts[packed["$part"]]
            if not isinstance(text, str):
                raise ValueError("a reference to text names something else")
            self._referred += len(text)
            return text
        return {key: self.value(item, depth + 1) for key, item in dict(packed.get("$dict", packed)).items()}

    def _chain(self, known: int, *added: int) -> Chain:
        chain = self._nodes[known]
        for part in added:
            chain = Chain(chain, self._parts[part], chain.size + self._sizes[part])
            self._nodes.append(chain)
        self._referred += chain.size
        return chain


def whole(body: Json) -> Json:
    """A request's body with its lists written out."""
    if not isinstance(body, dict):
        return body
    return {key: value.items() if isinstance(value, Chain) else value for key, value in body.items()}
