"""What `@record` puts in a function's place. It is async, or a generator, if that is: frameworks look."""

import inspect
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from typing import Any

from symrepl._engine.gate import Scope, no_run
from symrepl._engine.record.run import Execution
from symrepl._engine.record.streams import Ending, Stream, async_relay, chunks_of, follow, relay
from symrepl._engine.scope import entered


class Unrecorded:
    """A run that is not sampled, or made with recording off. What it calls joins it, so no part of it is recorded.

    It ends as a recorded one does, or a thread or task that it left running would never be recorded again.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.scope = no_run()

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = self.begin(args, kwargs)
        return self._await(result) if inspect.iscoroutine(result) else self._followed(result)

    def begin(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            with entered(self.scope):
                return self._function(*args, **kwargs)
        except BaseException:
            self.end()
            raise

    def end(self, ending: Ending | None = None) -> None:
        self.scope.gate.close()

    async def aend(self, ending: Ending) -> None:
        self.end()

    async def _await(self, running: Awaitable[Any]) -> Any:
        try:
            with entered(self.scope):
                return self._followed(await running)
        except BaseException:
            self.end()
            raise

    def _followed(self, result: object) -> object:
        if chunks_of(result) is not None:
            return follow(result, self.scope, self)
        self.end()
        return result


Started = Execution | Unrecorded | Scope
"""A new run, or the scope of the one to join."""


def of_same_kind(function: Callable[..., Any], start: Callable[[], Started]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        started = start()
        if not isinstance(started, Scope):
            return started.call(args, kwargs)
        with entered(started):
            return function(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        started = start()
        if not isinstance(started, Scope):
            return await started.call(args, kwargs)
        with entered(started):
            return await function(*args, **kwargs)

    def stream(*args: Any, **kwargs: Any) -> Stream:
        started = start()
        if not isinstance(started, Scope):
            return Stream(started.begin(args, kwargs), started.scope, started)
        return Stream(function(*args, **kwargs))

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from relay(stream(*args, **kwargs)))

    if inspect.isasyncgenfunction(function):
        return async_relay(stream)
    return generate if inspect.isgeneratorfunction(function) else acall if is_async(function) else call


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
