"""How the frameworks' adapters change a method, so that a version which they do not fit never breaks a user's run."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from symrepl import adapter
from symrepl.adapter import in_run, note, replaying

Original = Callable[..., Any]
Block = contextlib.AbstractContextManager[object]

# What a wrapper raises on meeting an argument, an attribute or a result that it does not expect.
_MISFITS = (AttributeError, ImportError, LookupError, TypeError, ValueError)


class _Watched:
    """The framework's own method, and what came of the wrapper's call to it."""

    def __init__(self, original: Original) -> None:
        self._original = original
        self.called = self.returned = False
        self.result: Any = None

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._original)

    @property
    def raised(self) -> bool:
        return self.called and not self.returned

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.called, self.returned = True, False
        self.result, self.returned = self._original(*args, **kwargs), True
        return self.result

    async def awaited(self, /, *args: Any, **kwargs: Any) -> Any:
        self.called, self.returned = True, False
        self.result, self.returned = await self._original(*args, **kwargs), True
        return self.result


def wrap(owner: object, name: str, wrapper: Original) -> None:
    """`symrepl.adapter.wrap`, for a wrapper that runs the user's code through `original` and in no other way.

    Where such a wrapper fails by itself, the call goes on without it, and the method still runs only once.
    In a replay or fork the error stands, since the method may be a tool that must not run.
    """

    def call(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
        watched = _Watched(original)
        try:
            return wrapper(watched, instance, args, kwargs)
        except _MISFITS as error:
            if watched.raised or replaying():
                raise
            note_misfit(error)
        return watched.result if watched.returned else original(*args, **kwargs)

    async def acall(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
        watched = _Watched(original)
        try:
            return await wrapper(watched.awaited, instance, args, kwargs)
        except _MISFITS as error:
            if watched.raised or replaying():
                raise
            note_misfit(error)
        return watched.result if watched.returned else await original(*args, **kwargs)

    def note_misfit(error: Exception) -> None:
        note(
            f"the adapter does not fit this version's {getattr(owner, '__name__', type(owner).__name__)}.{name} "
            f"({type(error).__name__}: {error}), so the run may not replay; `symrepl doctor` names the tested versions"
        )

    adapter.wrap(owner, name, acall if inspect.iscoroutinefunction(wrapper) else call)


def within(owner: type, name: str, block: Callable[..., Block]) -> None:
    """In a run, call a method, sync or async, inside `block(self, *args, **kwargs)`."""

    def call(original: Original, instance: Any, args: Any, kwargs: Any) -> Any:
        with block(instance, *args, **kwargs) if in_run() else contextlib.nullcontext():
            return original(*args, **kwargs)

    async def acall(original: Original, instance: Any, args: Any, kwargs: Any) -> Any:
        with block(instance, *args, **kwargs) if in_run() else contextlib.nullcontext():
            return await original(*args, **kwargs)

    wrap(owner, name, acall if inspect.iscoroutinefunction(getattr(owner, name)) else call)


def require_parameter(function: Original, name: str) -> None:
    """For a wrapper that adds an argument: the method's own refusal of it would reach the user."""
    if name not in inspect.signature(function).parameters:
        raise TypeError(f"{function.__qualname__} has no parameter {name}")
