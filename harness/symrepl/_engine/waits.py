"""Waiting: one body of code for sync and async callers, and the turns in which live answers are handed over."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from time import monotonic as real_monotonic
from typing import Any, TypeAlias, TypeVar

from symrepl._engine.hooks.stack import is_waiting

T = TypeVar("T")
Waits: TypeAlias = Generator[Future[None] | None, None, T]
"""Yields a future to wait for it, or None to let the event loop's other work run, as real I/O would."""

TURN_ROUNDS = 200
"""For how many rounds of its event loop an answer is acted on alone, when recorded and in a replay alike."""
_MAX_ROUNDS = 20
_POLL_SECONDS = 0.0005
_LEAST_PATIENCE, _MOST_PATIENCE = 0.02, 0.25


def block(waits: Waits[T]) -> T:
    try:
        while True:
            if future := next(waits):
                future.result()
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        waits.close()


async def suspend(waits: Waits[T]) -> T:
    try:
        while True:
            future = next(waits)
            if future is None:
                await _give_way()
            elif future.done():
                future.result()
            else:
                await asyncio.wrap_future(future)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        waits.close()


async def awaited(value: Any) -> Any:
    """What a function gave, whether it is sync or async."""
    return await value if inspect.isawaitable(value) else value


def resolved(value: Any) -> Any:
    """`awaited` for sync code, whether or not this thread already runs a loop."""
    if not inspect.isawaitable(value):
        return value
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, awaited(value)).result()


def has_work(loop: asyncio.AbstractEventLoop) -> bool:
    return bool(getattr(loop, "_ready", None))


async def _give_way() -> None:
    loop = asyncio.get_running_loop()
    for _ in range(_MAX_ROUNDS):
        await asyncio.sleep(0)
        if not has_work(loop):
            return


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


class Arrivals:
    """The turns that a run's threads and tasks take. `arrivals_of` tells which run a task belongs to.

    Each acts on one live answer before the next is handed over, as in a replay. Two that arrive together would
    otherwise race through the program, in an order that nothing records.
    """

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
                for _ in range(TURN_ROUNDS):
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
