"""A store that outlives a run, such as a checkpointer: a replay finds it as the recording did, and never changes it."""

import contextlib
import copy
import functools
import inspect
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar
from weakref import WeakKeyDictionary, proxy

from symrepl._bundle.values import NotRebuildableError
from symrepl._engine.effects.lookups import recalled, remember
from symrepl._engine.gate import Passage
from symrepl._engine.hooks.stack import attributes, is_own_class
from symrepl._engine.scope import any_guard, any_scope, current, muted, note, replaying
from symrepl.adapter._address import address
from symrepl.adapter._methods import Original, _changing, _each_class, _home, _replace
from symrepl.adapter._run import Recording, in_tool
from symrepl.adapter._store_call import StoreCall, called, delivery, resolved

_busy: ContextVar[bool] = ContextVar("symrepl_shadow", default=False)
"""Set while a call is served: a store calls its own methods, and its stand-in is a store too."""

_covered: set[tuple[type, type]] = set()
_KEYS = "a store's key"
_NO_DATA = ("open", "connect", "close", "aclose", "model_post_init")


class _Shadows:
    """Those of one run."""

    def __init__(self, playback: Any = None) -> None:
        self.recorded = None if playback is None else Recording(playback)
        self._playback = playback
        self.by_place: dict[object, Shadow] = {}
        self.places: dict[int, Hashable] = {}
        self.views: dict[int, Hashable] = {}
        self.kept: list[object] = []
        """Whatever has its id in a place, so that no id is used again."""
        self.counts: Counter[object] = Counter()
        self.changed: set[type] = set()
        """The kinds of store that a fork has written to since it left the recording."""
        self._recorded_keys: dict[str, int] = dict(self.recorded.readings(_KEYS) if self.recorded else ())
        self._numbers = itertools.count(max(self._recorded_keys.values(), default=0) + 1)
        self._keys: dict[str, int] = {}

    @property
    def served(self) -> list[Passage]:
        """Not kept here: each leads back to the playback, which would then never be freed."""
        served: list[Passage] = [] if self._playback is None else self._playback.served
        return served

    def of(self, kind: "type[Shadow]", store: object) -> "Shadow":
        if id(store) not in self.places:
            self.kept.append((store, dict(attributes(store))))
            self.views[id(store)], self.places[id(store)] = kind.view(store), kind.place(store)
        where = kind, self.places[id(store)], self.views[id(store)]
        return self.by_place.get(where) or self.by_place.setdefault(where, kind(self))

    def number(self, key: str) -> int:
        """A key may hold a user's id or words. So it is kept as a value, which redacting and scrubbing reach."""
        if key not in self._keys:
            remember(_KEYS, (key, self._keys.setdefault(key, self._recorded_keys.get(key) or next(self._numbers))))
        return self._keys[key]


_of_run: WeakKeyDictionary[object, _Shadows] = WeakKeyDictionary()


