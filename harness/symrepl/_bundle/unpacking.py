"""Reading back the values that `parts` stored."""

from __future__ import annotations

from dataclasses import dataclass

from symrepl._base.terms import Json
from symrepl._bundle.parts import MARKS, check_depth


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
        if not isinstance(packed, dict) or any(mark in packed for mark in MARKS):
            return self.value(packed)
        return {
            key: self._chain(*value["$list"]) if isinstance(value, dict) and "$list" in value else self.value(value)
            for key, value in packed.items()
        }

    def value(self, packed: Json, depth: int = 0) -> Json:
        check_depth(depth)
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


def check_nesting(value: Json, depth: int = 0) -> None:
    check_depth(depth)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_nesting(item, depth + 1)
