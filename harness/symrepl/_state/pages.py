"""The rows in which two snapshots of a SQLite database differ, read from the pages that differ.

The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import bisect
import functools
import struct
from collections import defaultdict
from collections.abc import Iterator

from symrepl._state.objects import CHUNK, GROUP, Entry, Objects

_TABLE_LEAF, _TABLE_BRANCH, _INDEX_LEAF, _INDEX_BRANCH = 13, 5, 10, 2
_DEEPEST = 40
SCHEMA = "the schema"
Rows = dict[str, dict[object, object]]
"""By table and key, what a row holds."""


class Pages:
    """One snapshot of a database, with its write-ahead log laid over it."""

    def __init__(self, objects: Objects, entry: Entry) -> None:
        self._content = entry.content
        self._chunk = functools.lru_cache(256)(objects.get)
        self._group = functools.cache(functools.partial(objects.group, entry.content))
        header = self._chunk(self._group(0)[0])
        self.size = CHUNK if header[16:18] == b"\0\1" else int.from_bytes(header[16:18])
        self._usable = self.size - header[20]
        self.count, self.logged = entry.content.size // self.size, dict[int, bytes]()
        wal, frames = objects.read(entry.wal), {}
        for at in range(32, len(wal) - self.size - 23, self.size + 24):
            if wal[at + 8 : at + 16] != wal[16:24]:
                break
            number, count_after_commit = struct.unpack_from(">II", wal, at)
            frames[number] = wal[at + 24 : at + 24 + self.size]
            if count_after_commit:
                self.logged |= frames
                self.count, frames = count_after_commit, {}

    def __getitem__(self, number: int) -> bytes:
        chunk, at = divmod((number - 1) * self.size, CHUNK)
        if number > self.count or number in self.logged or chunk * CHUNK + at >= self._content.size:
            return self.logged.get(number, b"") if number <= self.count else b""
        return self._chunk(self._group(chunk // GROUP)[chunk % GROUP])[at : at + self.size]

    def rows_on(self, numbers: set[int]) -> Rows:
        """A page that no table leads to is free, or an index's."""
        rows: Rows = defaultdict(dict)
        schema = [_fields(row, self._encoding) for page in self._below(1) for _, row in self._cells(page, whole=True)]
        rows[SCHEMA] = {fields[1]: fields[4] for fields in schema}
        roots = {fields[3]: str(fields[1]) for fields in schema if fields[0] == "table" and isinstance(fields[3], int)}
        roots = {root: table for root, table in roots.items() if root}
        for number in numbers:
            if self._kind(number) == _TABLE_LEAF and (cells := dict(self._cells(number))):
                root = next((root for root in roots if self._leaf_for(root, min(cells)) == number), None)
                if root is not None:
                    rows[roots[root]].update(cells.items())
        for root in (root for root in roots if self._kind(root) in (_INDEX_LEAF, _INDEX_BRANCH)):  # WITHOUT ROWID
            for number in numbers.intersection(self._below(root)):
                rows[roots[root]].update((row, None) for _, row in self._cells(number, whole=True))
        return rows

    @property
    def _encoding(self) -> str:
        return {2: "utf-16-le", 3: "utf-16-be"}.get(self[1][59], "utf-8")

    def _kind(self, number: int) -> int:
        return page[100 * (number == 1)] if (page := self[number]) else 0

    def _offsets(self, number: int) -> tuple[bytes, tuple[int, ...]]:
        page, start = self[number], 100 * (number == 1)
        count, first = int.from_bytes(page[start + 3 : start + 5]), start + (8 if page[start] & 8 else 12)
        return page, struct.unpack_from(f">{count}H", page, first) if first + 2 * count <= len(page) else ()

    def _children(self, number: int) -> list[int]:
        if self._kind(number) not in (_TABLE_BRANCH, _INDEX_BRANCH):
            return []
        page, offsets = self._offsets(number)
        return [int.from_bytes(page[at : at + 4]) for at in (*offsets, 100 * (number == 1) + 8)]

    def _below(self, root: int) -> list[int]:
        """All leaves lie equally deep, so only one of them is read."""
        found, level = list[int](), [root]
        while level and len(found) <= self.count:
            found += level
            level = [child for each in level for child in self._children(each)] if self._children(level[0]) else []
        return found

    def _leaf_for(self, number: int, rowid: int) -> int:
        for _ in range(_DEEPEST):
            if self._kind(number) != _TABLE_BRANCH:
                break
            page, offsets = self._offsets(number)
            at = bisect.bisect_left(offsets, rowid, key=lambda at: _signed(_varint(page, at + 4)[0]))
            start = offsets[at] if at < len(offsets) else 100 * (number == 1) + 8
            number = int.from_bytes(page[start : start + 4])
        return number

    def _cells(self, number: int, whole: bool = False) -> Iterator[tuple[int, bytes]]:
        """Each row's id and record. Of a long record only the start, unless `whole`."""
        (page, offsets), kind, usable = self._offsets(number), self._kind(number), self._usable
        most = usable - 35 if kind == _TABLE_LEAF else (usable - 12) * 64 // 255 - 23
        least = (usable - 12) * 32 // 255 - 23
        for at in offsets if kind != _TABLE_BRANCH else ():
            size, at = _varint(page, at + 4 * (kind == _INDEX_BRANCH))
            rowid, at = _varint(page, at) if kind == _TABLE_LEAF else (0, at)
            local = size if size <= most else least + (size - least) % (usable - 4)
            local = local if local <= most else least
            record, link = page[at : at + local], page[at + local : at + local + 4]
            while whole and len(record) < size and (more := self[int.from_bytes(link)]):
                record, link = record + more[4:usable], more[:4]
            yield _signed(rowid), record[:size]


def changed_rows(objects: Objects, old: Entry, new: Entry) -> tuple[Rows, Rows] | None:
    """The rows on the pages that differ, before and after. None where only counters in the file's header do."""
    before, after = Pages(objects, old), Pages(objects, new)
    chunks = {at for pair in ((old, new), (new, old)) for at, _ in objects.differing(*(each.content for each in pair))}
    numbers = {*before.logged, *after.logged}
    for pages in (before, after):
        per_chunk = CHUNK // pages.size
        numbers.update(at * per_chunk + each + 1 for at in chunks for each in range(per_chunk))
    numbers = {number for number in numbers if _comparable(before, number) != _comparable(after, number)}
    return (before.rows_on(numbers), after.rows_on(numbers)) if numbers else None


def _comparable(pages: Pages, number: int) -> bytes:
    """Of the file's header, only `user_version` and `application_id` are the program's."""
    page = pages[number]
    return page[60:64] + page[68:72] + page[100:] if number == 1 else page


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


def _fields(record: bytes, encoding: str) -> list[str | int]:
    """Of a row of the schema, which holds only text and small numbers."""
    (start, at), fields = _varint(record, 0), list[str | int]()
    end = start
    while at < start:
        kind, at = _varint(record, at)
        size = (kind - 12) // 2 if kind >= 12 else kind if kind <= 4 else 0
        value, end = record[end : end + size], end + size
        fields.append(value.decode(encoding, "replace") if kind >= 12 else int.from_bytes(value))
    return fields
