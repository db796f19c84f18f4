"""Letting a run's threads and tasks act on one live answer before they get the next.

A replay releases answers that way. Two that arrive together would otherwise race through the program, in an order that
nothing records. It costs a short wait, and only where a run's calls overlap.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextvars import Context
from time import monotonic as real_monotonic

from symrepl._engine.hooks.stack import is_waiting
from symrepl._engine.waits import running_loop

_MAX_ROUNDS = 50
_POLL_SECONDS = 0.0005
_LEAST_PATIENCE, _MOST_PATIENCE = 0.02, 0.25


class Arrivals:
    """The turns that a run's threads and tasks take. `arrivals_of` tells which run a task belongs to."""

    def __init__(self, arrivals_of: Callable[[Context], object]) -> None:
        self._arrivals_of = arrivals_of
        self._waiting: list[object] = []
        self._last: object = None
        self._acting: tuple[int, float] | None = None
        """The thread that got the last answer, and when."""
        self._lock = threading.RLock()

    def take_thread_turn(self, began: float) -> None:
        """A quick call is never held up for long: the wait is bounded by the time that it took."""
        me, now = threading.get_ident(), real_monotonic()
        deadline = now + min(_MOST_PATIENCE, _LEAST_PATIENCE + 2 * (now - began))
        while True:
            with self._lock:
                thread, since = self._acting or (me, now)
                if thread == me or now > min(deadline, since + _MOST_PATIENCE) or is_waiting(thread):
                    self._acting = (me, now)
                    return
            time.sleep(_POLL_SECONDS)
            now = real_monotonic()

    def step_aside(self) -> None:
        """This thread has done what it would with its last answer."""
        with self._lock:
            if self._acting is not None and self._acting[0] == threading.get_ident():
                self._acting = None

    async def take_turn(self) -> None:
        loop = running_loop()
        task = loop and asyncio.current_task()
        if loop is not None and self._last not in (None, task):
            self._waiting.append(task)
            try:
                for _ in range(_MAX_ROUNDS):
                    if not self._others_at_work(loop):
                        break
                    await asyncio.sleep(0)
            finally:
                self._waiting.remove(task)
        self._last = task

    def _others_at_work(self, loop: asyncio.AbstractEventLoop) -> bool:
        return any(
            self._arrivals_of(handle._context) is self
            and getattr(handle._callback, "__self__", None) not in self._waiting
            for handle in list(getattr(loop, "_ready", ()))
        )
