"""Sleeps in a replay: skipped where waiting can change nothing, and else kept in their place among the answers."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from symrepl._engine.hooks import entropy
from symrepl._engine.hooks.stack import frames, is_own
from symrepl._engine.playback import playback_of
from symrepl._engine.playback.playback import Playback
from symrepl._engine.scope import current
from symrepl._engine.waits import running_loop

_RELAYS = (__name__, entropy.__name__)


def install() -> None:
    """For good. A process that symrepl did not start puts the two functions back afterwards."""
    real_sleep, real_async_sleep = time.sleep, asyncio.sleep

    class Sleep:  # No function: like the built-in, it must not bind where a class stores it.
        __name__ = "sleep"

        def __call__(self, seconds: float, /) -> None:
            if not seconds > 0 or _needless():
                return real_sleep(min(seconds, 0))
            with nullcontext() if running_loop() else _in_its_place(seconds):
                return _stay_asleep(real_sleep, seconds)

    async def sleep(delay: float, result: Any = None) -> Any:
        if not delay > 0 or _needless():
            return await real_async_sleep(min(delay, 0), result)
        with _in_its_place(delay):
            return await real_async_sleep(delay, result)

    time.sleep, asyncio.sleep = Sleep(), sleep  # type: ignore[assignment]


def _stay_asleep(real_sleep: Callable[[float], None], seconds: float) -> None:
    """A frame by which `is_waiting` knows a sleeping thread."""
    real_sleep(seconds)


def _replaying() -> Playback | None:
    scope = current()
    playback = playback_of(scope.gate) if scope and scope.within is None else None
    return None if playback is None or playback.is_live else playback


def _needless() -> bool:
    scope, playback = current(), _replaying()
    if scope is None or playback is None:
        return False
    return scope.lane.backing_off or (playback.order.alone() and not playback.has_cancelled_calls)


def _in_its_place(seconds: float) -> AbstractContextManager[None]:
    """Only a sleep in the user's own code: a library's is a poll, or comes before a call, which has its own place."""
    playback = _replaying()
    if playback is None:
        return nullcontext()
    callers = (frame.f_globals for frame in frames() if frame.f_globals.get("__name__") not in _RELAYS)
    package = playback.bundle.header.entry.module.partition(".")[0]
    return playback.order.paused(seconds) if is_own(next(callers, {}), package) else nullcontext()
