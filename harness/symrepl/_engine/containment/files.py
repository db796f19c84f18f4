"""Python's file functions, led through the scratch layer under the paths that the program uses."""

import contextlib
import errno
import functools
import io
import logging
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import wrapt

from symrepl._engine.containment.containment import Containment, Reach, containment_here, hook_everywhere
from symrepl._engine.containment.overlay import Overlay, is_device, path_of_descriptor
from symrepl._engine.hooks import audit

Real = Callable[..., Any]
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_OF_METADATA = ("chmod", "chown", "chflags", "utime", "setxattr", "removexattr")
_ROUND_THE_HOOKS = frozenset(
    {
        *(f"os.{name}" for name in _OF_METADATA),
        "open",
        "os.remove",
        "os.rename",
        "os.link",
        "os.symlink",
        "os.rmdir",
        "os.mkdir",
        "os.truncate",
        "sqlite3.connect",
    }
)
_kept_logs: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
"""The files that a run opened to append, and left open on these real paths."""


@functools.cache
def install() -> None:
    """For good. Outside a contained run, each hook passes straight through."""
    tempfile.gettempdir()  # It finds the folder by writing there.
    partial = functools.partial
    handlers: dict[str, Callable[..., Any]] = {
        "open": _os_open,
        "scandir": _scandir,
        "listdir": _listdir,
        "getcwd": _getcwd,
        **dict.fromkeys(("stat", "access", "chdir", "statvfs", "getxattr", "listxattr"), partial(_read, True)),
        **dict.fromkeys(("lstat", "readlink"), partial(_read, False)),
        **dict.fromkeys((*_OF_METADATA, "truncate"), partial(_change, True)),
        **dict.fromkeys(("lchmod", "lchown", "lchflags"), partial(_change, False)),
        "fchmod": lambda containment, real, fd, mode: os.chmod(fd, mode),
        "fchown": lambda containment, real, fd, uid, gid: os.chown(fd, uid, gid),
        **dict.fromkeys(("mkdir", "mkfifo"), _create),
        **dict.fromkeys(("unlink", "remove", "rmdir"), _remove),
        **dict.fromkeys(("rename", "replace"), _rename),
        "symlink": _symlink,
        "link": _link,
    }
    of_os = ((getattr(os, name), handler) for name, handler in handlers.items() if hasattr(os, name))
    hook_everywhere([(io.open, _open), (tempfile.gettempdir, _temporary_folder), *of_os])
    wrapt.wrap_function_wrapper(logging.FileHandler, "handle", _log)
    audit.listen(_ROUND_THE_HOOKS, _refuse_the_rest)


def name_of(path: object) -> str:
    """Empty for a descriptor, and for what is no path."""
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""


def is_real(overlay: Overlay, reach: Reach, path: str, creates: bool = False, opens: bool = False) -> bool:
    """Whether this change is made to the real file. If so, its folder is ready and the run will see the change."""
    parent = os.path.dirname(path)
    if reach == "scratch" and not opens and is_device(path):
        raise PermissionError(errno.EPERM, "A replay changes no device", path)
    if reach != "own" and overlay.is_pinned(path):
        return False
    if reach == "scratch" or (reach == "either" and (overlay.visible(path), overlay.visible(parent)) != (path, parent)):
        return overlay.is_direct(path)
    if not (creates or os.path.lexists(path)):
        return overlay.visible(path) == path
    if overlay.visible(parent) != parent and os.path.isdir(overlay.visible(parent)):
        os.makedirs(parent, exist_ok=True)
    overlay.release(path)
    return True


@contextlib.contextmanager
def errors_naming(path: Any) -> Iterator[None]:
    """An error's text may reach a prompt, so it names the file as the program did."""
    try:
        yield
    except OSError as error:
        if error.filename is not None:
            error.filename = os.fspath(path)
        raise


