"""Databases and tables that native code opens, such as SQLite's, dbm's and Parquet: each is led to a copy."""

import contextlib
import functools
import gc
import os
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

import wrapt

from symrepl._engine.containment.containment import Containment, containment_here, hook_everywhere
from symrepl._engine.containment.files import Real, errors_naming, is_real, name_of
from symrepl._engine.containment.overlay import Overlay
from symrepl._state.tracker import SIDE_FILES

_LOCKED_SECONDS = 10
_POSITIONAL = ("timeout", "detect_types", "isolation_level", "check_same_thread", "factory", "cached_statements", "uri")
# Every change of a schema also writes to SQLite's own table.
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
# Libraries that open a path in native code: their functions, and the position and name of that argument.
_NATIVE_WRITERS = {
    "duckdb": ("connect", 0, "database"),
    "lancedb": ("connect connect_async", 0, "uri"),
    "chromadb": ("PersistentClient", 0, "path"),
    "polars.dataframe.frame": (
        " ".join(f"DataFrame.write_{kind}" for kind in ("csv", "parquet", "ipc", "json", "ndjson")),
        0,
        "file",
    ),
    "polars.lazyframe.frame": (
        " ".join(f"LazyFrame.sink_{kind}" for kind in ("csv", "parquet", "ipc", "ndjson")),
        0,
        "path",
    ),
    "pyarrow.parquet": ("ParquetWriter.__init__", 0, "where"),
}
_NATIVE_READERS = {
    "polars": (
        " ".join(f"{how}_{kind}" for how in ("read", "scan") for kind in ("csv", "parquet", "ipc", "ndjson"))
        + " read_json",
        0,
        "source",
    ),
    "pyarrow.parquet": ("read_table ParquetFile.__init__", 0, "source"),
}
# What each adds to the name that it is given. That of ndbm depends on the library under it.
_DBM_SUFFIXES = {"dbm.gnu": ("",), "dbm.ndbm": (".db", ".dir", ".pag")}
_led: weakref.WeakKeyDictionary[sqlite3.Connection, tuple[str, str | None, dict[str, Any]]] = (
    weakref.WeakKeyDictionary()
)
"""Each connection that was led to a copy: its real file, the query of its URI, and its options."""


class Connection(sqlite3.Connection):
    """A connection that can be referred to weakly."""

    __module__ = "sqlite3"  # A bundle describes a tool's argument by the name of its class.


@functools.cache
def install() -> None:
    hook_everywhere([(sqlite3.connect, _connect)])
    for writes, libraries in ((True, _NATIVE_WRITERS), (False, _NATIVE_READERS)):
        for module, where in libraries.items():
            wrapt.register_post_import_hook(functools.partial(_wrap_native, writes, *where), module)
    for module, suffixes in _DBM_SUFFIXES.items():
        wrapt.register_post_import_hook(functools.partial(_hook_dbm, suffixes), module)


def _connect(containment: Containment, real: Real, database: Any, *args: Any, **kwargs: Any) -> Any:
    options = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
    name = name_of(database)
    address = urlsplit(name) if options.get("uri") and name.startswith("file:") else None
    file = unquote(address.path) if address else name
    reach = containment.writes()
    if options.get("factory", sqlite3.Connection) is sqlite3.Connection:
        options["factory"] = Connection
    place = database
    if file not in ("", ":memory:") and not (address and parse_qs(address.query).get("mode") == ["memory"]):
        try:
            with containment.working() as overlay:
                path = overlay.resolve(file)
                place = path if is_real(overlay, reach, path, creates=True) else _copy(overlay, path)
        except OSError as error:
            raise sqlite3.OperationalError("unable to open database file") from error
        place = database if place == path else _address(place, address.query if address else None)
    with containment.working():
        connection = real(place, **options)
    if reach == "scratch" or (reach != "own" and containment.overlay.pinned):
        connection.set_authorizer(_refuse_other_files)
    if place is not database and not containment.closed:
        _led[connection] = (path, address.query if address else None, options)
        containment.afterwards.callback(_hand_back, weakref.ref(connection))
    return connection


