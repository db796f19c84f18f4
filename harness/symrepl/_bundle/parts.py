"""Storing each message, tool schema and long text once, and reading them back.

A list at the top of a request is a path in a tree whose edges are parts, so a conversation that grew by two
messages costs two numbers, whatever its length.
"""

from __future__ import annotations

import json
import marshal
import operator
from collections.abc import Callable

from symrepl._base.terms import Json
from symrepl._bundle import frames

MAX_NESTING = 200
_LONG_TEXT = 256
_MARKS = ("$part", "$list", "$dict")
_dumps = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def line_of(fields: Json) -> bytes:
    return _dumps(fields).encode(errors="surrogatepass")


def fingerprint(value: Json) -> bytes:
    """Equal for equal JSON in the same key order, and unlike `==` tells 1 from True. It is never loaded."""
    return marshal.dumps(value, 2)


def begins_with_the_very(items: list[Json], start: list[Json]) -> bool:
    """Whether the same objects stand first in `items`, which is far quicker to tell than whether equal ones do."""
    return len(items) >= len(start) and all(map(operator.is_, items, start))


def check_nesting(value: Json, depth: int = 0) -> None:
    _check_depth(depth)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            check_nesting(item, depth + 1)


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"a value is nested deeper than {MAX_NESTING} levels")


class TooLargeError(ValueError):
    """Written out, a bundle's parts would not fit into memory."""


class Chain:
    """A stored list: its last item, the list before it, and the size of all its items. The empty list has neither."""

    __slots__ = ("before", "item", "size")

    def __init__(self, before: Chain | None = None, item: Json = None, size: int = 0) -> None:
        self.before, self.item, self.size = before, item, size

    def items(self) -> list[Json]:
        items, link = [], self
        while link.before is not None:
            items.append(link.item)
            link = link.before
        return items[::-1]


def whole(body: Json) -> Json:
    """A request's body with its lists written out."""
    if not isinstance(body, dict):
        return body
    return {key: value.items() if isinstance(value, Chain) else value for key, value in body.items()}


class _Parts:
    """A bundle's parts and lists. Writing and reading count their sizes alike, and so stop at the same limit."""

    def __init__(self) -> None:
        self._values: list[Json] = []
        self._sizes: list[int] = []
        self._chains = [Chain()]
        self._referred = self._repeated = 0

    def end_record(self, is_model_request: bool) -> None:
        """A model's messages are parsed once, however many requests repeat them."""
        referred, self._referred = self._referred, 0
        self._repeated += 0 if is_model_request else referred
        if referred > frames.MAX_BUNDLE_BYTES or self._repeated > 4 * frames.MAX_BUNDLE_BYTES:
            raise TooLargeError(f"written out, the run holds more than {frames.MAX_BUNDLE_BYTES // 2**30} GiB")

    def _keep(self, value: Json, line: bytes, referred_before: int) -> int:
        self._values.append(value)
        self._sizes.append(len(line) + self._referred - referred_before)
        self._referred = referred_before
        return len(self._values) - 1

    def _chain(self, known: int, *added: int) -> Chain:
        chain = self._chains[known]
        for part in added:
            chain = Chain(chain, self._values[part], chain.size + self._sizes[part])
            self._chains.append(chain)
        self._referred += chain.size
        return chain


class Packer(_Parts):
    """The writer's side. `redact` sees each new value before it is stored."""

    def __init__(self, redact: Callable[[Json], Json]) -> None:
        super().__init__()
        self._redact = redact
        self._new: list[bytes] = []
        self._parts: dict[bytes | str, int] = {}
        self._nodes: dict[tuple[int, int], int] = {}
        self._latest: dict[str, tuple[list[Json], list[int]]] = {}
        """For each field, its last list without the last item, and the node after each number of items."""

    def request(self, body: Json) -> Json:
        if not _has_fields(body):
            return self.value(body)
        # Together, since a field's name, or the word before, may be what tells that a value is a secret.
        lists = {key: value for key, value in body.items() if _is_conversation(value)}
        fields = self._redact(body | dict.fromkeys(lists))
        values = {key: lists.get(given, value) for (key, value), given in zip(fields.items(), body, strict=True)}
        return {key: self._list(key, each) if type(each) is list else self._pack(each) for key, each in values.items()}

    def value(self, value: Json) -> Json:
        return self._pack(self._redact(value))

    def take_new(self) -> list[bytes]:
        """The lines of the parts that were made since the last call, to be stored in this order."""
        new, self._new = self._new, []
        return new

    def _list(self, field: str, items: list[Json]) -> Json:
        # A conversation nearly always goes on from its last request, but for that one's last message.
        before, nodes = self._latest.get(field, ([], [0]))
        goes_on = begins_with_the_very(items, before) or fingerprint(items[: len(before)]) == fingerprint(before)
        count = len(before) if goes_on else 0
        nodes, added = nodes[: count + 1], list[int]()
        known = nodes[-1]
        for item in items[count:]:
            if (part := self._parts.get(key := fingerprint(item))) is None:
                referred = self._referred
                part = self._add(key, self.value(item), referred)
            if (edge := (nodes[-1], part)) in self._nodes:
                known = self._nodes[edge]
            else:
                self._nodes[edge] = len(self._nodes) + 1
                added.append(part)
            nodes.append(self._nodes[edge])
        self._latest[field] = (items[:-1], nodes)
        self._chain(known, *added)
        return {"$list": [known, *added]}

    def _pack(self, value: Json, depth: int = 0) -> Json:
        _check_depth(depth)
        if isinstance(value, str) and len(value) >= _LONG_TEXT:
            part = self._parts[value] if value in self._parts else self._add(value, value, self._referred)
            self._referred += len(value)
            return {"$part": part}
        if isinstance(value, list | tuple):
            return [self._pack(item, depth + 1) for item in value]
        if isinstance(value, dict):
            packed = {key: self._pack(item, depth + 1) for key, item in value.items()}
            return packed if _has_fields(value) else {"$dict": packed}
        return value

    def _add(self, key: bytes | str, packed: Json, referred_before: int) -> int:
        self._new.append(line := line_of({"type": "part", "value": packed}))
        self._parts[key] = self._keep(None, line, referred_before)
        return self._parts[key]


class Unpacker(_Parts):
    """The reader's side. It raises ValueError, LookupError or TypeError for what no packer wrote."""

    def add(self, packed: Json, line: bytes) -> None:
        self._keep(self.value(packed), line.removesuffix(b"\n"), 0)

    def request(self, packed: Json) -> Json:
        """The body, with a `Chain` for each list at its top."""
        if not _has_fields(packed):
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
            text = self._values[packed["$part"]]
            if not isinstance(text, str):
                raise ValueError("a reference to text names something else")
            self._referred += len(text)
            return text
        return {key: self.value(item, depth + 1) for key, item in dict(packed.get("$dict", packed)).items()}


def _has_fields(value: Json) -> bool:
    return isinstance(value, dict) and value.keys().isdisjoint(_MARKS)


def _is_conversation(value: Json) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
