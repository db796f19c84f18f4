"""One run's containment, and how far the code that is running now may reach."""

import contextlib
import copy
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NoReturn

from symrepl._engine.containment.overlay import MAX_FOLDER_BYTES, Overlay, TooLargeError
from symrepl._engine.hooks.stack import frames
from symrepl._engine.scope import any_guard

FILES = "files"
"""As an allowance: the program writes to the real files."""
Reach = Literal["scratch", "either", "real", "own"]
"""Where a write lands. `either` is the scratch copy where the run has one, and else the real file.

Declared state is always the copy, but for what is symrepl's `own` or no part of the run.
"""
# symrepl's own writes are the bundle of a fork, and a worker's report.
_OWN = (
    "symrepl._base",
    "symrepl._bundle",
    "symrepl._project",
    "symrepl._engine.record.recorder",
    "symrepl._runner.worker",
)
_UNHOOKED = ("posix", "nt", "_io", "_sqlite3")


class _Thread(threading.local):
    busy = False
    """A hook is at work, and its own calls go straight through."""


_thread = _Thread()


class Containment:
    """A run's scratch layer, with its guard's word on who may write where.

    `reach` gives None for code that is none of the run's. `refuse` takes what was tried, and the way out.
    """

    def __init__(self, reach: Callable[[], Reach | None], refuse: Callable[[str, str], NoReturn]) -> None:
        self.overlay = Overlay()
        self.reach = reach
        self.closed = False
        self.has_stores = False
        """Some of the declared state lies in no file."""
        self.trusts_processes = False
        """The user lets processes run that may reach the real state."""
        self.afterwards = contextlib.ExitStack()
        """Hands back to the user's process what the run leaves open."""
        self.refuse_with = refuse

    def refuse(self, what: str, way_out: str) -> NoReturn:
        self.refuse_with(what, f"{way_out}, or let the program write to the real files with --allow {FILES}")

    @property
    def is_working(self) -> bool:
        return _thread.busy

    def require_trust(self, what: str) -> None:
        """For a process that cannot be led to the copies of the declared state."""
        if (self.overlay.pinned or self.has_stores) and not self.trusts_processes:
            way_out = "Do that work in Python or, if the process cannot reach the real state, add --allow subprocess"
            self.refuse_with(f"{what}, which cannot be shown the copy of the state", way_out)

    def writes(self) -> Reach:
        """Where a write from here lands."""
        reach = self.reach()
        if reach is None or _is_symrepls():
            return "own"
        if self.closed and reach == "scratch":
            self.refuse("a write after the end of the run", "Wait for this thread or task before the run returns")
        return reach

    @contextlib.contextmanager
    def working(self) -> Iterator[Overlay]:
        """For a hook's own work on the disk."""
        was_busy, _thread.busy = _thread.busy, True
        try:
            with self.overlay.lock:
                yield self.overlay
        except OSError as error:
            if isinstance(error.filename, str):
                error.filename = self.overlay.as_named(error.filename)
            raise
        except TooLargeError as error:
            what = f"a scratch copy of {error}, which holds over {MAX_FOLDER_BYTES >> 30} GiB"
            self.refuse(what, "Work in a smaller folder")
        finally:
            _thread.busy = was_busy

    def close(self) -> None:
        with self.working() as overlay, contextlib.closing(overlay), self.afterwards:
            self.closed = True
            with contextlib.suppress(OSError):
                folder = overlay.as_named(os.getcwd())
                while not os.path.isdir(folder):
                    folder = os.path.dirname(folder)
                os.chdir(folder)
        overlay.root = ""


def containment_here() -> Containment | None:
    """That of the run which this code belongs to."""
    containment: Containment | None = getattr(any_guard(), "containment", None)
    return None if containment is None or _thread.busy or containment.reach() is None else containment


def _is_symrepls() -> bool:
    for frame in frames():
        name = getattr(frame.f_globals.get("__spec__"), "name", "")
        if name.partition(".")[0] not in sys.stdlib_module_names and not name.startswith(__package__):
            return name.startswith(_OWN)
    return False


class Hook:
    """Stands in for a built-in function. In a contained run it calls `handler(containment, real, *arguments)`."""

    def __init__(self, real: Callable[..., Any], handler: Callable[..., Any]) -> None:
        self.__wrapped__, self._handler = real, handler
        self.__module__, self.__doc__, self.__qualname__ = real.__module__, real.__doc__, real.__name__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (containment := containment_here()) is None:
            return self.__wrapped__(*args, **kwargs)
        return self._handler(containment, self.__wrapped__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        return copy.copy, (self.__wrapped__,)

    # Sets such as `os.supports_dir_fd` hold the real function.
    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


def hook_everywhere(handlers: Iterable[tuple[Callable[..., Any], Callable[..., Any]]]) -> None:
    """Replace each function under every name that a module has for it, as after `from os import remove`."""
    hooks = {id(real): Hook(real, handler) for real, handler in handlers}
    for name, module in list(sys.modules.items()):
        if name not in _UNHOOKED and type(module) is type(sys):
            names = vars(module)
            names.update({key: hooks[id(value)] for key, value in list(names.items()) if id(value) in hooks})
    # From Python 3.13 on, pathlib's globbing keeps its own.
    if globber := getattr(sys.modules.get("glob"), "_StringGlobber", None):
        for key in vars(globber).keys() & {"scandir", "lstat"}:
            setattr(globber, key, staticmethod(hooks.get(id(getattr(globber, key)), getattr(globber, key))))