def _open(containment: Containment, real: Real, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if not name_of(file) or len(args) > 5 or kwargs.get("opener"):  # An opener calls `os.open` itself.
        return real(file, mode, *args, **kwargs)
    opened = real(file, mode, *args, **kwargs | {"opener": lambda path, flags: os.open(path, flags, 0o666)})
    if "a" in mode and containment.overlay.root and not containment.closed:
        place = _file_behind(opened.fileno())
        if (path := containment.overlay.as_named(place)) != place:
            containment.afterwards.callback(_append_for_real, weakref.ref(opened), path)
    return opened


def _file_behind(descriptor: object) -> str:
    """Empty for a pipe, a device or a deleted file, and for what is no descriptor."""
    with contextlib.suppress(OSError):
        if isinstance(descriptor, int) and os.fstat(descriptor).st_nlink:
            path = path_of_descriptor(descriptor)
            return path if os.path.isabs(path) and not is_device(path) else ""
    return ""


def lead_kept_logs(containment: Containment, only_state: bool) -> None:
    """What an earlier run in this process left open writes to this run's copy, until it ends."""
    with containment.working() as overlay:
        for file, path in list(_kept_logs.items()):
            if not file.closed and (overlay.is_pinned(path) or not only_state):
                containment.afterwards.callback(_append_for_real, weakref.ref(file), path)
                try:
                    _point(file, overlay.writable(overlay.resolve(path)))
                except (FileNotFoundError, NotADirectoryError):  # This run's view lacks its folder.
                    _point(file, os.devnull)


def _append_for_real(reference: Callable[[], Any], path: str) -> None:
    """A log that the run opened, and the user's process still holds, must not go on into a deleted copy."""
    with contextlib.suppress(OSError, ValueError):
        if (file := reference()) and not file.closed:
            for handler in (each() for each in vars(logging)["_handlerList"]):
                if isinstance(handler, logging.FileHandler) and handler.stream and handler.stream is file:
                    handler.stream.close()
                    handler.stream = None  # It opens the file again for its next record.
                    return
            _kept_logs[file] = path
            _point(file, path)


def _point(file: Any, path: str) -> None:
    file.flush()
    with open(path, "a+b") as again:
        os.dup2(again.fileno(), file.fileno(), inheritable=False)


def _os_open(
    containment: Containment, real: Real, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None
) -> Any:
    if not (name := name_of(path)) or not (flags & _WRITING or containment.overlay.root):
        return real(path, flags, mode, dir_fd=dir_fd)
    reach = containment.writes() if flags & _WRITING else None
    with errors_naming(path):
        with containment.working() as overlay:
            place = meant = overlay.resolve(name, dir_fd, follow=not flags & (os.O_EXCL | getattr(os, "O_NOFOLLOW", 0)))
            if reach is None:
                place = overlay.visible(place)
            elif not is_real(overlay, reach, place, creates=bool(flags & os.O_CREAT), opens=True):
                place = overlay.new(place) if flags & os.O_EXCL else overlay.writable(place, not flags & os.O_TRUNC)
        descriptor = real(place, flags, mode)  # Without the lock: opening a pipe waits for another thread.
    (overlay.opened_as_copy.discard if place == meant else overlay.opened_as_copy.add)(descriptor)
    return descriptor


def _read(follows: bool, containment: Containment, real: Real, path: Any, *args: Any, **kwargs: Any) -> Any:
    if not containment.overlay.root or not (name := name_of(path)):
        return real(path, *args, **kwargs)
    with errors_naming(path), containment.working() as overlay:
        follow = follows and kwargs.get("follow_symlinks", True)
        place = overlay.visible(overlay.resolve(name, kwargs.pop("dir_fd", None), follow))
        return real(os.fsencode(place) if isinstance(path, bytes) else place, *args, **kwargs)


def _change(follows: bool, containment: Containment, real: Real, path: Any, *args: Any, **kwargs: Any) -> Any:
    if not (name := name_of(path) or _file_behind(path)):
        return real(path, *args, **kwargs)
    reach = containment.writes()
    if isinstance(path, int):
        with containment.working() as overlay:
            return real(path if is_real(overlay, reach, name) else overlay.writable(name), *args, **kwargs)
    with errors_naming(path), containment.working() as overlay:
        place = overlay.resolve(name, kwargs.pop("dir_fd", None), follows and kwargs.get("follow_symlinks", True))
        return real(place if is_real(overlay, reach, place) else overlay.writable(place), *args, **kwargs)


def _create(containment: Containment, real: Real, path: Any, *args: Any, dir_fd: Any = None, **kwargs: Any) -> Any:
    reach = containment.writes()
    with errors_naming(path), containment.working() as overlay:
        place = overlay.resolve(os.fsdecode(path), dir_fd, follow=False)
        return real(place if is_real(overlay, reach, place, creates=True) else overlay.new(place), *args, **kwargs)


def _symlink(containment: Containment, real: Real, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
    _create(containment, functools.partial(real, src), dst, *args, **kwargs)


def _link(
    containment: Containment,
    real: Real,
    src: Any,
    dst: Any,
    src_dir_fd: Any = None,
    dst_dir_fd: Any = None,
    **kwargs: Any,
) -> None:
    reach = containment.writes()
    with errors_naming(src), containment.working() as overlay:
        source = overlay.resolve(os.fsdecode(src), src_dir_fd, follow=kwargs.get("follow_symlinks", True))
        target = overlay.resolve(os.fsdecode(dst), dst_dir_fd, follow=False)
        # A link to the real file would let a later write through.
        is_copy = reach == "scratch" or overlay.is_direct(target) or not is_real(overlay, reach, target, creates=True)
        source = overlay.writable(source) if is_copy else overlay.visible(source)
    _create(containment, functools.partial(real, source, **kwargs), dst, dir_fd=dst_dir_fd)


def _remove(containment: Containment, real: Real, path: Any, *, dir_fd: Any = None) -> None:
    reach = containment.writes()
    with errors_naming(path), containment.working() as overlay:
        place = overlay.resolve(os.fsdecode(path), dir_fd, follow=False)
        if is_real(overlay, reach, place):
            real(place)
        else:
            overlay.remove(place, is_folder=real.__name__ == "rmdir")


def _rename(
    containment: Containment, real: Real, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None
) -> None:
    reach = containment.writes()
    try:
        with containment.working() as overlay:
            source = overlay.resolve(os.fsdecode(src), src_dir_fd, follow=False)
            target = overlay.resolve(os.fsdecode(dst), dst_dir_fd, follow=False)
            holds_state = reach != "own" and overlay.is_pinned(source) and overlay.visible(source) == source
            if reach == "scratch" or holds_state or not is_real(overlay, reach, target, creates=True):
                is_draft = reach == "real" and not holds_state and overlay.visible(source) == source != target
                overlay.move(source, target)
                if is_draft and os.path.isfile(source):  # An allowed tool made it for real, to replace state with it.
                    os.unlink(source)
            elif overlay.visible(source) == source:
                real(source, target)
            else:  # An allowed tool publishes what the run wrote.
                shutil.move(overlay.whole(source), target)
                overlay.hide(source)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(src), os.fspath(dst)
        raise


def _getcwd(containment: Containment, real: Real) -> str:
    return containment.overlay.as_named(real())


class _Entry:
    """An `os.DirEntry` of the run's view."""

    def __init__(self, folder: Any, name: str, path: str) -> None:
        self.name = os.fsencode(name) if isinstance(folder, bytes) else name
        self.path = self.name if isinstance(folder, int) else os.path.join(folder, self.name)
        self._path = path

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self._path).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self._path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._path) and (follow_symlinks or not self.is_symlink())


