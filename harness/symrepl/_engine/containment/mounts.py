"""A mount namespace in which one process finds the copies of the declared state under their real paths."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from symrepl._engine.containment.overlay import Overlay, is_within
from symrepl._project.files import is_installed

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
_LOCKED = 0xE
"""The flags that a user namespace may not clear: nosuid, nodev and noexec."""


def exchanged(overlay: Overlay) -> list[str]:
    """The folders to mount over. A database's journal appears beside it, so for a file that is the whole folder."""
    places = {path if os.path.isdir(overlay.visible(path)) else os.path.dirname(path) for path in overlay.pinned}
    tops = set(map(_existing, places))
    return sorted(top for top in tops if not any(is_within(top, other) for other in tops - {top}))


@functools.cache
def are_possible() -> bool:
    """Containers and some distributions forbid them."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return sys.platform == "linux" and not subprocess.call(["/bin/sh", "-c", ":"], preexec_fn=_entering([], "/"))
    return False


def entering(overlay: Overlay, tops: list[str], folder: str) -> Callable[[], None]:
    """What a new process calls before it starts its program, in `folder`. Installed packages are read-only there."""
    binds = [(overlay.whole(top, with_installed=False), top) for top in tops]
    for real in sorted(real for top in tops for real in overlay.left_out_of(top)):
        if not os.path.isdir(overlay.visible(os.path.dirname(real))) or real.endswith("__pycache__"):
            continue
        if os.path.isfile(real):
            overlay.writable(real)
        elif os.path.isdir(real) and is_installed(Path(real)):
            os.makedirs(overlay.room_for(real), exist_ok=True)
            binds.append((real, real))
    return _entering(binds, folder)


def _entering(binds: list[tuple[str, str]], folder: str) -> Callable[[], None]:
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()

    def enter() -> None:
        import posix  # Not the hooked functions, whose lock another thread may have held.

        def check(status: int) -> None:
            if status:
                raise OSError(ctypes.get_errno(), "no mount namespace")

        if libc.unshare(_NEW_MOUNTS):
            check(libc.unshare(_NEW_USER | _NEW_MOUNTS))
            maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
            for name, text in maps.items():
                posix.write(posix.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
        # First, or the mounts below would show outside this process too.
        check(libc.mount(b"none", b"/", None, ctypes.c_ulong(_RECURSIVE | _PRIVATE), None))
        sources = [f"/proc/self/fd/{posix.open(source, os.O_PATH)}".encode() for source, _ in binds]
        for source, (named, target) in zip(sources, binds, strict=True):
            check(libc.mount(source, os.fsencode(target), None, ctypes.c_ulong(_BIND | _RECURSIVE), None))
            if named == target:
                flags = _REMOUNT | _BIND | _READ_ONLY | posix.statvfs(target).f_flag & _LOCKED
                check(libc.mount(None, os.fsencode(target), None, ctypes.c_ulong(flags), None))
        posix.chdir(folder)

    return enter


def _existing(folder: str) -> str:
    return folder if os.path.isdir(folder) else _existing(os.path.dirname(folder))
