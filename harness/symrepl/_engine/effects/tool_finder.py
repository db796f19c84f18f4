"""Finding the functions that a program may call when its model asks for a tool.

The search starts from the project's modules and the running frames, and runs none of the program's code.
"""

import asyncio
import dis
import functools
import gc
import inspect
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from types import CodeType, CoroutineType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, Literal

from symrepl._engine.hooks import stubs
from symrepl._engine.hooks.stack import attributes, frames, is_own, is_own_class
from symrepl._engine.waits import running_loop

Role = Literal["named", "given-values", "dispatcher"]
"""When a call of the function is the tool's: always; when it gets one of the model's values; or also the name."""

_MAX_OBJECTS = 30_000
_MAX_ITEMS = 5000
_MAX_FIELDS = 64
_MAX_TASKS = 64
_MAX_HOPS = 3
_RUNNERS = {"__call__", "run", "arun", "execute", "call", "invoke", "ainvoke", "forward"}
_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_BUILDS_DICT = ("BUILD_MAP", "BUILD_CONST_KEY_MAP")
_COMPARING = 4
"""How many instructions may lie between a constant and the jump that depends on it."""


class ToolFinder:
    """One search for these tools. `thorough` adds every function on the heap, which recording cannot afford."""

    def __init__(self, names: Collection[str], package: str, thorough: bool) -> None:
        self._names = frozenset(names)
        self._package = package
        self.functions: list[FunctionType] = []
        """All that were met; a stub must go on each that has, or will make, a tool's code."""
        self._bound: defaultdict[str, list[object]] = defaultdict(list)
        self._holders: defaultdict[str, list[object]] = defaultdict(list)
        self._stack = [frame for frame in frames() if is_own(frame.f_globals, package)]
        self._walk(thorough)
        self.running = [frame.f_code for frame in self._stack]
        outer = (*self.running, *(each.__code__ for each in self.functions if self._is_own(each)))
        self._codes = {stubs.key_of(code): code for each in outer for code in stubs.nested(each)}
        self._by_name: defaultdict[str, list[CodeType]] = defaultdict(list)
        for code in self._codes.values():
            self._by_name[_spelling(code.co_name)].append(code)
        decorated = (each for each in self.functions if "__symrepl_effect__" in vars(each))
        self._declared = {stubs.key_of(inner.__code__) for each in decorated if (inner := _function_of(each))}

    @property
    def defined(self) -> set[stubs.CodeKey]:
        """The code of the user's functions that exist already."""
        return {stubs.key_of(each.__code__) for each in self.functions if self._is_own(each)}

    def find(self, name: str) -> dict[CodeType, Role]:
        """By the best kind of evidence that there is. Empty also where `@tool` makes the step already."""
        for search in (self._called_so, self._held_beside, self._chosen_by_name, self._named_alike, self._dispatchers):
            if found := {code: role for code, role in search(name) if stubs.can_stub(code)}:
                if any(map(self._is_declared, found)):
                    return {
                        code: role
                        for code, role in found.items()
                        if code.co_name == name and not self._is_declared(code) and name not in code.co_names
                    }
                return found
        return {}

    def _called_so(self, name: str) -> Iterator[tuple[CodeType, Role]]:
        """`def refund`, or whatever a dict, a module or an object has under the key `refund`."""
        named = [code for code in self._by_name[_spelling(name)] if code.co_name.lstrip("_") == code.co_name]
        yield from ((code, "named") for code in named)
        for value in self._bound[name]:
            function = _function_of(value)
            if function is None:
                yield from () if named else self._members(value)
            elif not self._is_own(function):
                if not named and "<locals>" not in function.__code__.co_qualname and not _is_ours(function):
                    yield stubs.original(function.__code__), "given-values"
            elif not (named and _leads_on(function, name)):
                yield from self._entry(function, "given-values" if type(value) is functools.partial else "named")

    def _held_beside(self, name: str) -> Iterator[tuple[CodeType, Role]]:
        """`Tool(name="refund", function=pay)`, or an object with that name and a method such as `run`."""
        for holder in self._holders[name]:
            yield from self._members(holder)

    def _chosen_by_name(self, name: str) -> Iterator[tuple[CodeType, Role]]:
        """`if name == "refund": pay(…)`: the function that is told the name, or else what the branch calls."""
        for code in self._codes.values():
            if any(_holds(each, name) for each in code.co_consts):
                called = [each for word in _branch(code, name) for each in self._by_name[_spelling(word)]]
                valued = [each for each in called if _gives_value(each) or self._is_declared(each)]
                yield from ((each, "given-values") for each in valued or called if not self._is_running(each))
                if _may_dispatch(code) and (stubs.is_async(code) or not any(map(stubs.is_async, called))):
                    yield code, "dispatcher"

    def _named_alike(self, name: str) -> Iterator[tuple[CodeType, Role]]:
        """`getattr(self, f"tool_{name}")`."""
        for spelling, codes in self._by_name.items():
            if f"_{_spelling(name)}_" in f"_{spelling}_":
                yield from ((code, "given-values") for code in codes if not self._is_running(code))

    def _dispatchers(self, name: str) -> Iterator[tuple[CodeType, Role]]:
        """`run_tool(name, arguments)`, which hands any tool on to a library or a server."""
        near = [stubs.original(frame.f_code) for frame in self._stack if frame.f_code.co_name != "<module>"]
        near = near or [frame.f_code for frame in self._stack]
        for _ in range(_MAX_HOPS):
            near = list({each: None for code in near for each in self._referred(code)})
            yield from ((code, "dispatcher") for code in near if _may_dispatch(code) and not self._is_declared(code))

    def _members(self, holder: object) -> Iterator[tuple[CodeType, Role]]:
        held = filter(None, map(_function_of, attributes(holder).values() or gc.get_referents(holder)))
        kind: Any = holder if issubclass(type(holder), type) else type(holder)
        methods = [each for cls in kind.__mro__ for each in vars(cls).values() if type(each) is FunctionType]
        runners = [each for each in methods if each.__name__ in _RUNNERS or each.__name__[1:] in _RUNNERS]
        for function in [*held, *filter(None, map(_function_of, runners))]:
            if self._is_own(function) and not self._is_running(function.__code__):
                yield from self._entry(function, "given-values")

    def _entry(self, function: FunctionType, role: Role) -> Iterator[tuple[CodeType, Role]]:
        """A lambda that only starts a coroutine, or calls a `@tool`, is not the tool itself."""
        code = stubs.original(function.__code__)
        behind = [
            each
            for each in self._referred(code)
            if (stubs.is_async(each) and not stubs.is_async(code))
            or (self._is_declared(each) and code.co_name == "<lambda>")
        ]
        yield from ((each, role) for each in behind or [code])

    def _referred(self, code: CodeType) -> list[CodeType]:
        words = {word for each in stubs.nested(code) for word in (*each.co_names, *each.co_freevars)}
        inner = list(stubs.nested(code))[1:]
        return [each for word in sorted(words) for each in self._by_name.get(_spelling(word), ())] + inner

    def _is_declared(self, code: CodeType) -> bool:
        return stubs.key_of(code) in self._declared

    def _is_running(self, code: CodeType) -> bool:
        return any(stubs.key_of(each) == stubs.key_of(code) for each in self.running)

    def _walk(self, thorough: bool) -> None:
        spaces = [vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType]
        spaces = [space for space in spaces if is_own(space, self._package)]
        spaces += [space for frame in self._stack for space in (frame.f_globals, dict(frame.f_locals))]
        level: list[Any] = [value for space in spaces for value in self._entries(space)]
        if running_loop():  # A framework asks its model in one task, and the program's variables are in another.
            level += [task.get_coro() for task in itertools.islice(asyncio.all_tasks(), _MAX_TASKS)]
        if thorough:
            level += [each for each in gc.get_objects() if type(each) is FunctionType and self._is_own(each)]
        seen: dict[int, object] = {id(space): space for space in spaces}
        limit = len(level) + _MAX_OBJECTS
        while level and len(seen) < limit:
            fresh = {id(each): each for each in level if id(each) not in seen and gc.is_tracked(each)}
            fresh = dict(itertools.islice(fresh.items(), limit - len(seen)))
            seen |= fresh
            level = [child for each in fresh.values() for child in self._visit(each)]

    def _is_own(self, function: FunctionType) -> bool:
        return is_own(function.__globals__, self._package)

    def _visit(self, value: Any) -> Iterable[object]:
        """Note what this object says of the tools, and give the objects that it refers to."""
        kind = type(value)
        if kind is FunctionType:
            self.functions.append(value)
            return [*(value.__closure__ or ()), *vars(value).values(), *(value.__defaults__ or ())]
        if issubclass(kind, type):
            return self._entries(dict(vars(value))) if is_own_class(value, self._package) else ()
        if issubclass(kind, ModuleType | FrameType) or str(kind.__module__).startswith("symrepl."):
            return ()
        if issubclass(kind, dict):
            children = self._entries(value) if dict.__len__(value) <= _MAX_ITEMS else []
        else:
            children = gc.get_referents(value)[:_MAX_ITEMS]
        fields = children
        if is_own_class(kind, self._package) or "__pydantic_decorators__" in vars(kind):
            fields = [*self._entries(attributes(value)), vars(kind).get("name")]
        if len(fields) <= _MAX_FIELDS and kind is not CoroutineType:
            for name in self._names.intersection(each for each in fields if type(each) is str):
                self._holders[name].append(value)
        return children

    def _entries(self, space: dict[Any, object]) -> list[object]:
        for name in self._names:
            if (value := dict.get(space, name)) is not None:
                self._bound[name].append(value)
        return list(dict.values(space))


