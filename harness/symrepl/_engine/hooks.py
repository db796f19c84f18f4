"""Everything that symrepl changes in a process. Outside a run, each hook passes straight through."""

import builtins
import threading
from collections.abc import Callable
from typing import Any

from symrepl._engine import adapters, concurrency, entropy
from symrepl._engine.actions import HUMAN, Action, perform

_lock = threading.RLock()
_installed: list[bool] = []


def install() -> None:
    """Once per process; after that it only catches up with modules imported since."""
    with _lock:
        if not _installed:
            _installed.append(True)
            entropy.install()
            concurrency.install()
            adapters.install()
            adapters.wrap(builtins, "input", _ask)
        entropy.rebind()


def _ask(ask: Callable[..., str], _: object, args: Any, kwargs: Any) -> str:
    question = str(args[0]) if args else ""
    return perform(Action("human", HUMAN, question), lambda: ask(*args, **kwargs))
