"""Plain functions as tools: a function that the program calls because its model asked for it passes the gate.

Each function that may serve a tool gets a stub. A call of it is the tool's only while the model's request for that tool
is open in the same run; any other passes straight through.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from time import monotonic as real_monotonic
from typing import TYPE_CHECKING, Any

import wrapt

from symrepl._base.terms import Effect
from symrepl._bundle.records import Result
from symrepl._bundle.values import decode_bytes
from symrepl._engine.effects import declarations
from symrepl._engine.effects.actions import Action, Requested, aperform, perform
from symrepl._engine.effects.tool_finder import Role, ToolFinder
from symrepl._engine.gate import Gate, Passage, Scope
from symrepl._engine.hooks import stubs
from symrepl._engine.hooks.stack import attributes, is_own
from symrepl._engine.playback import playback_of
from symrepl._engine.scope import any_guard, any_scope, current, muted

if TYPE_CHECKING:
    from symrepl._trace import ToolCall

_MAX_REMEMBERED = 4096
_MAX_SEARCHES = 5
_MAX_VALUES = 100
_SCALARS = (str, int, float, bool)


@dataclass
class _OpenCall:
    """A tool call that a model asked for."""

    call: ToolCall
    asker: Passage
    position: int
    """Among the calls of that reply."""
    taken: bool = False


@dataclass
class _Search:
    """What this process knows of one tool of one program, so that a server need not search in every run."""

    time: float = float("inf")
    count: int = 0
    found: bool = False


_searches: dict[tuple[str, str], _Search] = {}
_handlers: dict[stubs.CodeKey, _Handler] = {}
_replaying: weakref.WeakSet[ToolCalls] = weakref.WeakSet()


class ToolCalls:
    """The tool calls that one run's models have asked for. `module` is where the run began."""

    def __init__(self, gate: Gate, module: str, program: str) -> None:
        self._gate = gate
        self._package = module.partition(".")[0]
        self._program = program
        self._began = real_monotonic()
        self._searched: dict[str, _Search] = {}
        self._requested: list[_OpenCall] = []
        self._delegations: set[str] = set()
        self._open: dict[Passage, Callable[[], bytes]] = {}
        """The replies that are still arriving, each with what gives its body so far."""
        self._lock = threading.RLock()
        if gate.playback is not None:
            _replaying.add(self)

    def begin(self) -> None:
        """A function that the settings name as irreversible is a tool, whoever asks for it."""
        self._search(name for name, effect in self._gate.effects.items() if _is_standing(name, effect))

    def asked(self, passage: Passage, received: Callable[[], bytes]) -> None:
        """A model call begins. Its tools are looked for now, as the program may act before a stream has ended."""
        from symrepl._providers import provider_named  # A run that calls no model does not load them.

        with self._lock:
            self._requested = [
                each for each in self._requested if not (each.taken and each.asker.scope.lane is passage.scope.lane)
            ]
            self._open[passage] = received
        self._search(tool.name for tool in provider_named(passage.request.name).read_tools(passage.request.body))

    def answered(self, passage: Passage, result: Result) -> None:
        with self._lock:
            self._open.pop(passage, None)
            calls = self._read(passage, decode_bytes(result.output))
        self._search(call.name for call in calls)
        for call in (call for call in calls if not self._searched[call.name].found):
            _watcher.stand_first()
            if playback := playback_of(self._gate):
                playback.stepless.not_found(passage, call)

    def served(self, name: str) -> None:
        """An adapter or `@tool` has made a step of this tool."""
        with self._lock:
            waiting = (each for each in self._requested if each.call.name == name and not each.taken)
            if requested := next(waiting, None):
                requested.taken = True

    def delegated(self, name: str) -> None:
        """An adapter says that this tool only passes the work on, so its function is no step."""
        with self._lock:
            self._delegations.add(name)
        self.served(name)

    def close(self) -> None:
        """Where a tool's function was not called, the next run looks again: it may be another one."""
        for name in {each.call.name for each in self._requested if not each.taken}:
            if (search := self._searched.get(name)) and search.count < _MAX_SEARCHES:
                search.time = float("inf")
        self._requested, self._open = [], {}

    def fitting(self, roles: Mapping[str, Role], within: Passage | None, given: Iterable[object]) -> _OpenCall | None:
        """The open request that a call with these arguments serves best."""
        with self._lock:
            for passage, received in list(self._open.items()):
                self._read(passage, received())
            names = roles.keys() - self._delegations
            candidates = [
                each for each in self._requested if each.call.name in names and each.asker.scope.within is within
            ]
            values = set(_values(given)) if candidates else set()
            ranks = [(rank, each) for each in candidates if (rank := _rank(each, roles[each.call.name], values))]
            best = max(ranks, key=lambda pair: pair[0], default=(None, None))[1]
            if best is not None:
                best.taken = True
            return best

    def look_again(self) -> None:
        """The program has imported a module, perhaps to get at a tool."""
        if missing := self.missing():
            self._find(missing)

    def missing(self) -> set[str]:
        names = {each.call.name for each in self._requested if not each.taken}
        return {name for name in names if name in self._searched}

    def _read(self, passage: Passage, body: bytes) -> tuple[ToolCall, ...]:
        """Take in the calls of a reply, as far as it has arrived."""
        from symrepl._providers import provider_named

        calls = provider_named(passage.request.name).tool_calls(body)
        known = {each.position: each for each in self._requested if each.asker is passage}
        for position, call in enumerate(calls):
            if position in known:
                known[position].call = call
            else:
                self._requested.append(_OpenCall(call, passage, position))
        return calls

    def _search(self, names: Iterable[str]) -> None:
        with self._lock:  # No other thread of the run may go on to a tool whose stub is not yet in place.
            if due := self._unsearched(names):
                self._find(due)

    def _unsearched(self, names: Iterable[str]) -> list[str]:
        due = []
        if len(_searches) > _MAX_REMEMBERED:
            _searches.clear()
        for name in {*names} - self._searched.keys():
            is_shared = self._gate.playback is None
            search = _searches.setdefault((self._program, name), _Search()) if is_shared else _Search()
            self._searched[name] = search
            if search.time > self._began:  # A run that began earlier may have closures that were made with no stub.
                due.append(name)
        return due

    def _find(self, names: Collection[str]) -> None:
        with muted():
            finder = ToolFinder(names, self._package, thorough=self._gate.playback is not None)
            found = {name: finder.find(name) for name in names}
        for name, roles in found.items():
            for code, role in roles.items():
                _handlers.setdefault(stubs.key_of(code), _Handler()).roles[name] = role
        files = {code.co_filename for roles in found.values() for code in roles}
        for function in finder.functions:
            if function.__code__.co_filename in files:
                function.__code__ = stubs.with_stubs(function.__code__, _handlers)
        if {stubs.key_of(code) for roles in found.values() for code in roles} - finder.defined:
            for code in finder.running:
                stubs.stub_ahead(code, _handlers)
        for name in names:
            search = self._searched[name]
            search.time, search.count, search.found = real_monotonic(), search.count + 1, bool(found[name])