class _Entries(Iterator[_Entry]):
    """What `os.scandir` returns."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._left = iter(entries)

    def __next__(self) -> _Entry:
        return next(self._left)

    def __enter__(self) -> Self:
        return self

    def close(self, *raised: object) -> None:
        self._left = iter(())

    __exit__ = close


def _scandir(containment: Containment, real: Real, path: Any = None) -> Any:
    if not containment.overlay.root or path == "":
        return real(path)
    given = "." if path is None else path if isinstance(path, int) else os.fspath(path)
    with errors_naming(name_of(given)), containment.working() as overlay:
        folder = overlay.resolve(".", given) if isinstance(given, int) else overlay.resolve(os.fsdecode(given))
        return _Entries([_Entry(given, name, os.path.join(folder, name)) for name in overlay.names_in(folder)])


def _listdir(containment: Containment, real: Real, path: Any = None) -> Any:
    return [entry.name for entry in os.scandir(path)] if containment.overlay.root else real(path)


def _temporary_folder(containment: Containment, real: Real) -> Any:
    """What `tempfile` makes really lies in the scratch folder, where a browser or a native library finds it too."""
    if sys._getframe(2).f_globals is not vars(tempfile) or containment.writes() != "scratch":
        return real()
    with containment.working() as overlay:
        return overlay.folder("tmp")


def _log(handle: Real, handler: Any, args: Any, kwargs: Any) -> Any:
    """In the user's own process a handler may hold the real file open. The run's records go to its copy."""
    containment = containment_here()
    if containment is None or containment.closed or containment.writes() != "scratch":
        return handle(*args, **kwargs)
    with handler.lock or contextlib.nullcontext():
        stream, mode, opener = handler.stream, handler.mode, handler._builtin_open
        handler.stream, handler.mode, handler._builtin_open = None, "a", open
        try:
            return handle(*args, **kwargs)
        finally:
            if handler.stream is not None:
                handler.stream.close()
            handler.stream, handler.mode, handler._builtin_open = stream, mode, opener


def _refuse_the_rest(event: str, arguments: tuple[Any, ...]) -> None:
    """A write that came by none of the hooks, such as `io.FileIO(path, "w")`."""
    if event == "open" and not arguments[2] & _WRITING:
        return
    paths = arguments[:2] if event in ("os.rename", "os.link") else [arguments[event == "os.symlink"]]
    if event.removeprefix("os.") in _OF_METADATA and isinstance(paths[0], int):
        paths = [_file_behind(paths[0])]
    containment, names = containment_here(), [name for name in map(name_of, paths) if name not in ("", ":memory:")]
    if containment is None or not names:
        return
    caller = str(sys._getframe(2).f_globals.get("__name__"))
    if caller.startswith((__package__, "importlib", "_frozen_importlib")) or (reach := containment.writes()) == "own":
        return
    for name in names:
        with containment.working() as overlay:
            path = overlay.resolve(name)
        if overlay.is_pinned(path) or (reach == "scratch" and not overlay.is_direct(path)):
            way_out = f"Call it as {event}()" if event.startswith("os.") else "Use open() or sqlite3.connect()"
            containment.refuse(f"a write to {name} that it cannot lead to a copy", way_out)
