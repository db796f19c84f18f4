"""One body of code for both of Playwright's APIs: coroutines that, with the sync API, never suspend."""

import asyncio
import contextlib
import inspect
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from symrepl.adapter import muted

T = TypeVar("T")
_aside: ContextVar[bool] = ContextVar("symrepl_playwright", default=False)
_POLL_SECONDS = 0.01


def is_sync(thing: object) -> bool:
    return type(thing).__module__.startswith("playwright.sync_api")


def kind(thing: object) -> str | None:
    """The class of one of Playwright's objects, such as "Page"."""
    cls = type(thing)
    return cls.__name__ if cls.__module__.startswith(("playwright.sync_api", "playwright.async_api")) else None


def api(thing: object) -> Any:
    return sys.modules["playwright.sync_api" if is_sync(thing) else "playwright.async_api"]


async def done(value: Any) -> Any:
    """The result of a call to either API."""
    return await value if inspect.isawaitable(value) else value


def drive(thing: object, work: Coroutine[Any, Any, T]) -> T | Coroutine[Any, Any, T]:
    """What a method of `thing` returns: the result, or a coroutine for it."""
    if not is_sync(thing):
        return work
    try:
        work.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a call to Playwright's sync API waited for the event loop")


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """Playwright's calls inside, and in the tasks begun inside, are not the program's own sequence of calls."""
    token = _aside.set(True)
    try:
        yield
    finally:
        _aside.reset(token)


def is_aside() -> bool:
    return _aside.get()


async def pause(thing: Any) -> None:
    """Let Playwright handle the browser's messages for a moment."""
    with muted():
        sleep = asyncio.sleep(_POLL_SECONDS)
        await done(thing._sync(sleep) if is_sync(thing) else sleep)


async def until(thing: object, condition: Callable[[], Any], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not await done(condition()):
        if time.monotonic() > deadline:
            return False
        await pause(thing)
    return True
