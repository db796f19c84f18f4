"""A call of a store's method, served by one coroutine whether the method is sync, async or a generator."""

import contextlib
import inspect
import operator
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from symrepl._engine.scope import muted
from symrepl.adapter._methods import Original, _is


@dataclass(frozen=True)
class StoreCall:
    """One call of a store's method. Each of its own methods gives a generator's items as a list."""

    store: Any
    name: str
    arguments: dict[str, Any]
    """By name, with the defaults."""
    is_async: bool
    _args: tuple[Any, ...]
    _kwargs: dict[str, Any]

    async def ask(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method of the real store, outside the run. Only ever ask it to read."""
        with muted():
            return await resolved(getattr(self.store, name)(*args, **kwargs))

    async def on(self, target: object, name: str | None = None) -> Any:
        """Make the same call on another object."""
        with muted():
            return await resolved(getattr(target, name or self.name)(*self._args, **self._kwargs))


def delivery(cls: type, name: str, *, as_list: bool) -> tuple[bool, Original]:
    """Whether the method is async, and what turns a coroutine function into a result of the method's own kind."""
    if as_list and _is(inspect.isasyncgenfunction, cls, name):
        return True, _async_items
    if as_list and _is(inspect.isgeneratorfunction, cls, name):
        return False, _items
    return (True, operator.call) if _is(inspect.iscoroutinefunction, cls, name) else (False, _finished)


async def called(method: Original, call: StoreCall) -> Any:
    result = method(*call._args, **call._kwargs)
    return await result if call.is_async else result


async def resolved(value: Any) -> Any:
    if isinstance(value, AsyncGenerator):
        return [item async for item in value]
    return await value if isinstance(value, Awaitable) else list(value) if isinstance(value, Generator) else value


def _finished(served: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    with contextlib.closing(served()) as running:
        try:
            running.send(None)
        except StopIteration as stop:
            return stop.value
    raise RuntimeError("A shadow suspended in a call that is not async.")


def _items(served: Callable[[], Coroutine[Any, Any, Any]]) -> Iterable[Any]:
    yield from _finished(served)


async def _async_items(served: Callable[[], Coroutine[Any, Any, Any]]) -> AsyncGenerator[Any, None]:
    for item in await served():
        yield item
