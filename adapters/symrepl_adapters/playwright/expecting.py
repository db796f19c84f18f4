"""`expect_popup`, `expect_download` and the like: whether the event came in time is a race, so it is recorded."""

import asyncio
from collections.abc import Callable
from typing import Any

from symrepl.adapter import in_run, recalled, remember
from symrepl_adapters.playwright.driving import api, is_aside

_PATIENCE_MILLISECONDS = 30_000
_CAME = ""


def expect(method: str, original: Callable[..., Any], target: Any, args: Any, kwargs: Any) -> Any:
    if is_aside() or not in_run():
        return original(*args, **kwargs)
    name, timeout_error = f"outcome of {method}", api(target).TimeoutError

    def note(event: asyncio.Future[Any]) -> None:
        error = None if event.cancelled() else event.exception()
        remember(name, str(error) if isinstance(error, timeout_error) else _CAME)

    recorded = recalled(name)
    if recorded == _CAME:
        given = kwargs.get("timeout")
        kwargs = kwargs | {"timeout": _PATIENCE_MILLISECONDS + (given if isinstance(given, int | float) else 0)}
    waiting = original(*args, **kwargs)
    if recorded:
        # After its first step: a task cancelled before that never awaits what it holds, and Python warns.
        target._loop.call_soon(waiting._event._future.cancel)
        waiting._event._future = target._loop.create_future()
        waiting._event._future.set_exception(timeout_error(recorded))
    if recorded is None:
        waiting._event._future.add_done_callback(note)
    else:
        remember(name, recorded)
    return waiting