def _copy(overlay: Overlay, path: str) -> str:
    """Through SQLite's own backup, which is consistent beside another writer and takes in the write-ahead log."""
    if overlay.visible(path) != path or not os.path.isfile(path):
        return overlay.writable(path)
    copy, deadline = overlay.room_for(path), time.monotonic() + _LOCKED_SECONDS

    def give_up_if_locked(status: int, *pages: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED) and time.monotonic() > deadline:
            raise sqlite3.OperationalError("database is locked")

    # A reader that cannot write leaves a WAL database's side files behind, and one that can would fold them in.
    mode = "ro" if any(os.path.exists(path + side) for side in SIDE_FILES) else "rw"
    try:
        with (
            contextlib.closing(sqlite3.connect(f"{Path(path).as_uri()}?mode={mode}", uri=True)) as source,
            contextlib.closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target, progress=give_up_if_locked)
    except sqlite3.DatabaseError as error:
        os.unlink(copy)
        if str(error) == "database is locked":
            raise
        return overlay.writable(path)  # The program is to meet the same damage.
    for side in ("", *SIDE_FILES):
        overlay.hide(path + side)
    return copy


def _refuse_other_files(action: int, name: str | None, *details: object) -> int:
    """`ATTACH` and `VACUUM INTO` name a file in SQL, where it cannot be exchanged for a copy."""
    if action == sqlite3.SQLITE_ATTACH and name not in ("", ":memory:"):
        containment = containment_here()
        if containment and not _may_open(containment, name or ""):
            # sqlite3 turns what this raises into a denial.
            containment.refuse(f"SQL that opens {name or 'another database'}", "Move it into a @symrepl.tool")
    return sqlite3.SQLITE_OK


def _may_open(containment: Containment, name: str) -> bool:
    """With no name, it was given as a parameter."""
    reach = containment.writes()
    with containment.working() as overlay:
        if reach == "scratch":
            return overlay.is_direct(name) and overlay.is_direct(os.path.realpath(name))
        return reach == "own" or not (name.startswith("file:") or overlay.is_pinned(overlay.resolve(name)))


def _address(path: str, query: str | None) -> str:
    return path if query is None else f"file:{quote(path)}?{query}"


def _hand_back(reference: Callable[[], Any]) -> None:
    """A connection that outlives the run, as in a pool, must not take the user's later writes to a deleted copy."""
    if (connection := reference()) is not None:
        with contextlib.suppress(sqlite3.Error):  # It is closed already.
            if os.path.exists(path := _led[connection][0]):
                _reopen(connection, path)
            else:
                connection.close()


def _reopen(connection: sqlite3.Connection, path: str) -> None:
    """The same object, on another file."""
    _, query, options = _led[connection]
    _ = connection.total_changes  # It raises if the connection is closed, which it must stay.
    kept = {name: getattr(connection, name) for name in ("row_factory", "text_factory", "isolation_level")}
    keys_hold = 0
    with contextlib.suppress(sqlite3.ProgrammingError):  # Only another thread may use it.
        keys_hold = _pragma(connection, "foreign_keys")[0]
    options = {name: value for name, value in options.items() if name != "factory"} | {"check_same_thread": False}
    sqlite3.Connection.__init__(connection, _address(path, query), **options)
    _pragma(connection, f"foreign_keys = {keys_hold}")
    for name, value in kept.items():
        setattr(connection, name, value)


def _pragma(connection: sqlite3.Connection, text: str) -> Any:
    cursor = sqlite3.Cursor(connection)
    cursor.row_factory = None
    return next(iter(cursor.execute(f"PRAGMA {text}").fetchall()), None)


