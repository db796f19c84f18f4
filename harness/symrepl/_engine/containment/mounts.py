"""A mount namespace in which one process finds the copies of the declared state under their real paths."""

import ctypes
import os
import sys
from collections.abc import Callable

from symrepl._engine.containment.overlay import Overlay

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000


def entering(overlay: Overlay, folder: str) -> Callable[[], None] | None:
    """What a new process calls before it starts its program, in `folder`. None where that cannot work.

    A database's journal appears beside it, so for a file its whole folder is exchanged.
    """
    places = {path if os.path.isdir(overlay.visible(path)) else os.path.dirname(path) for path in overlay.pinned}
    tops = [_existing(place) for place in places]
    tops = sorted({top for top in tops if not any(top.startswith(os.path.join(other, "")) for other in tops)})
    if sys.platform != "linux" or any(overlay.root.startswith(os.path.join(top, "")) for top in tops):
        return None
    binds = [(overlay.whole(top, with_installed=False), top) for top in tops]
    for real in (real for top in tops for real in overlay.left_out_of(top)):
        if os.path.isdir(real):
            os.makedirs(overlay.room_for(real), exist_ok=True)
            binds.append((real, real))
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
        for source, (_, target) in zip(sources, binds, strict=True):
            check(libc.mount(source, os.fsencode(target), None, ctypes.c_ulong(_BIND | _RECURSIVE), None))
        posix.chdir(folder)

    return enter


def _existing(folder: str) -> str:
    return folder if os.path.isdir(folder) else _existing(os.path.dirname(folder))
