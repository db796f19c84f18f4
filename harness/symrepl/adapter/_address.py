"""Where a store keeps its data, so that one which a program opens again is known as the same."""

import inspect
import os
from collections.abc import Callable, Hashable, Iterable, MutableMapping, MutableSequence
from pathlib import PurePath
from typing import Any

from symrepl._engine.hooks.stack import attributes, is_own_class
from symrepl._engine.scope import any_guard

# Words in the name of an attribute that says where the data is, or which part of it is meant.
_WHERE = {"path", "file", "filename", "dir", "directory", "folder", "root", "db", "database"}
_WHERE |= {"url", "uri", "dsn", "host", "bucket", "project"}
_WHICH = {"prefix", "table", "collection", "namespace", "name", "engine", "location"}


def address(store: object, inner: Iterable[Hashable]) -> Hashable:
    """From its paths, its connections and the addresses of the stores that it wraps.

    With none of them, from the lists and dicts that it holds, and else from its class.
    """
    where: set[Hashable] = {(type(store), each) for each in inner}
    which, held = set[Hashable](), set[Hashable]()
    is_own = is_own_class(type(store))  # Then any text may choose a part, such as a tenant.
    for name, value in attributes(store).items():
        words = set(name.lower().split("_"))
        if isinstance(value, str | PurePath):
            if value and words & _WHERE:
                where.add(_file(value) or id(store))
            elif is_own or words & _WHICH:
                which.add(str(value))
        elif reached := _reached(value):
            where.add(reached)
        elif isinstance(value, MutableMapping | MutableSequence) or is_own_class(type(value)):
            held.add(id(value))
    return frozenset((where or held or {type(store)}) | which)


def _file(name: object) -> str | None:
    """None for a database in memory."""
    text = str(name)
    if not text or ":memory:" in text or "mode=memory" in text or text.endswith("://"):
        return None
    containment = getattr(any_guard(), "containment", None)
    return os.path.realpath(containment.overlay.as_named(text) if containment else text)


def _sqlite(connection: Any) -> str | None:
    cursor = connection.cursor()
    cursor.row_factory = None
    return _file(cursor.execute("PRAGMA database_list").fetchall()[0][2])


_CLIENTS: dict[str, Callable[[Any], Hashable]] = {
    "sqlite3": _sqlite,
    "aiosqlite": lambda connection: _file(inspect.getclosurevars(connection._connector).nonlocals["database"]),
    "sqlalchemy": lambda value: _file(value.url) if hasattr(value, "url") else value.fullname,
    "redis": lambda client: tuple(map(client.connection_pool.connection_kwargs.get, ("host", "port", "path", "db"))),
    "psycopg": lambda connection: connection.info.dsn,
    "psycopg_pool": lambda pool: pool.conninfo,
    "pymongo": repr,
}


def _reached(value: object) -> Hashable:
    """What a database's client leads to. None for any other object."""
    for kind in type(value).__mro__:
        if read := _CLIENTS.get(str(kind.__module__).partition(".")[0]):
            try:
                return read(value) or id(value)
            except AttributeError:  # Another of that library's objects.
                return None
            except Exception:  # It is closed, or another thread's.
                return id(value)
    return None
