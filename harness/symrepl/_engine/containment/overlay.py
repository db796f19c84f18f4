"""The scratch layer: a view of the file system in which every change lands in a private folder."""

import contextlib
import errno
import os
import shutil
import stat
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from symrepl._project.files import is_installed
from symrepl._project.scratch import clear_abandoned, scratch_folder

MAX_FOLDER_BYTES = 1 << 30
_MAX_LINKS = 40
_DEVICES = ("/dev/", "/proc/", "/sys/")


class TooLargeError(Exception):
    """A folder that would have to be copied whole, and is over `MAX_FOLDER_BYTES`."""


class Overlay:
    """The user's files, with one run's changes on top. A file is copied when it is first changed.

    Methods take the paths that `resolve` gives, and none of them changes a real file.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.root = ""
        """The private folder. Empty until the first change."""
        self.opened_as_copy: set[int] = set()
        """The descriptors that the program takes for those of real paths."""
        self.pinned: set[str] = set()
        """The declared state. Not even a tool that is allowed to act changes the real one."""
        self._spared: set[str] = set()
        """What shows through a pinned folder, such as its virtual environment."""
        self._cleanup = contextlib.ExitStack()
        self._hidden: set[str] = set()
        """Real paths that were deleted or replaced, with all below them."""
        self._outdated: set[str] = set()
        """Paths whose copy no longer counts, because an allowed tool has changed the real file since."""

    def close(self) -> None:
        self._cleanup.close()

    def folder(self, name: str) -> str:
        """A part of the private folder: `files` mirrors the file system, and `tmp` is used as it is."""
        if not self.root:
            clear_abandoned()
            root = self._cleanup.enter_context(scratch_folder())
            for part in ("files", "tmp"):
                (root / part).mkdir()
            self.root = str(root)
        return os.path.join(self.root, name)

    def resolve(self, name: str, dir_fd: int | None = None, follow: bool = True) -> str:
        """The absolute path that a name leads to in this view, through its links.

        A name inside the private folder stays there. Or whoever clears the temporary folder would be led to `/`.
        """
        start = "" if os.path.isabs(name) else os.getcwd() if dir_fd is None else path_of_descriptor(dir_fd)
        start = start if dir_fd is not None and dir_fd not in self.opened_as_copy else self.as_named(start)
        path, *parts = Path(start, name).parts
        left, links = deque(parts), 0
        while left:
            part = left.popleft()
            step = os.path.dirname(path) if part == ".." else os.path.join(path, part)
            if (left or follow) and not is_device(step) and os.path.islink(link := self.visible(step)):
                if (links := links + 1) > _MAX_LINKS:
                    raise _error(errno.ELOOP, name)
                step, *parts = Path(path, os.readlink(link)).parts
                left.extendleft(reversed(parts))
            path = step
        return path

    def as_named(self, place: str) -> str:
        """The program's name for a place in the private folder."""
        files = os.path.join(self.root, "files")
        if not (self.root and is_within(place, files)):
            return place
        inner = place.removeprefix(files) or os.sep
        return f"{inner[1]}:{inner[2:]}" if sys.platform == "win32" else inner

    def is_direct(self, path: str) -> bool:
        """Whether it needs no copy: a device, or one of the run's own temporary files."""
        return is_device(path) or (bool(self.root) and is_within(path, self.root))

    def visible(self, path: str) -> str:
        """Where to read it."""
        if not self.root or self.is_direct(path) or path in self._outdated:
            return path
        copy = self._copy_of(path)
        is_copied = os.path.lexists(copy) and not (os.path.isdir(copy) and os.path.isdir(path))
        return copy if is_copied or self._is_hidden(path) else path

    def is_changed(self, path: str) -> bool:
        """Whether the run has written to it or, for a folder, to anything in it."""
        return bool(self.root) and not self.is_direct(path) and os.path.lexists(self._copy_of(path))

    def names_in(self, folder: str) -> list[str]:
        names = os.listdir(self.visible(folder))
        if not self.is_changed(folder):
            return names
        both = dict.fromkeys([*names, *os.listdir(self._copy_of(folder))])
        return [name for name in both if os.path.lexists(self.visible(os.path.join(folder, name)))]

    def room_for(self, path: str) -> str:
        """Where its copy goes. The folder that holds it must exist."""
        if self.is_direct(path):
            return path
        os.stat(os.path.join(self.visible(os.path.dirname(path)), ""))
        copy = self._copy_of(path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        return copy

    def new(self, path: str) -> str:
        """Where to create it."""
        if os.path.lexists(self.visible(path)):
            raise _error(errno.EEXIST, path)
        return self.writable(path)

    def writable(self, path: str, keep: bool = True) -> str:
        """Where to change it. Without `keep` its content is about to be dropped, and is not copied."""
        if self.is_direct(path) or _is_special(path):
            return path
        copy = self.room_for(path)
        if self.visible(path) == path:
            if os.path.isdir(path) and not os.path.islink(path):
                os.makedirs(copy, exist_ok=True)
            elif not os.path.lexists(path):
                _delete(copy)
            elif keep or not os.access(path, os.W_OK):
                shutil.copy2(path, copy, follow_symlinks=False)
            else:
                Path(copy).touch()
                shutil.copymode(path, copy)
            self._outdated.discard(path)
        return copy

    def whole(self, path: str, with_installed: bool = True) -> str:
        """Like `writable`, with all that a folder holds: for code that reads the disk without Python's help."""
        copy = self.writable(path)
        if copy == path or os.path.islink(copy) or not os.path.isdir(copy):
            return copy
        tops = [os.path.join(path, name) for name in self.names_in(path)]
        tops = [top for top in tops if with_installed or not (is_installed(Path(top)) or top.endswith(".symrepl"))]
        wanted, size = [], 0
        for each in self._uncopied(tops):
            wanted.append(each)
            if (size := size + os.lstat(each).st_size) > MAX_FOLDER_BYTES:
                raise TooLargeError(path)
        for each in wanted:
            self.writable(each)
        self._hidden.update(tops)
        return copy

    def pin(self, path: str, spared: Iterable[str] = ()) -> str:
        """Whatever is really at `path`, the run finds only what is put into the place that this returns."""
        copy = self._copy_of(path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        _delete(copy)
        self.hide(path)
        self.pinned.add(path)
        self._spared.update(spared)
        return copy

    def is_pinned(self, path: str) -> bool:
        """Also a folder above the state, which would take it along."""
        return not self.is_direct(path) and any(is_within(path, each) or is_within(each, path) for each in self.pinned)

    def left_out_of(self, folder: str) -> set[str]:
        """The real paths that `whole` does not copy for a process."""
        names = os.listdir(folder) if os.path.isdir(folder) and folder not in self.pinned else ()
        installed = {path for name in names if is_installed(Path(path := os.path.join(folder, name)))}
        return installed | {path for path in self._spared if is_within(path, folder)}

    def hide(self, path: str) -> None:
        """From now on only its copy counts."""
        self._hidden.add(path)
        self._outdated.discard(path)

    def release(self, path: str) -> str:
        """The real file is about to be changed, and is from now on the one that the run sees."""
        if self.visible(path) != path:
            self._outdated.add(path)
            if os.path.islink(copy := self._copy_of(path)):  # A later write would go through it.
                os.unlink(copy)
        return path

    def remove(self, path: str, is_folder: bool) -> None:
        if stat.S_ISDIR(os.lstat(self.visible(path)).st_mode) != is_folder:
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR, path)
        if is_folder and self.names_in(path):
            raise _error(errno.ENOTEMPTY, path)
        _delete(self.room_for(path))
        self.hide(path)

    def move(self, source: str, target: str) -> None:
        is_folder = stat.S_ISDIR(os.lstat(self.visible(source)).st_mode)
        if source == target:
            return
        if is_device(source) or is_device(target):
            raise _error(errno.EPERM, source)
        if target.startswith(source + os.sep):
            raise _error(errno.EINVAL, source)
        origin, place = self.whole(source), self.room_for(target)
        if os.path.lexists(self.visible(target)):
            self.remove(target, is_folder)
        if origin != source or self.is_direct(source):
            shutil.move(origin, place)
        self.hide(source)
        self.hide(target)

    def _uncopied(self, paths: list[str]) -> Iterator[str]:
        for path in paths:
            if self.visible(path) == path and not self.is_direct(path):
                yield path
                if os.path.isdir(path) and not os.path.islink(path):
                    yield from self._uncopied([os.path.join(path, name) for name in os.listdir(path)])

    def _copy_of(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return self.folder("files") + (os.sep + drive.rstrip(":") if drive else "") + rest

    def _is_hidden(self, path: str) -> bool:
        while self._hidden and path not in self._hidden:
            if path in self._spared or path == (path := os.path.dirname(path)):
                return False
        return bool(self._hidden)


def path_of_descriptor(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def is_device(path: str) -> bool:
    return path.startswith(_DEVICES) and not path.startswith("/dev/shm/")


def _is_special(path: str) -> bool:
    """A pipe, socket or device node."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path) or os.path.islink(path))


def _delete(copy: str) -> None:
    if os.path.isdir(copy) and not os.path.islink(copy):
        shutil.rmtree(copy)
    elif os.path.lexists(copy):
        os.unlink(copy)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