def _function_of(value: Any) -> FunctionType | None:
    """The innermost function of a method, a partial or a decorator."""
    found = None
    for _ in range(_MAX_FIELDS):
        kind = type(value)
        found = value if kind is FunctionType else found
        if kind in (MethodType, staticmethod, classmethod):
            value = value.__func__
        elif kind in (functools.partial, functools.partialmethod):
            value = value.func
        elif (value := attributes(value).get("__wrapped__")) is None:
            break
    return found


def _is_ours(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).startswith("symrepl")


def _leads_on(function: FunctionType, name: str) -> bool:
    """Whether this only wraps the function of that name."""
    code, held = stubs.original(function.__code__), gc.get_referents(*function.__closure__ or ())
    return name in code.co_names or any(type(each) is FunctionType for each in held)


@functools.lru_cache(maxsize=65536)
def _spelling(name: str) -> str:
    """`getWeather` and `get-weather` are `get_weather`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


def _branch(code: CodeType, name: str) -> Iterator[str]:
    """The names used where the code has found its tool to be `name`, or has put something under that key."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for at in (at for at, each in enumerate(steps) if each.opname == "LOAD_CONST" and _holds(each.argval, name)):
        jump = next((each for each in steps[at : at + _COMPARING + 1] if each.opname.startswith("POP_JUMP")), None)
        if jump is None:  # Of a dict that is written out, any value may be the one.
            built = next((each for each in steps[at:] if each.opname in _BUILDS_DICT), None)
            taken = [each for each in steps if _is_inside(each, built)] if _is_inside(steps[at], built) else []
        elif jump.opname.endswith("IF_FALSE"):
            taken = [each for each in steps[at:] if each.offset < jump.argval]
        else:  # After an `or`, or at the end of a loop, the branch is where the jump leads.
            after = (each for each in steps if each.offset >= jump.argval)
            taken = list(itertools.takewhile(lambda each: not each.opname.startswith(("JUMP", "RETURN")), after))
        yield from (each.argval for each in taken if each.opcode not in dis.hasconst and type(each.argval) is str)


def _holds(constant: object, name: str) -> bool:
    members = constant if isinstance(constant, tuple | frozenset) else (constant,)
    return any(type(each) is str and each == name for each in members)


def _is_inside(step: dis.Instruction, outer: dis.Instruction | None) -> bool:
    """By their lines in the source."""
    lines = outer and outer.positions
    line = step.positions and step.positions.lineno
    return bool(lines and line and (lines.lineno or 0) <= line <= (lines.end_lineno or 0))


def _gives_value(code: CodeType) -> bool:
    return any(
        step.opname.startswith("RETURN_")
        and step.opname != "RETURN_GENERATOR"
        and not any("CONST" in each.opname and each.argval is None for each in (step, before))
        for before, step in itertools.pairwise(dis.get_instructions(code))
    )


def _may_dispatch(code: CodeType) -> bool:
    """It can take a name and arguments, and gives something back, which a logger does not."""
    found = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & _VARIADIC != 0)
    return found > 1 and _gives_value(code)
