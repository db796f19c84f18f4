"""Which pages of a SQLite file were written, learnt from its journal or write-ahead log.

SQLite deletes both when it is done with them, so a thread opens each as Linux announces it. No lock is taken and no
connection is touched, so this holds for any writer in any process. Where one is missed, the file is read whole.
"""

import _thread
import contextlib
import ctypes
import functools
import os
import select
import struct
import sys
import threading
import weakref
from dataclasses import dataclass

_MODIFY, _CREATE, _DELETE, _MOVED, _OVERFLOW = 0x2, 0x100, 0x200, 0xC0, 0x4000
_EVENT = struct.Struct("iIII")
_WAL, _JOURNAL = "-wal", "-journal"
_MAX_SIDE_BYTES = 1 << 26
Spans = set[tuple[int, int]]
"""Ranges of bytes, as start and end."""


@dataclass
class _Side:
    """A journal or a log, from its creation to its deletion."""

    descriptor: int | None = None
    is_applied: bool = False
    """The database was written since the last look, with pages that this file lists."""
    is_sure: bool = False
    """The descriptor is known not to be that of a later file with the same name."""

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = None

    __del__ = close


class Writes:
    """The writes to one database file."""

    def __init__(self, path: str, watcher: "_Watcher", folder: int) -> None:
        self.path, self.name, self.folder = path, os.path.basename(path), folder
        self._watcher = watcher
        self._sides = {suffix: _Side() for suffix in (_WAL, _JOURNAL) if os.path.exists(path + suffix)}
        self._spans: Spans | None = set()
        self._count = 0

    def take(self) -> Spans | None:
        """All that may have been written since the last call. None where that is not known."""
        if self._watcher.pid != os.getpid():
            return None
        with self._watcher.lock:
            self._watcher.drain()
            for suffix, side in self._sides.items():
                self._collect(suffix, side)
            count = self._count
            self._watcher.drain()  # A log may have begun anew while it was read.
            for side in self._sides.values() if count == self._count else ():
                side.is_applied = False
            spans, self._spans = self._spans, set()
        return spans

    def lose_track(self) -> None:
        self._spans = None

    def note(self, mask: int, suffix: str) -> None:
        if not suffix:
            self._count += 1
            if mask != _MODIFY or not self._sides:
                self.lose_track()
            for each in self._sides.values():
                each.is_applied = True
        elif mask & _CREATE:
            self._sides[suffix] = _Side()
        elif (side := self._sides.get(suffix)) is None or mask & _MOVED:
            self.lose_track()
        elif mask & _DELETE:
            self._collect(suffix, self._sides.pop(suffix))
        elif side.is_applied:  # It is being used again, and may no longer list what was applied.
            side.is_applied = False
            self.lose_track()

    def doubt(self, suffix: str) -> None:
        if (side := self._sides.get(suffix)) and not side.is_sure:
            side.close()

    def open_sides(self) -> bool:
        """Whether any was opened, which the next events must confirm."""
        import posix  # A replay hooks `os.open`.

        opened = False
        for suffix, side in self._sides.items():
            side.is_sure = side.descriptor is not None
            if not side.is_sure:
                with contextlib.suppress(OSError):
                    side.descriptor, opened = posix.open(self.path + suffix, os.O_RDONLY), True
        return opened

    def _collect(self, suffix: str, side: _Side) -> None:
        if side.is_applied and self._spans is not None:
            size = 0 if side.descriptor is None else os.fstat(side.descriptor).st_size
            if side.descriptor is None or not 32 < size <= _MAX_SIDE_BYTES:
                self._spans = None
            elif found := (logged if suffix == _WAL else _journalled)(os.pread(side.descriptor, size, 0)):
                self._spans |= found
            else:
                self._spans = None


def logged(wal: bytes) -> Spans:
    size = int.from_bytes(wal[8:12])
    return (
        {_span(int.from_bytes(wal[at : at + 4]), size) for at in range(32, len(wal) - 24, 24 + size)} if size else set()
    )


def _journalled(journal: bytes) -> Spans:
    """A journal leaves out the pages that are appended, and those that are taken from the free list."""
    pages, start, size = struct.unpack_from(">III", journal, 16)
    if size < 512 or not any(journal[:8]):
        return set()
    spans = {(pages * size, sys.maxsize)}
    for at in range(start, len(journal) - size - 4, size + 8):
        number, next_trunk, leaves = struct.unpack_from(">III", journal, at)
        spans.add(_span(number, size))
        if next_trunk <= pages and leaves <= size // 4 - 2:  # It may have been a trunk of the free list.
            spans |= {_span(leaf, size) for leaf in struct.unpack_from(f">{leaves}I", journal, at + 12)}
    return spans


def _span(page: int, size: int) -> tuple[int, int]:
    return max(page - 1, 0) * size, page * size


class _Watcher:
    """A process's inotify queue, and the thread that waits on it."""

    def __init__(self, pid: int) -> None:
        self.pid, self.lock = pid, threading.RLock()
        self._libc = ctypes.CDLL(None)
        self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._files = weakref.WeakSet[Writes]()
        if self._queue >= 0:
            _thread.start_new_thread(self._wait, ())

    def watch(self, path: str) -> Writes | None:
        with self.lock:
            mask = _MODIFY | _CREATE | _DELETE | _MOVED
            if (folder := self._libc.inotify_add_watch(self._queue, os.fsencode(os.path.dirname(path)), mask)) < 0:
                return None
            self._files.add(writes := Writes(path, self, folder))
            return writes

    def drain(self) -> None:
        while True:
            events = self._events()
            for writes in self._files:
                own = [
                    (mask, suffix)
                    for folder, mask, name in events
                    if folder == writes.folder and name.startswith(writes.name)
                    if (suffix := name.removeprefix(writes.name)) in ("", _WAL, _JOURNAL)
                ]
                for suffix in {suffix for mask, suffix in own if mask & _CREATE}:
                    writes.doubt(suffix)
                for mask, suffix in own:
                    writes.note(mask, suffix)
                if any(mask & _OVERFLOW for _, mask, _ in events):
                    writes.lose_track()
            if not sum(writes.open_sides() for writes in self._files):
                return

    def _events(self) -> list[tuple[int, int, str]]:
        events = []
        with contextlib.suppress(BlockingIOError):
            data, at = os.read(self._queue, 1 << 20), 0
            while at < len(data):
                folder, mask, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                events.append((folder, mask, os.fsdecode(data[at - length : at].rstrip(b"\0"))))
        return events

    def _wait(self) -> None:
        waiting = select.poll()
        waiting.register(self._queue, select.POLLIN)
        with contextlib.suppress(Exception):  # A daemon may have closed every descriptor.
            while waiting.poll():
                with self.lock:
                    self.drain()
        self.pid = 0


_watcher = functools.cache(_Watcher)


def watch(path: str) -> Writes | None:
    return _watcher(os.getpid()).watch(path) if sys.platform == "linux" else None
