"""How two snapshots differ, in words: "refunds: 1 row added". It names tables and files, and no value."""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping

from symrepl._base.text import counted
from symrepl._state.objects import Entry, Objects, Tree
from symrepl._state.pages import SCHEMA, changed_rows
from symrepl._state.store import PREFIX, ROWS

_MOST_LINES = 20
_MOST_BYTES = 1 << 24
"""A larger change is not gone through row by row."""


def changes(objects: Objects, old: Mapping[str, str], new: Mapping[str, str]) -> tuple[str, ...]:
    """Both give a snapshot for each declared name."""
    differing = (name for name in old if new.get(name, old[name]) != old[name])
    lines = [line for name in differing for line in _lines(objects, name, *map(objects.tree, (old[name], new[name])))]
    more = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    return (*lines[:_MOST_LINES], *more)


def is_same(objects: Objects, old: Entry | None, new: Entry | None) -> bool:
    """Also where a database has only moved pages from its log to its file."""
    return old == new or not any(_of_entry(objects, "it", old, new))


def _lines(objects: Objects, name: str, old: Tree, new: Tree) -> list[str]:
    paths = [path for path in sorted({*old, *new}) if old.get(path) != new.get(path)]
    if name.startswith(PREFIX) and (tables := [path for path in paths if path.endswith(ROWS)]):
        rows = (_of_rows(objects, path.removesuffix(ROWS), old.get(path), new.get(path)) for path in tables)
        return [line for lines in rows for line in lines]
    lines = []
    for path in paths:
        label = "/".join(filter(None, [name.removeprefix(PREFIX) * (name != "."), path])) or name
        if ".git" in (parts := label.split("/")):
            lines.append(f"{'/'.join(parts[: parts.index('.git') + 1])}: changed")
        else:
            lines += _of_entry(objects, label, old.get(path), new.get(path))
    return list(dict.fromkeys(lines))


def _of_entry(objects: Objects, label: str, old: Entry | None, new: Entry | None) -> Iterator[str]:
    if any(entry and entry.kind == "left-out" for entry in (old, new)):
        return
    if old is None or new is None:
        yield f"{label}: {'added' if new else 'removed'}"
    elif old.kind == new.kind == "database" and old.mode == new.mode and _is_small(objects, old, new):
        try:
            found = changed_rows(objects, old, new)
        except (LookupError, ValueError, ArithmeticError, struct.error):  # A free page may look like any other.
            found = ({}, {})
        if found is not None:
            before, after = found
            tables = (table for table in sorted({*before, *after}) if not table.startswith("sqlite_"))
            lines = [line for each in tables for line in _tally(each, before.get(each, {}), after.get(each, {}))]
            yield from lines or [f"{label}: changed"]
    else:
        yield f"{label}: changed"


def _is_small(objects: Objects, old: Entry, new: Entry) -> bool:
    chunks = sum(1 for _ in objects.differing(old.content, new.content))
    return (chunks << 16) + max(old.content.size - new.content.size, 0) + new.wal.size <= _MOST_BYTES


def _of_rows(objects: Objects, table: str, old: Entry | None, new: Entry | None) -> Iterator[str]:
    """A row that went and one that came are the same row, changed, if they begin with the same field."""
    if max(entry.content.size for entry in (old, new) if entry) > _MOST_BYTES:
        return iter([f"{table}: changed"])
    before, after = (Counter(objects.read(entry.content).splitlines() if entry else ()) for entry in (old, new))
    sides = list[dict[object, object]]()
    for rows in (before - after, after - before):
        seen = Counter[bytes]()
        sides.append({})
        for row in rows.elements():
            seen[key := row.partition(b"\t")[0]] += 1
            sides[-1][key, seen[key]] = row
    return _tally(table, *sides)


def _tally(table: str, old: Mapping[object, object], new: Mapping[object, object]) -> Iterator[str]:
    keys = {
        "added": new.keys() - old.keys(),
        "changed": {key for key in old.keys() & new.keys() if old[key] != new[key]},
        "removed": old.keys() - new.keys(),
    }
    said = [
        f"{', '.join(sorted(map(str, each))) if table == SCHEMA else counted(len(each), 'row')} {how}"
        for how, each in keys.items()
        if each
    ]
    if said:
        yield f"{table}: {', '.join(said)}"
