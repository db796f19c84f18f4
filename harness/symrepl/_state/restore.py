"""Making a private copy hold a snapshot. It writes only what differs, and never outside the copy."""

import contextlib
import os
import shutil
import sqlite3
import time

from symrepl._project.scratch import scratch_folder
from symrepl._state.changes import is_same
from symrepl._state.objects import CHUNK, Content, Entry, Objects, StateError
from symrepl._state.tracker import SIDE_FILES, Tracker

_LOCKED_SECONDS = 1


def restore(copy: Tracker, name: str) -> None:
    with copy.lock:
        if os.path.realpath(copy.path) != copy.path:
            raise StateError("A link leads out of the copy of the state.")
        copy.snapshot()
        objects, old, new, written = copy.objects, copy.tree, copy.objects.tree(name), []
        for path in sorted(old, reverse=True):
            if old[path].kind != "left-out" and (path not in new or not _is_reusable(old[path], new[path])):
                _delete(copy.place(path), old[path])
        for path, entry in sorted(new.items()):
            parent = new.get(path.rpartition("/")[0])
            if path and (not parent or parent.kind != "folder" or {"", ".", ".."} & set(path.split("/"))):
                raise StateError(f"The state in {objects.folder} names a file outside its folder, and is not used.")
            before = old[path] if path in old and _is_reusable(old[path], entry) else None
            if not is_same(objects, before, entry) and _write(objects, copy.place(path), before, entry):
                written.append(path)
        copy.adopt(name, written)


def _is_reusable(old: Entry, new: Entry) -> bool:
    """A file is changed in place, since the program may hold it open."""
    return old == new or {old.kind, new.kind} <= {"file", "database"}


def _delete(place: str, entry: Entry) -> None:
    if entry.kind == "folder":
        shutil.rmtree(place)
        return
    for side in ("", *SIDE_FILES) if entry.kind == "database" else ("",):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(place + side)


def _write(objects: Objects, place: str, old: Entry | None, new: Entry) -> bool:
    """Whether a file now has the snapshot's very bytes."""
    if new.kind == "folder":
        os.mkdir(place)
    elif new.kind == "link":
        os.symlink(new.target, place)
    elif old and new.kind == "database" and _may_be_cached(objects, place, old, new):
        with scratch_folder() as scratch:
            _write(objects, str(scratch / "source"), None, new)
            _overwrite(str(scratch / "source"), place)
    elif new.kind != "left-out":
        if old:
            os.chmod(place, 0o600)
        _patch(objects, place, old.content if old else Content(), new.content, new.mode)
        if new.wal.size:
            _patch(objects, place + "-wal", Content(), new.wal, new.mode)
        elif old and old.wal.size:
            os.unlink(place + "-wal")
        return True
    return False


def _may_be_cached(objects: Objects, place: str, old: Entry, new: Entry) -> bool:
    """Whether an open connection could miss a plain write: it trusts its cache while the change counter stands."""
    if os.path.exists(place + "-shm") or os.path.exists(place + "-journal"):
        return True
    heads = [objects.get(next(objects.chunks(entry.content))) for entry in (old, new) if entry.content.size]
    return len(heads) == 2 and heads[0][18:19] == b"\1" and heads[0][24:28] == heads[1][24:28]


def _patch(objects: Objects, place: str, old: Content, new: Content, mode: int) -> None:
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
    with open(os.open(place, flags, 0o600), "wb") as file:
        for at, chunk in objects.differing(old, new):
            file.seek(at * CHUNK)
            file.write(objects.get(chunk))
        file.truncate(new.size)
    os.chmod(place, mode & 0o777)
    earlier = time.time_ns() - 3 * 10**9  # So that any later write shows in its time.
    os.utime(place, ns=(earlier, earlier))


def _overwrite(source: str, place: str) -> None:
    def give_up_if_locked(status: int, *pages: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("the program has a transaction open")

    try:
        with (
            contextlib.closing(sqlite3.connect(source)) as wanted,
            contextlib.closing(sqlite3.connect(place, _LOCKED_SECONDS)) as copy,
        ):
            wanted.backup(copy, progress=give_up_if_locked)
    except sqlite3.Error as error:
        raise StateError(str(error)) from None
