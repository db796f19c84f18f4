"""A store that outlives a run, such as a checkpointer: a replay finds it as the recording did, and never changes it."""

import contextlib
import functools
import hashlib
import inspect
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar
from weakref import WeakKeyDictionary, proxy

import wrapt

from symrepl._engine.effects.lookups import remember
from symrepl._engine.scope import any_guard, current, muted, note, replaying
from symrepl.adapter._methods import Original, _each, _is
from symrepl.adapter._run import Recording

_busy: ContextVar[bool] = ContextVar("symrepl_shadow", default=False)
"""Set while a call is served: a store calls its own methods, and its stand-in is a store too."""

_covered: set[tuple[type, type]] = set()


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
            return await _resolved(getattr(self.store, name)(*args, **kwargs))

    async def on(self, target: object, name: str | None = None) -> Any:
        """Make the same call on another object."""
        with muted():
            return await _resolved(getattr(target, name or self.name)(*self._args, **self._kwargs))


@dataclass
class _Shadows:
    """Those of one run, each with the stores that it serves, so that no id is used again."""

    recorded: Recording | None = None
    by_place: dict[object, "Shadow"] = field(default_factory=dict)
    stores: dict[int, object] = field(default_factory=dict)
    names: Counter[str] = field(default_factory=Counter)


_of_run: WeakKeyDictionary[object, _Shadows] = WeakKeyDictionary()


class Shadow:
    """What stands in for one store during one run. Its coroutines must not suspend unless `call.is_async`."""

    methods: ClassVar[tuple[str, ...]]

    def __init__(self, shadows: _Shadows) -> None:
        self._shadows = shadows
        self._loaded: set[str] = set()
        self.written: set[Any] = set()
        """For the subclass to note what the run has changed, which is then no part of the original."""
        self.start()

    @classmethod
    def cover(cls, owner: type) -> None:
        """Stand in for each store of this class and its subclasses."""
        if (cls, owner) not in _covered:  # Each time would add to the owner's `__init_subclass__`.
            _each(owner, cls.methods, True, functools.partial(_cover, cls))
            _covered.add((cls, owner))

    @staticmethod
    def place(store: Any) -> Hashable:
        """Equal for two objects that reach the same data."""
        return id(store)

    def start(self) -> None:
        """Make the empty stand-in."""

    async def load(self, call: StoreCall) -> None:
        """Before each call, recorded or not: ask for the `original` of what it touches, and fill the stand-in."""

    async def observe(self, call: StoreCall, result: Any) -> None:
        """While recording, after each call."""

    async def answer(self, call: StoreCall) -> Any:
        """In a replay or fork, in place of each call."""
        raise NotImplementedError

    async def original(self, key: object, read: Callable[[], Any]) -> list[Any]:
        """What the store held under `key` when the recorded run first asked, as a list of one.

        Empty while recording, and after the first time. `read` is called where the recording has no answer.
        """
        name, shadows = self.name(key), self._shadows
        if name in self._loaded:
            return []
        kept = f"{name} {shadows.names[name]}"  # Another store may have the same key.
        found = self.readings(kept)[:1] or [await _resolved(read())]
        if name in self._loaded:  # Another task was quicker.
            return []
        self._loaded.add(name)
        shadows.names[name] += 1
        remember(kept, found[0])
        return found if shadows.recorded else []

    def name(self, key: object) -> str:
        """For a reading. Its name is not redacted, and a key may hold a user's id or words."""
        return f"{type(self).__name__} {hashlib.sha256(ascii(key).encode()).hexdigest()[:16]}"

    def readings(self, name: str) -> list[Any]:
        """All that the recorded run stored under this name with `remember`."""
        return self._shadows.recorded.readings(name) if self._shadows.recorded else []


def _shadows() -> _Shadows | None:
    """A replay's last beyond its end, for its check."""
    if _busy.get():
        return None
    if replaying():
        playback = getattr(any_guard(), "playback", None)
        return None if playback is None else _of_run.setdefault(playback, _Shadows(Recording(proxy(playback))))
    scope = current()
    return None if scope is None else scope.gate.part(_new_shadows)


def _new_shadows(gate: object) -> _Shadows:
    return _Shadows()


def _cover(kind: type[Shadow], place: type, name: str) -> None:
    if getattr(vars(place).get(name), "_self_shadow", None) is kind:
        return
    is_async = _is(inspect.iscoroutinefunction, place, name) or _is(inspect.isasyncgenfunction, place, name)
    deliver: Original = (lambda served: served()) if is_async else _finished
    deliver = _items if _is(inspect.isgeneratorfunction, place, name) else deliver
    deliver = _async_items if _is(inspect.isasyncgenfunction, place, name) else deliver

    def call(original: Original, store: object, args: Any, kwargs: Any) -> Any:
        if (shadows := _shadows()) is None:
            return original(*args, **kwargs)
        bound = inspect.signature(original).bind(*args, **kwargs)
        bound.apply_defaults()
        shadows.stores[id(store)], where = store, (kind, kind.place(store))
        shadow = shadows.by_place.get(where) or shadows.by_place.setdefault(where, kind(shadows))
        asked = StoreCall(store, name, dict(bound.arguments), is_async, args, kwargs)
        return deliver(functools.partial(_serve, shadow, asked, None if shadows.recorded else original))

    wrapt.wrap_function_wrapper(place, name, call)
    vars(place)[name]._self_shadow = kind


async def _serve(shadow: Shadow, call: StoreCall, real: Original | None) -> Any:
    token = _busy.set(True)
    try:
        if real is None:
            await shadow.load(call)
            return await shadow.answer(call)
        with _noting_failure(call):
            await shadow.load(call)
        with muted():
            result = await _resolved(real(*call._args, **call._kwargs))
        with _noting_failure(call):
            await shadow.observe(call, result)
        return result
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed from another context.
            _busy.reset(token)


@contextlib.contextmanager
def _noting_failure(call: StoreCall) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        note(f"what {type(call.store).__name__} holds could not be stored ({error!r}), so the run may not replay")


async def _resolved(value: Any) -> Any:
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
