"""Everything that symrepl changes in a process. Outside a run, each hook passes straight through."""

import builtins
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from symrepl._engine.effects.actions import HUMAN, Action, perform
from symrepl._engine.hooks import adapters, concurrency, entropy, escapes
from symrepl._engine.hooks.stack import frames

_lock = threading.RLock()
_installed: list[bool] = []

if hasattr(os, "register_at_fork"):  # The thread that holds it does not live on in the new process.
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def install() -> None:
    """Once per process; after that it only catches up with modules imported since."""
    with _lock:
        if not _installed:
            _installed.append(True)
            entropy.install()
            concurrency.install()
            escapes.install()
            adapters.install()
            adapters.wrap(builtins, "input", _ask)
        _catch_up(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _catch_up(modules: int) -> None:
    """Every run asks, and going through thousands of modules is of use only when there are more of them."""
    entropy.rebind()


def _ask(ask: Callable[..., str], _: object, args: Any, kwargs: Any) -> str:
    if _debugger_asks():
        return ask(*args, **kwargs)
    question = str(args[0]) if args else ""
    return perform(Action("human", HUMAN, question), lambda: ask(*args, **kwargs))


def _debugger_asks() -> bool:
    """pdb reads its commands with `input`, and they are no part of the run."""
    bdb = sys.modules.get("bdb")
    callers = [frame for frame in itertools.islice(frames(), 6) if frame.f_globals.get("__name__") in ("cmd", "pdb")]
    return bdb is not None and any(isinstance(frame.f_locals.get("self"), bdb.Bdb) for frame in callers)
