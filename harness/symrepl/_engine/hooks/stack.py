"""What a stack tells: whose code is running, and whether a thread is waiting."""

import gc
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import FrameType
from typing import Any

from symrepl._project.files import is_library

_POLLING = ("selectors.py", "select")
_BLOCKING = {
    ("threading.py", "wait"),
    ("threading.py", "join"),
    ("threading.py", "_wait_for_tstate_lock"),
    ("threading.py", "_shutdown"),
    ("thread.py", "_worker"),
    ("sleeps.py", "__call__"),
    ("entropy.py", "_sleep"),
    _POLLING,
}
"""Where a thread waits for others. Entering a lock does not count: whoever asks may be the one that holds it."""
# Empty unless some import is in progress, which spares nearly every caller a walk up the stack.
_imports_in_progress = vars(sys.modules["_frozen_importlib"])["_module_locks"]
_collector_lock = threading.RLock()

if hasattr(os, "register_at_fork"):  # Or the new process might be left without a collector.
    os.register_at_fork(
        before=_collector_lock.acquire, after_in_parent=_collector_lock.release, after_in_child=_collector_lock.release
    )


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_own(names: Mapping[str, Any], package: str = "") -> bool:
    """Whether these are the globals of the user's own code. The recorded `package` is, also where it is installed."""
    top, file = str(names.get("__name__")).partition(".")[0], names.get("__file__")
    if top in ("symrepl", "symrepl_adapters"):
        return False
    return top == package or (not is_library(file) if isinstance(file, str) else top == "__main__")


def is_own_class(cls: type, package: str = "") -> bool:
    return is_own(attributes(sys.modules.get(str(cls.__module__))), package)


def attributes(value: object) -> dict[str, Any]:
    """As `vars`, but no proxy is asked."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if type(found) is dict else {}


def module_being_run() -> FrameType | None:
    """The innermost module whose top level is running."""
    return next(
        (frame for frame in frames() if frame.f_code.co_name == "<module>" and frame.f_code.co_filename != "<string>"),
        None,
    )


def importing_library() -> bool:
    """What a library does on import is no part of a run: whether it happens depends on what ran before."""
    if not _imports_in_progress:
        return False
    frame = module_being_run()
    return frame is not None and frame.f_globals.get("__name__") != "__main__" and is_library(frame.f_code.co_filename)


def is_waiting(thread: int, in_loop: bool = False) -> bool:
    """`in_loop`: an event loop also polls between two pieces of work, so that does not count."""
    frame = _current_frames().get(thread)
    if frame is None:
        return True
    place = (PurePath(frame.f_code.co_filename).name, frame.f_code.co_name)
    return place in _BLOCKING and not (in_loop and place == _POLLING) and not _starts_a_thread(frame)


def _starts_a_thread(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code.co_name == "wait":
        frame = frame.f_back
    return frame is not None and frame.f_code.co_qualname == "Thread.start"


def _current_frames() -> dict[int, FrameType]:
    """Python 3.11 deadlocks if a collection that starts inside this call frees a `threading.local`."""
    if sys.version_info >= (3, 12):
        return sys._current_frames()
    with _collector_lock:
        collecting = gc.isenabled()
        try:
            gc.disable()
            return sys._current_frames()
        finally:
            if collecting:
                gc.enable()