def _is_standing(name: str, effect: Effect | None) -> bool:
    return effect == "irreversible" and name.isidentifier()


def _values(given: Iterable[object], depth: int = 2) -> Iterator[str]:
    """The small values among a call's arguments and directly inside them, spelt so that `"17"` is `17`."""
    for value in given:
        if type(value) is str and value.startswith("{"):
            with contextlib.suppress(ValueError):
                value = json.loads(value)
        kind = type(value)
        if issubclass(kind, _SCALARS) or kind.__module__ in ("decimal", "pathlib", "uuid", "datetime"):
            yield str(value).strip().lower().removesuffix(".0")
        elif depth:
            inner: Any = value if kind in (dict, list, tuple) else attributes(value)
            items = list(inner.values() if type(inner) is dict else inner)
            yield from _values(items[:_MAX_VALUES], depth - 1)


def _rank(requested: _OpenCall, role: Role, values: set[str]) -> tuple[bool, float, bool] | None:
    """How well a call that was given `values` serves a request. None if it does not."""
    asked, told_name = set(_values([requested.call.arguments])), requested.call.name.lower() in values
    shared = len(asked & values) / len(asked) if asked else 0.0
    has_values = shared > 0 or not (asked or requested.taken)
    if role != "named" and not (has_values and (told_name or role == "given-values")):
        return None
    return told_name, shared, not requested.taken


