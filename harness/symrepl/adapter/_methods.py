"""Changing a framework's methods, so that a version which an adapter does not fit never breaks a user's run."""

import asyncio
import contextlib
import functools
import inspect
import sys
import threading
import traceback
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakSet

import wrapt

from symrepl._engine.effects.actions import Action, Answer, aperform, perform
from symrepl._engine.hooks.stack import attributes
from symrepl._engine.record.script_result import describe_result
from symrepl._engine.scope import in_run, note, replaying
from symrepl._project.files import is_library

Original = Callable[..., Any]
Block = contextlib.AbstractContextManager[object]

# What a wrapper raises on meeting an argument, an attribute or a result that it does not expect.
_MISFITS = (AttributeError, ImportError, LookupError, TypeError, ValueError)
_changing = threading.RLock()


def wrap(owner: object, name: str, wrapper: Original, *, subclasses: bool = False) -> None:
    """Replace a function or method with `wrapper(original, instance, args, kwargs)`, where `original` is bound.

    Where the wrapper itself fails while recording, the bundle gets a note and the call goes on without it; the method
    still runs only once. In a replay or fork the error stands, since the method may be a tool that must not run.
    With `subclasses`, each override is wrapped too, now or later: the user's own as well.
    """
    is_async = inspect.iscoroutinefunction(wrapper)

    def call(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
        watched = _Watched(original, is_async)
        try:
            return wrapper(watched, instance, args, kwargs)
        except _MISFITS as error:
            if watched.raised or not _is_noted_misfit(error, owner, name):
                raise
        return watched.result if watched.returned else original(*args, **kwargs)

    async def acall(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
        watched = _Watched(original, is_async)
        try:
            return await wrapper(watched, instance, args, kwargs)
        except _MISFITS as error:
            if watched.raised or not _is_noted_misfit(error, owner, name):
                raise
        return watched.result if watched.returned else await original(*args, **kwargs)

    guarded = acall if is_async else call
    _each(owner, name, subclasses, lambda place, _: _replace(place, name, guarded))


def within(owner: object, names: str | Iterable[str], block: Callable[..., Block], *, subclasses: bool = False) -> None:
    """In a run, call these methods, sync or async, inside `block(self, *args, **kwargs)`.

    A generator shares its reader's context, so it enters the block anew for each item. An `asynccontextmanager`
    stays in it from its start to its end.
    """

    def change(place: Any, name: str) -> None:
        def opened(instance: object, args: Any, kwargs: Any) -> Block:
            stack = contextlib.ExitStack()
            if in_run():
                with _noting_misfit(place, name):
                    stack.enter_context(block(instance, *args, **kwargs))
            return stack

        def call(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
            with opened(instance, args, kwargs):
                result = original(*args, **kwargs)
            if isinstance(result, contextlib._AsyncGeneratorContextManager) and in_run():
                return _held(result, functools.partial(opened, instance, args, kwargs))
            if not (isinstance(result, Generator | AsyncGenerator) and in_run()):
                return result
            pull: Original = _pulled if isinstance(result, Generator) else _apulled
            return pull(result, functools.partial(opened, instance, args, kwargs))

        async def acall(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
            with opened(instance, args, kwargs):
                return await original(*args, **kwargs)

        _replace(place, name, acall if _is(inspect.iscoroutinefunction, place, name) else call)

    _each(owner, names, subclasses, change)


def freeze(
    owner: object, names: str | Iterable[str], describe: Callable[..., Action[Any] | None], *, subclasses: bool = False
) -> None:
    """In a run, make each call of these methods the action `describe(self, *args, **kwargs)`, unless that is None.

    They may be sync, async or async generators. A generator is one step, and `save` and `restore` see its last item.
    Given an object, the method is frozen wherever the object has it from, once.
    """

    def change(place: Any, name: str) -> None:
        if not isinstance(place, type):
            place = next((each for each in (place, *type(place).__mro__) if name in _members(each)), place)
        if getattr(_members(place).get(name), "_self_frozen", None) is describe:
            return
        holder = None if isinstance(place, type) or inspect.ismodule(place) else place
        gate: Original = aperform if _is(inspect.iscoroutinefunction, place, name) else perform
        gate = _perform_stream if _is(inspect.isasyncgenfunction, place, name) else gate

        def call(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
            run, action = functools.partial(original, *args, **kwargs), None
            if in_run():
                with _noting_misfit(place, name):
                    action = describe(instance if holder is None else holder, *args, **kwargs)
            return run() if action is None else gate(action, run)

        _replace(place, name, call)
        vars(place)[name]._self_frozen = describe

    _each(owner, names, subclasses, change)


def take_result(
    owner: object, names: str | Iterable[str], read: Callable[[Any], object], *, subclasses: bool = False
) -> None:
    """Tell `describe_result` what `read` finds in each value that these methods return or yield, unless None."""

    def change(place: Any, name: str) -> None:
        def taken(value: Any) -> Any:
            with _noting_misfit(place, name):
                if in_run() and (result := read(value)) is not None:
                    describe_result(result)
            return value

        async def each_taken(stream: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
            async with contextlib.aclosing(stream):
                async for item in stream:
                    yield taken(item)

        def call(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
            value = original(*args, **kwargs)
            return each_taken(value) if isinstance(value, AsyncGenerator) and in_run() else taken(value)

        async def acall(original: Original, instance: object, args: Any, kwargs: Any) -> Any:
            return taken(await original(*args, **kwargs))

        _replace(place, name, acall if _is(inspect.iscoroutinefunction, place, name) else call)

    _each(owner, names, subclasses, change)


def require_parameter(function: Original, name: str) -> None:
    """For a wrapper that adds an argument: the method's own refusal of it would reach the user."""
    if name not in inspect.signature(function).parameters:
        raise TypeError(f"{function.__qualname__} has no parameter {name}")


class _Method(wrapt.CallableObjectProxy):  # type: ignore[type-arg]
    """A wrapped method that is one object however it is reached, as a function is.

    Frameworks ask `type(x).method is Base.method`, and wrapt's own wrapper is a new object at each access.
    """

    def __init__(self, function: Original, around: Original) -> None:
        super().__init__(function)
        self._self_around = around

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not args or args[0] is None:
            return self.__wrapped__(*args, **kwargs)
        return self._self_around(MethodType(self.__wrapped__, args[0]), args[0], args[1:], kwargs)


def _replace(place: Any, name: str, around: Original) -> None:
    found = inspect.getattr_static(place, name, None) if isinstance(place, type) else None
    if found is not None and type(found) in (FunctionType, _Method):
        setattr(place, name, _Method(found, around))
    else:
        wrapt.wrap_function_wrapper(place, name, around)


class _Watched:
    """The framework's own method, and what came of the wrapper's call to it."""

    def __init__(self, original: Original, is_async: bool) -> None:
        self.__wrapped__, self._is_async = original, is_async
        self.raised = self.returned = False
        self.result: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_async:
            return self._awaited(args, kwargs)
        self.raised = True
        return self._gave(self.__wrapped__(*args, **kwargs))

    async def _awaited(self, args: Any, kwargs: Any) -> Any:
        self.raised = True
        return self._gave(await self.__wrapped__(*args, **kwargs))

    def _gave(self, result: Any) -> Any:
        self.result, self.returned, self.raised = result, True, False
        return result


@contextlib.contextmanager
def _noting_misfit(owner: object, name: str) -> Iterator[None]:
    try:
        yield
    except _MISFITS as error:
        if replaying():
            raise
        _note_misfit(error, owner, name)


def _is_noted_misfit(error: Exception, owner: object, name: str) -> bool:
    """An error is no misfit if it came from an action, or from the user's code, however the wrapper reached them."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames]
    own = ("symrepl", *packages[:1])
    if replaying() or any(
        frame.f_code in (perform.__code__, aperform.__code__)
        or not (package in own or is_library(frame.f_code.co_filename))
        for frame, package in zip(frames, packages, strict=True)
    ):
        return False
    _note_misfit(error, owner, name)
    return True


def _note_misfit(error: Exception, owner: object, name: str) -> None:
    note(
        f"the adapter does not fit this version's {getattr(owner, '__name__', type(owner).__name__)}.{name} "
        f"({type(error).__name__}: {error}), so the run may not replay; `symrepl doctor` names the tested versions"
    )


def _members(place: object) -> Any:
    return getattr(place, "__dict__", {})


def _is(kind: Callable[[Any], bool], place: object, name: str) -> bool:
    """An override may be a plain function that returns what the method that it overrides would."""
    return any(kind(getattr(each, name, None)) for each in (place.__mro__ if isinstance(place, type) else [place]))


def _each(owner: Any, names: str | Iterable[str], subclasses: bool, change: Callable[[Any, str], object]) -> None:
    with _changing:
        for name in [names] if isinstance(names, str) else names:
            before = _members(owner).get(name)
            (functools.partial(_each_override, change) if subclasses else change)(owner, name)
            if inspect.ismodule(owner) and before is not None:
                _rebind(name, before, vars(owner)[name])


def _rebind(name: str, before: object, after: object) -> None:
    """Catch up with each `from module import name` that has run already."""
    for module in list(sys.modules.values()):
        if (names := attributes(module)).get(name) is before:
            names[name] = after


def _each_override(change: Callable[[Any, str], object], base: Any, name: str) -> None:
    """`base`, and each subclass that defines the method or has it from a mixin."""
    _each_class(base, lambda cls: _home(base, cls, name) and change(cls, name))


def _home(base: type, cls: type, name: str) -> type | None:
    """Where `cls` has a method from, unless it is abstract or comes from a parent that is, or is below, `base`."""
    home = next((each for each in cls.__mro__ if name in vars(each)), None)
    if home is None or getattr(vars(home)[name], "__isabstractmethod__", False):
        return None
    return home if home is cls or base not in home.__mro__ else None


def _each_class(base: Any, visit: Callable[[type], object]) -> None:
    """`base` and its subclasses, now or later."""
    seen: WeakSet[type] = WeakSet()

    def cover(cls: Any) -> None:
        if cls in seen:
            return
        seen.add(cls)
        visit(cls)
        for subclass in cls.__subclasses__():
            cover(subclass)

    earlier = vars(base).get("__init_subclass__")

    def on_subclass(cls: Any, /, **options: Any) -> None:
        (earlier.__get__(None, cls) if earlier else super(base, cls).__init_subclass__)(**options)
        cover(cls)

    cover(base)
    base.__init_subclass__ = classmethod(on_subclass)


@contextlib.asynccontextmanager
async def _held(
    manager: contextlib.AbstractAsyncContextManager[Any], opened: Callable[[], Block]
) -> AsyncGenerator[Any, None]:
    with opened():
        async with manager as value:
            yield value


def _pulled(stream: Generator[Any, Any, Any], opened: Callable[[], Block]) -> Generator[Any, Any, Any]:
    with contextlib.closing(stream):
        sent = None
        while True:
            with opened():
                try:
                    item = stream.send(sent)
                except StopIteration as stop:
                    return stop.value
            sent = yield item


async def _apulled(stream: AsyncGenerator[Any, Any], opened: Callable[[], Block]) -> AsyncGenerator[Any, Any]:
    async with contextlib.aclosing(stream):
        sent = None
        while True:
            with opened():
                try:
                    item = await stream.asend(sent)
                except StopAsyncIteration:
                    return
            sent = yield item


async def _perform_stream(action: Action[Any], stream: Original) -> AsyncGenerator[Any, None]:
    """One step, whose answer is the stream's last item. While it runs, the items are passed on as they come."""
    ready: asyncio.Queue[Any] = asyncio.Queue()
    finished, exhausted = object(), asyncio.Event()

    async def run() -> list[Any]:
        items = []
        async for item in stream():
            items.append(item)
            ready.put_nowait(item)
        exhausted.set()
        return items

    def save(items: list[Any]) -> Answer:
        if not items:
            return Answer(None, detail={"before": []})
        answer = action.save(items[-1])
        return replace(answer, detail={"before": items[:-1], "last": answer.detail})

    def restore(answer: Answer) -> list[Any]:
        detail = answer.detail or {"before": [], "last": None}
        return [*detail["before"], action.restore(replace(answer, detail=detail["last"]))] if "last" in detail else []

    step = asyncio.ensure_future(aperform(replace(action, save=save, restore=restore), run))
    step.add_done_callback(lambda _: ready.put_nowait(finished))
    try:
        passed_on = 0
        while (item := await ready.get()) is not finished:
            passed_on += 1
            yield item
        for item in step.result()[passed_on:]:
            yield item
    finally:
        if not exhausted.is_set():  # A reader may stop at the last item, and the step is whole all the same.
            step.cancel()
