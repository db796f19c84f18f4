"""Not waiting in a replay, where waiting can change nothing."""

import asyncio
import time
from typing import Any

from symrepl._engine.playback import playback_of
from symrepl._engine.scope import current


def install() -> None:
    """For good. A process that symrepl did not start puts the two functions back afterwards."""
    real_sleep, real_async_sleep = time.sleep, asyncio.sleep

    class Sleep:  # No function: like the built-in, it must not bind where a class stores it.
        __name__ = "sleep"

        def __call__(self, seconds: float, /) -> None:
            real_sleep(0 if seconds > 0 and _needless() else seconds)

    async def sleep(delay: float, result: Any = None) -> Any:
        return await real_async_sleep(0 if delay > 0 and _needless() else delay, result)

    time.sleep, asyncio.sleep = Sleep(), sleep  # type: ignore[assignment]


def _needless() -> bool:
    scope = current()
    playback = playback_of(scope.gate) if scope else None
    if scope is None or playback is None or playback.is_live or scope.within is not None:
        return False
    return scope.lane.backing_off or (playback.order.alone() and not playback.has_cancelled_calls)