@dataclass(eq=False)
class _Handler:
    """Decides, at each call of one function, whether it is a tool call."""

    roles: dict[str, Role] = field(default_factory=dict)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        use = self._use(function, args, kwargs)
        return function(*args, **kwargs) if use is None else perform(use.action, use.run) if use.action else use.run()

    async def acall(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        use = self._use(function, args, kwargs)
        if use is None:
            return await function(*args, **kwargs)
        return await (aperform(use.action, use.arun) if use.action else use.arun())

    def _use(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Use | None:
        scope = any_scope()
        given = [*args, *kwargs.values()]
        if scope is None:
            self._refuse_stray(given)
        if scope is None or scope.muted or not isinstance(calls := scope.gate.tool_calls, ToolCalls):
            return None
        with scope.gate.shield():
            if requested := calls.fitting(self.roles, scope.within, given):
                return _Use(scope, requested.call.name, requested, function, args, kwargs)
            if _is_standing(name := function.__name__, scope.gate.effects.get(name)):
                return _Use(scope, name, None, function, args, kwargs)
        return None

    def _refuse_stray(self, given: list[object]) -> None:
        """A replay cannot answer a call on a thread that its run did not start, and must not let it run."""
        for calls in list(_replaying) if (guard := any_guard()) else ():
            waiting = {name: role for name, role in self.roles.items() if name in calls.missing()}
            if guard and (requested := calls.fitting(waiting, None, given)):
                guard.admit(requested.call.name, None)


class _Use:
    """One call of a plain function as a tool. It has no `action` where the replayed bundle has no step for it."""

    def __init__(
        self, scope: Scope, name: str, asked: _OpenCall | None, function: Any, args: Any, kwargs: dict[str, Any]
    ) -> None:
        self._call = functools.partial(function, *args, **kwargs)
        code = function.__code__
        inputs = dict(zip(code.co_varnames[: code.co_argcount], args, strict=False)) | kwargs
        inputs = {key: value for key, value in inputs.items() if key not in ("self", "cls")}
        arguments = asked.call.arguments if asked else inputs
        is_dispatcher = any(type(value) is str and value == name for value in inputs.values())
        if not is_dispatcher and isinstance(arguments, dict) and arguments.keys() <= inputs.keys():
            arguments = {key: value for key, value in inputs.items() if key in arguments}
        self.action: Action[Any] | None = Requested("tool", name, arguments, function=function, inputs=inputs)
        self._answer: list[object] = []
        if (playback := playback_of(scope.gate)) is None:
            return
        stepless, effect = playback.stepless, declarations.resolve(name, None, scope.gate.effects)
        if effect is None:
            playback.froze(name)
        if asked is None:
            if not playback.is_live and scope.within is None and stepless.never_called(name):
                self.action = None
        elif stepless.lacks_step(asked.asker, asked.call):
            self._answer = stepless.replayed(scope, asked.asker, asked.position, effect, code)
            self.action = None
        elif playback.is_live and (answer := stepless.same_call(asked.call, code)):
            self._answer = answer
            self.action = replace(self.action, has_stand_in=True)

    def run(self) -> Any:
        scope = any_scope()
        is_held = self.action is None or bool(scope and scope.within and scope.within.route.stands_in)
        return self._answer[0] if self._answer and is_held else self._call()

    async def arun(self) -> Any:
        value = self.run()
        return await value if inspect.iscoroutine(value) else value


class _ImportWatcher:
    """A finder that finds nothing. It has a run look at each module that it imports while a tool is wanted."""

    def find_spec(self, name: str, *_: object) -> None:
        scope = current()
        if scope and isinstance(calls := scope.gate.tool_calls, ToolCalls) and calls.missing():
            wrapt.register_post_import_hook(_look_again, name)

    def stand_first(self) -> None:
        """Before wrapt's finder, which then sees the hook."""
        if sys.meta_path[0] is not self:  # A new list: an import may be going through the old one.
            sys.meta_path = [self, *(finder for finder in sys.meta_path if finder is not self)]


def _look_again(module: Any) -> None:
    scope = current()
    if scope and isinstance(calls := scope.gate.tool_calls, ToolCalls) and is_own(attributes(module)):
        with scope.gate.shield():
            calls.look_again()


_watcher = _ImportWatcher()