def watch_open_connections(containment: Containment) -> None:
    """For connections that the user's process opened before the run. One from an earlier replay is led to a copy again.

    Through any other the run may not write, unless its database is a test's: temporary, and outside the project.
    """
    kinds = [sqlite3.Connection]
    for kind in kinds:
        kinds += kind.__subclasses__()
    for connection in (each for each in gc.get_referrers(*kinds) if issubclass(type(each), sqlite3.Connection)):
        with contextlib.suppress(sqlite3.Error), containment.working() as overlay:  # Closed, or another thread's.
            file = Path(os.fsdecode(_pragma(connection, "database_list")[2]))
            if (
                file.name
                and type(connection) is not sqlite3.Connection
                and connection in _led
                and not connection.in_transaction
            ):
                _reopen(connection, _copy(overlay, _led[connection][0]))
                connection.set_authorizer(_refuse_others)
                containment.afterwards.callback(_hand_back, weakref.ref(connection))
            elif file.name and (
                overlay.is_pinned(str(file))
                or file.is_relative_to(Path.cwd())
                or not file.is_relative_to(os.path.realpath(tempfile.gettempdir()))
            ):
                connection.set_authorizer(functools.partial(_refuse_writes, file))
                containment.afterwards.callback(_stop_watching, connection)


def _refuse_others(action: int, *details: Any) -> int:
    """While it leads to a copy, a write from outside the run would be lost."""
    is_lost = action in _WRITES and containment_here() is None
    return sqlite3.SQLITE_DENY if is_lost else _refuse_other_files(action, *details)


def _refuse_writes(file: Path, action: int, table: object, column: object, schema: str | None, *_: object) -> int:
    """Of declared state it may not even read, since that would be today's."""
    containment = containment_here() if action in (*_WRITES, sqlite3.SQLITE_READ) and schema != "temp" else None
    is_write = containment and action in _WRITES and containment.writes() == "scratch"
    if containment and (is_write or containment.overlay.is_pinned(str(file))):
        use = "write to" if action in _WRITES else "read of"
        what = f"a {use} {file} through a connection that was open before the replay"
        containment.refuse(what, "Connect inside the run, or replay with the command")
    return sqlite3.SQLITE_OK


def _stop_watching(connection: sqlite3.Connection) -> None:
    with contextlib.suppress(sqlite3.Error):
        connection.set_authorizer(None)


def _wrap_native(writes: bool, functions: str, position: int, keyword: str, module: object) -> None:
    def wrapper(real: Real, _: object, args: Any, kwargs: Any) -> Any:
        name = name_of(args[position] if len(args) > position else kwargs.get(keyword))
        containment = containment_here()
        if containment is None or not name or "://" in name or name.startswith(":"):
            return real(*args, **kwargs)
        reach = containment.writes() if writes else None
        with errors_naming(name), containment.working() as overlay:
            path = overlay.resolve(os.path.expanduser(name))
            if reach is None:
                place = overlay.visible(path)
            else:
                place = path if is_real(overlay, reach, path, creates=True, opens=True) else overlay.whole(path)
        if place == path:
            return real(*args, **kwargs)
        if len(args) > position:
            return real(*args[:position], place, *args[position + 1 :], **kwargs)
        return real(*args, **kwargs | {keyword: place})

    for function in functions.split():
        with contextlib.suppress(AttributeError):  # Not every version has it.
            wrapt.wrap_function_wrapper(module, function, wrapper)


def _hook_dbm(suffixes: tuple[str, ...], module: Any) -> None:
    def handler(containment: Containment, real: Real, filename: Any, flags: str = "r", *args: Any) -> Any:
        name, reach = os.fsdecode(filename), None if flags.startswith("r") else containment.writes()
        with containment.working() as overlay:
            paths = [overlay.resolve(name + suffix) for suffix in suffixes]
            if reach in (None, "either") and any(overlay.visible(path) != path for path in paths):
                reach = "scratch"  # Its files are all copies, or all real.
            if reach and not all(is_real(overlay, reach, path, creates=True, opens=True) for path in paths):
                paths = [overlay.writable(path) for path in paths]
            else:
                paths = [name + suffix for suffix in suffixes]
        stems = {path.removesuffix(suffix) for path, suffix in zip(paths, suffixes, strict=True)}
        if len(stems) > 1:
            containment.refuse(f"a write to {name}, one of whose files is a link", "Open it where it lies")
        with errors_naming(filename):
            return real(stems.pop(), flags, *args)

    hook_everywhere([(module.open, handler)])
