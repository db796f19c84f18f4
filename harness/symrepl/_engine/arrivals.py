"""Letting a run's tasks act on one live answer before they get the next.

A replay releases answers that way. Two that arrive in the same turn of the event loop would otherwise race through the
framework, in an order that nothing records. It costs a few turns of the loop, and only where a run's calls overlap.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context

from symrepl._engine.waits import running_loop

_MAX_ROUNDS = 50


class Arrivals:
    def __init__(self, is_of_run: Callable[[Context], bool]) -> None:
        self._is_of_run = is_of_run
        self._waiting: list[object] = []
        self._last: object = None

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
            self._is_of_run(handle._context) and getattr(handle._callback, "__self__", None) not in self._waiting
            for handle in list(getattr(loop, "_ready", ()))
        )