class Shadow:
    """What stands in for one store during one run. Its coroutines must not suspend unless `call.is_async`.

    A public method that it does not know never reaches the store in a replay or fork. It gets the recorded answer,
    and is refused where that would lack a fork's own writes.
    """

    base: ClassVar[type]
    """The framework's class or protocol. Its own methods are built on `methods`."""
    methods: ClassVar[tuple[str, ...]]
    writes: ClassVar[tuple[str, ...]] = ()
    """Those of `methods` that change the data. What a frozen tool did with them is done again."""
    exact: ClassVar[tuple[str, ...]] = ()
    """Reads that the stand-in only imitates, and which so get their recorded answers until a fork goes live."""
    inert: ClassVar[tuple[str, ...]] = ()
    """Other methods, which change nothing that `methods` read. With no recorded answer they give None."""
    passes: ClassVar[tuple[str, ...]] = ()
    """What reaches the data only through `methods`, each as `method`, `Class.method` or a whole `Class`."""

    def __init__(self, shadows: _Shadows) -> None:
        self._shadows = shadows
        self._journal: str | None = None
        self._unfiled: list[object] = []
        self._due: list[Any] = []
        self._restart(0)

    def _restart(self, caught_up: int) -> None:
        self._caught_up = caught_up
        self._loaded: set[str] = set()
        self.written: set[Any] = set()
        """For the subclass to note what the run has changed, which is then no part of the original."""
        self.records: dict[Any, Any] = {}
        """What `fetch` found, by key."""
        self.start()

    @classmethod
    def cover(cls, owner: type | None = None) -> None:
        """Stand in for each store of this class and its subclasses. By default, of `base`."""
        with _changing:
            if (cls, owner := owner or cls.base) not in _covered:  # Each time would add to `__init_subclass__`.
                _each_class(owner, functools.partial(_cover_class, cls, owner))
                _covered.add((cls, owner))

    @classmethod
    def meet(cls, store: object) -> None:
        """Say that this store is the program's and no tool's own, though only tools may use it."""
        if shadows := _shadows():
            shadows.of(cls, store)._meet(store)

    @classmethod
    def place(cls, store: Any) -> Hashable:
        """Equal for two objects that reach the same data."""
        held = (each for each in attributes(store).values() if each is not store)
        inner = (each for each in held if any((cls, kind) in _covered for kind in type(each).__mro__))
        return address(store, map(cls.place, inner))

    @staticmethod
    def view(store: Any) -> Hashable:
        """Which part of its data the object shows now, such as a branch. Plain data."""
        return None

    def start(self) -> None:
        """Make the empty stand-in."""

    def knows(self, call: StoreCall) -> bool:
        """Whether the stand-in can answer it."""
        return call.name in self.methods

    def changes(self, call: StoreCall) -> bool:
        """Whether it writes."""
        return call.name in self.writes

    def to_repeat(self, call: StoreCall) -> dict[str, Any] | None:
        """The keyword arguments with which a frozen tool's write is done again. None if it cannot be."""
        return {name: value for name, value in call.arguments.items() if name != "kwargs"}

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
        name, counts = self.name(key), self._shadows.counts
        if name in self._loaded:
            return []
        found = self.readings(f"{name} {counts[name]}")[:1] or [await resolved(read())]
        if name in self._loaded:  # Another task was quicker.
            return []
        self._loaded.add(name)
        remember(self._next(key), found[0])
        return found if self._shadows.recorded else []

    async def fetch(self, key: object, read: Callable[[], Any]) -> None:
        """Put the `original` into `records`, unless the run has written under this key."""
        for value in () if key in self.written else await self.original(key, read):
            self.records[key] = value

    def name(self, key: object) -> str:
        """For a reading."""
        return f"store {self._shadows.number(f'{type(self).__name__} {key!r}')}"

    def readings(self, name: str) -> list[Any]:
        """All that the recorded run stored under this name with `remember`."""
        return self._shadows.recorded.readings(name) if self._shadows.recorded else []

    def _next(self, key: object) -> str:
        """Another store may have the same key."""
        name, counts = self.name(key), self._shadows.counts
        counts[name] += 1
        return f"{name} {counts[name] - 1}"

    def _meet(self, store: object) -> None:
        """Name the journal of what tools write to it. A store that only a tool uses is not there in a replay."""
        if self._journal is not None or in_tool():
            return
        kind, recorded = type(store), self._shadows.recorded
        self._journal = self._next(("journal", kind.__name__, attributes(store).get("session_id")))
        self._due = self.readings(self._journal)
        self._file()
        if recorded and type(self) in self._shadows.changed and is_own_class(kind) and not self._journal.endswith(" 0"):
            recorded.advise(f"a second {kind.__name__} was taken for another store, and lacks what the fork wrote")

    def _file(self) -> None:
        while self._journal and self._unfiled:
            remember(self._journal, self._unfiled.pop(0))

    @contextlib.contextmanager
    def _journaling(self, call: StoreCall, tool: Passage | None) -> Iterator[None]:
        shadows, entries = self._shadows, []
        with _noting_failure(call.store):
            if self.changes(call):
                shadows.counts[type(self)] += 1
                if shadows.recorded and shadows.recorded.is_live:
                    shadows.changed.add(type(self))
                if tool and (arguments := self.to_repeat(call)) is not None:
                    entries.append((_enclosing(tool), call.name, call.is_async, copy.deepcopy(arguments)))
        yield
        self._unfiled += entries
        self._file()

    async def _catch_up(self, store: object) -> None:
        """Repeat the writes of the tools that were answered from the recording since the last call."""
        while self._journal and self._caught_up < len(self._shadows.served):
            tool = self._shadows.served[self._caught_up]
            self._caught_up += 1
            source = tool.route.recorded if tool.route.origin == "replayed" else None
            source = tool.route.answered_by or source
            for tools, name, is_async, arguments in self._due:
                if source and source.begin.call in tools:
                    given = copy.deepcopy(arguments)
                    await self._stand_in(StoreCall(store, name, given, is_async, (), given), tool)

    async def _stand_in(self, call: StoreCall, tool: Passage | None) -> Any:
        await self.load(call)
        with self._journaling(call, tool):
            found = recalled(self.name(_key(call))) if call.name in self.exact else None
            return found[0] if found else await self.answer(call)

    async def _serve(self, call: StoreCall, real: Original) -> Any:
        scope = any_scope()
        tool = scope.within if scope and in_tool() else None
        with _working():
            self._meet(call.store)
            if self._shadows.recorded:
                await self._catch_up(call.store)
                result = await self._stand_in(call, tool)
            else:
                with _noting_failure(call.store):
                    await self.load(call)
                with self._journaling(call, tool), muted():
                    result = await resolved(real(*call._args, **call._kwargs))
                with _noting_failure(call.store):
                    await self.observe(call, result)
            if call.name in self.exact:
                remember(self.name(_key(call)), [result])
            return result

    async def _serve_unknown(self, call: StoreCall, real: Original) -> Any:
        """It may have changed anything, so afterwards every store of this kind is read anew."""
        shadows, kind, store = self._shadows, type(self), call.store
        recorded, is_inert = shadows.recorded, call.name in self.inert
        if not recorded and in_tool():
            return await called(real, call)
        name = "" if in_tool() else self._next(_key(call))
        if recorded:
            outcome = self._recorded_outcome(call, name)
            is_override = call.name not in self.methods and hasattr(self.base, call.name)
            if is_override and (outcome is None or recorded.is_live):
                return await called(functools.partial(getattr(self.base, call.name), store), call)
            if outcome is None:
                return None if is_inert else _refuse(call, recorded.is_live)
        else:
            outcome = {"writes": shadows.counts[kind]}
            try:
                with _working(), muted():
                    outcome["result"] = await called(real, call)
            except Exception as error:
                outcome["error"] = error
            outcome["view"] = kind.view(store)
        remember(name, outcome)
        if not is_inert:
            shadows.views[id(store)] = outcome["view"]
            for each in [each for each in shadows.by_place.values() if type(each) is kind]:
                each._restart(len(shadows.served))
        if "error" in outcome:
            raise outcome["error"]
        return outcome["result"]

    def _recorded_outcome(self, call: StoreCall, name: str) -> Any:
        """None if there is none, or if a fork's store no longer holds what the recorded one did."""
        shadows, kind = self._shadows, type(self)
        with contextlib.suppress(NotRebuildableError):
            for outcome in self.readings(name):
                is_live = shadows.recorded and shadows.recorded.is_live
                has_strayed = is_live and (kind in shadows.changed or shadows.counts[kind] != outcome["writes"])
                return None if has_strayed and call.name not in self.inert else outcome
        return None


