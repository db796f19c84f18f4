"""Snapshots of a file or folder, each of which reads only what has changed since the last."""

import contextlib
import json
import os
import stat
import sys
import threading
import time
from collections.abc import Container, Iterator
from pathlib import Path

from symrepl._project.files import is_installed
from symrepl._state import journals
from symrepl._state.objects import CHUNK, GROUP, Content, Entry, Objects, StateError, Tree, digest, write_private

MAX_BYTES = 4 << 30
MAX_FILES = 50_000
HEAD = "head-"
SIDE_FILES = ("-wal", "-shm", "-journal")
_MAGIC = b"SQLite format 3\0"
_LEFT_OUT = (".symrepl", ".env", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".tox")
_WORTH_WATCHING = 1 << 20
_TICK_NANOSECONDS = 20_000_000
"""A file that is younger than this could change again and keep its time."""
_PATIENCE_SECONDS = 2
_ROUNDS = 4
Stamp = list[int] | None
_kept_open: dict[tuple[int, int], int] = {}
_opening = threading.RLock()


class Tracker:
    """The snapshots of one path. It takes no lock of SQLite's, and writes nothing beside the path."""

    def __init__(self, path: str, objects: Objects, left_out: Container[str] = ()) -> None:
        self.path, self.objects, self._left_out = path, objects, left_out
        self.lock = threading.RLock()
        self.tree: Tree = {}
        self._name = ""
        self._stamps: dict[str, Stamp] = {}
        self._wal_stamps: dict[str, Stamp] = {}
        self._writes: dict[str, journals.Writes | None] = {}
        self._head = str(objects.folder / f"{HEAD}{digest(os.fsencode(path))}")
        self._remembered: object = None

    def snapshot(self) -> str:
        with self.lock:
            try:
                tree = {name: entry for name, status in self._listed() if (entry := self._entry(name, status))}
            except BaseException:
                self._forget()
                raise
            if tree != self.tree or not self._name:
                self.tree, self._name = tree, self.objects.put_tree(tree)
            return self._name

    def adopt(self, name: str, written: list[str]) -> None:
        """The path was just made to hold this snapshot, by writing these files."""
        tree = self.objects.tree(name)
        self.tree = {**self.tree, **{each: tree[each] for each in written}}
        self._name = ""
        for each in written:
            status = os.stat(self.place(each))
            if tree[each].kind == "database" and (writes := self._watched(each, status)):
                writes.take()
            self._stamps[each] = _stamp(status)
            self._wal_stamps.pop(each, None)

    def recall(self) -> None:
        """Go on from this process's last snapshot or else another's, unless it was pruned."""
        with self.lock:
            if self._name and self.objects.claim(self._name):
                return
            self._forget()
            with contextlib.suppress(OSError, ValueError, StateError):
                name, stamps = self._remembered = tuple(json.loads(Path(self._head).read_bytes()))
                if self.objects.claim(name):
                    self.tree, self._name, self._stamps = self.objects.tree(name), name, dict(stamps)

    def remember(self) -> None:
        """For the next process."""
        with self.lock:
            head = (self._name, {name: self._stamps.get(name) for name in self.tree})
            if self._name and head != self._remembered:
                write_private(self._head, json.dumps(head).encode())
                self._remembered = head
                with contextlib.suppress(OSError):
                    os.unlink(self._head + "-wal")
                with contextlib.suppress(OSError):  # There is none, or it is on another disk.
                    os.link(self.path + "-wal", self._head + "-wal")

    def place(self, name: str) -> str:
        return os.path.join(self.path, name) if name else self.path

    def _forget(self) -> None:
        self.tree, self._name, self._stamps, self._wal_stamps = {}, "", {}, {}

    def _listed(self) -> list[tuple[str, os.stat_result | None]]:
        """With no status, it is left out. All is listed before anything is read, so that too much costs little."""
        found, size = [], 0
        for name, status in self._walk(""):
            found.append((name, status))
            if (size := size + (status.st_size if status else 0)) > MAX_BYTES or len(found) > MAX_FILES:
                raise StateError(f"{self.path} holds over {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files")
        return found

    def _walk(self, name: str) -> Iterator[tuple[str, os.stat_result | None]]:
        place, store = self.place(name), self.objects.folder
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(place)
            is_folder = stat.S_ISDIR(status.st_mode)
            is_own = is_folder and (is_installed(Path(place)) or Path(place) in (store, store.parent))
            if name and (is_own or name in self._left_out or os.path.basename(name) in _LEFT_OUT):
                yield name, None
                return
            yield name, status
            children = set(os.listdir(place)) if is_folder else set()
            for child in sorted(children):
                database, dash, side = child.rpartition("-")
                if not (dash + side in SIDE_FILES and database in children) and not child.endswith(".symrepl"):
                    yield from self._walk(f"{name}/{child}" if name else child)

    def _entry(self, name: str, status: os.stat_result | None) -> Entry | None:
        with contextlib.suppress(FileNotFoundError):
            if status is None:
                return Entry("left-out")
            if stat.S_ISDIR(status.st_mode):
                return Entry("folder")
            if stat.S_ISLNK(status.st_mode):
                return Entry("link", target=os.readlink(self.place(name)))
            if stat.S_ISREG(status.st_mode):
                return self._file(name, status)
        return None

    def _file(self, name: str, status: os.stat_result) -> Entry:
        old, mode = self.tree.get(name, Entry("folder")), status.st_mode & 0o777
        if old.kind == "file" and self._stamps.get(name) == _stamp(status):
            return old
        if not status.st_size:
            self._stamps[name] = None
            return Entry("file", mode)
        with _opened(self.place(name), status) as (descriptor, is_database):
            if is_database:
                return self._database(name, descriptor, old)._replace(mode=mode)
            self._stamps[name] = _settled(status)
            return Entry("file", mode, self._stored(descriptor, old.content, None))

    def _database(self, name: str, descriptor: int, old: Entry) -> Entry:
        """The file and its log as they were at one moment: it reads until a look finds the file as it was read."""
        place, content, wal = self.place(name), old.content, old.wal
        is_followed = self._writes.get(name) is not None and old.kind == "database"
        writes, rounds, deadline = self._watched(name, os.fstat(descriptor)), 0, time.monotonic() + _PATIENCE_SECONDS
        is_read = is_torn = False
        while (rounds := rounds + 1) <= _ROUNDS or time.monotonic() < deadline:
            if is_torn and (is_torn := _is_committing(place)):
                time.sleep(0.002)
                continue
            status, spans = os.fstat(descriptor), writes.take() if writes else None
            if self._stamps.get(name) != _stamp(status) or (is_followed and spans != set()):
                self._stamps[name] = _stamp(status) if writes else _settled(status)
                known = spans if is_followed else self._logged_since(name, old, status) if rounds == 1 else None
                before, content = content, self._stored(descriptor, content, known or None)
                is_torn = _is_committing(place)
                is_read &= content == before and not is_torn
            if is_read:
                return Entry("database", content=content, wal=wal)
            is_followed, (wal, is_read) = writes is not None, self._wal(name, wal)
        raise StateError(f"{place} was in the middle of a write each time that it was read")

    def _wal(self, name: str, old: Content) -> tuple[Content, bool]:
        """With whether it stayed one log as it was read. SQLite itself drops a last frame that is torn."""
        known = self._wal_stamps.pop(name, None)
        try:
            with open(self.place(name) + "-wal", "rb", buffering=0) as file:
                status, header = os.fstat(file.fileno()), file.read(32)
                stamp = _settled(status)
                content = old if known == _stamp(status) else self._stored(file.fileno(), old, None)
                if is_whole := _read(file.fileno(), 0, 32) == header:
                    self._wal_stamps[name] = stamp
                return content, is_whole
        except FileNotFoundError:
            return Content(), True

    def _logged_since(self, name: str, old: Entry, status: os.stat_result) -> journals.Spans | None:
        """A connection that closes as its process ends folds the log in unwatched. Our link to that log outlives it.

        It lists all that was written if it never began anew, and was deleted just after the database's last change.
        """
        with contextlib.suppress(OSError), open(self._head + "-wal", "rb") as file:
            kept = os.fstat(file.fileno())
            if not name and old.wal.size and kept.st_nlink == 1 and 0 <= kept.st_ctime_ns - status.st_ctime_ns < 10**9:
                log = file.read()
                return (
                    journals.logged(log)
                    if log[:32] == self.objects.get(next(self.objects.chunks(old.wal)))[:32]
                    else None
                )
        return None

    def _watched(self, name: str, status: os.stat_result) -> journals.Writes | None:
        if name not in self._writes and status.st_size > _WORTH_WATCHING:
            self._writes[name] = journals.watch(self.place(name))
        return self._writes.get(name)

    def _stored(self, descriptor: int, old: Content, spans: journals.Spans | None) -> Content:
        """Outside `spans` the file is known to hold what `old` does."""
        size = os.fstat(descriptor).st_size
        count = -(-size // CHUNK)
        if size <= CHUNK:
            return Content(size, (self.objects.put(_read(descriptor, 0, size)),) if size else ())
        if spans is None or old.size <= CHUNK:
            spans = {(0, size)}
        spans = spans | {(min(old.size, size) - 1, size)} if old.size != size and old.size else spans
        stale = {at for start, end in spans for at in range(start // CHUNK, min(-(-end // CHUNK), count))}
        parts = dict(enumerate(old.parts))
        for number in sorted({at // GROUP for at in stale}):
            names = dict(enumerate(self.objects.group(old, number), number * GROUP))
            members = range(number * GROUP, min(count, (number + 1) * GROUP))
            for at in filter(stale.__contains__, members):
                if names.get(at) != digest(chunk := _read(descriptor, at * CHUNK, min(CHUNK, size - at * CHUNK))):
                    names[at] = self.objects.put(chunk)
            parts[number] = self.objects.put(" ".join(names[at] for at in members).encode())
        return Content(size, tuple(parts[number] for number in range(-(-count // GROUP))))


def _stamp(status: os.stat_result) -> Stamp:
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _settled(status: os.stat_result) -> Stamp:
    tick = _TICK_NANOSECONDS if status.st_mtime_ns % 10**9 else 2 * 10**9
    return _stamp(status) if time.time_ns() - status.st_mtime_ns > tick else None


def _read(descriptor: int, start: int, size: int) -> bytes:
    if sys.platform == "win32":
        os.lseek(descriptor, start, os.SEEK_SET)
        return os.read(descriptor, size)
    return os.pread(descriptor, size, start)


def _is_committing(database: str) -> bool:
    """SQLite completes a journal's header just before it writes to the database."""
    with contextlib.suppress(FileNotFoundError), open(database + "-journal", "rb", buffering=0) as journal:
        return any(journal.read(8))
    return False


@contextlib.contextmanager
def _opened(path: str, status: os.stat_result) -> Iterator[tuple[int, bool]]:
    """A descriptor, and whether the file is SQLite's.

    To close any descriptor of a file drops all of the process's locks on it, so a database's stays open until it is
    deleted.
    """
    with _opening:
        if (descriptor := _kept_open.get((status.st_dev, status.st_ino))) is None:
            for gone in [key for key, each in _kept_open.items() if not os.fstat(each).st_nlink]:
                os.close(_kept_open.pop(gone))
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        is_database, status = _read(descriptor, 0, len(_MAGIC)) == _MAGIC, os.fstat(descriptor)
        if sys.platform != "win32" and (is_database or _is_locked(descriptor)):
            _kept_open.setdefault((status.st_dev, status.st_ino), descriptor)
        is_kept = (status.st_dev, status.st_ino) in _kept_open
    try:
        yield descriptor, is_database
    finally:
        if not is_kept:
            os.close(descriptor)


def _is_locked(descriptor: int) -> bool:
    """As DuckDB and LMDB lock theirs. Only Linux tells of a process's own locks."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            asked = fcntl.F_WRLCK.to_bytes(2, sys.byteorder) + bytes(30)
            return int.from_bytes(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, asked)[:2], sys.byteorder) != fcntl.F_UNLCK
    return False