def _key(call: StoreCall) -> tuple[object, ...]:
    return call.name, *(each for each in call.arguments.values() if isinstance(each, str | int | float))


def _refuse(call: StoreCall, is_live: bool) -> None:
    guard: Any = any_guard()
    why = "knows of the fork's own writes" if is_live else "can be used"
    what = f"a call of {type(call.store).__name__}.{call.name}, which has no stand-in and no recorded answer that {why}"
    way_out = "Call it outside the recorded function or in a @symrepl.tool, and record again"
    guard._refuse(any_scope(), what, way_out, RuntimeError)


def _enclosing(tool: Passage | None) -> list[int]:
    return [tool.number, *_enclosing(tool.scope.within)] if tool else []


def _shadows() -> _Shadows | None:
    """A replay's last beyond its end, for its check."""
    if _busy.get():
        return None
    if replaying():
        playback = getattr(any_guard(), "playback", None)
        if playback is None:
            return None
        return _of_run.get(playback) or _of_run.setdefault(playback, _Shadows(proxy(playback)))
    scope = current()
    return None if scope is None else scope.gate.part(_new_shadows)


def _new_shadows(gate: object) -> _Shadows:
    return _Shadows()


def _cover_class(kind: type[Shadow], owner: type, cls: type) -> None:
    for name in {name for each in cls.__mro__ for name in vars(each) if not name.startswith("_")}:
        home = _home(owner, cls, name)
        if home is None or getattr(vars(home)[name], "_self_shadow", None) is kind:
            continue
        if {name, home.__name__, f"{home.__name__}.{name}"}.intersection(kind.passes):
            continue
        if name in kind.methods or _is_unknown(kind, home, name):
            _cover(kind, cls, name)


def _is_unknown(kind: type[Shadow], home: type, name: str) -> bool:
    function, package = vars(home)[name], str(home.__module__).partition(".")[0]
    if not inspect.isfunction(function) or isinstance(function, classmethod | staticmethod):
        return False
    is_foreign = package == "pydantic" or package in sys.stdlib_module_names
    leads_to_base = hasattr(kind.base, name) and (home is kind.base or "super" in function.__code__.co_names)
    return not (is_foreign or leads_to_base or name in _NO_DATA)


def _cover(kind: type[Shadow], cls: type, name: str) -> None:
    is_async, deliver = delivery(cls, name, as_list=name in kind.methods)

    def call(original: Original, store: object, args: Any, kwargs: Any) -> Any:
        if shadows := _shadows():
            with _noting_failure(store):
                bound = inspect.signature(original).bind(*args, **kwargs)
                bound.apply_defaults()
                shadow = shadows.of(kind, store)
                asked = StoreCall(store, name, dict(bound.arguments), is_async, args, kwargs)
                serve = shadow._serve if shadow.knows(asked) else shadow._serve_unknown
                original, args, kwargs = deliver, [functools.partial(serve, asked, original)], {}
        return original(*args, **kwargs)

    # A class may mark its own method under a private name, to know an override of it.
    aliases = [alias for alias, value in vars(cls).items() if alias[0] == "_" and value is vars(cls).get(name, cls)]
    _replace(cls, name, call)
    vars(cls)[name]._self_shadow = kind
    for alias in aliases:
        setattr(cls, alias, vars(cls)[name])


@contextlib.contextmanager
def _working() -> Iterator[None]:
    token = _busy.set(True)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed from another context.
            _busy.reset(token)


@contextlib.contextmanager
def _noting_failure(store: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if replaying():
            raise
        note(f"what {type(store).__name__} holds could not be stored ({error!r}), so the run may not replay")
