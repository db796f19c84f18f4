"""`@record` and `@tool`."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack, cast, get_args, overload

from symrepl._base.errors import SymreplError
from symrepl._base.settings import Settings, is_share, load_settings
from symrepl._base.signals import raise_if_signalled
from symrepl._base.terms import Effect
from symrepl._bundle.classes import module_name
from symrepl._bundle.records import Entry, Keep
from symrepl._engine.effects import declarations
from symrepl._engine.effects.actions import Decorated, aperform, perform, stands_in
from symrepl._engine.gate import Scope, no_run
from symrepl._engine.hooks import installer
from symrepl._engine.hooks.stack import module_being_run
from symrepl._engine.record.arguments import signature_of
from symrepl._engine.record.checks import Check
from symrepl._engine.record.recorder import warn
from symrepl._engine.record.registry import Recordable, Registry, stop_import
from symrepl._engine.record.run import Execution, Program, Run, Tags, Unrecorded, keep_state, tags_of
from symrepl._engine.record.setting import entry_of
from symrepl._engine.record.streams import Stream, async_relay, relay
from symrepl._engine.scope import any_scope, entered, in_run
from symrepl._engine.state.declared import Declared, listed
from symrepl._engine.waits import awaited, resolved
from symrepl._project.files import is_library

Function = TypeVar("Function", bound=Callable[..., Any])
Supply = Mapping[str, Callable[..., Any]]
StandIn = Callable[..., Any]
_MARK = "__symrepl_record__"


class _Options(TypedDict, total=False):
    """The options of `record`."""

    check: Check | None
    keep: Keep
    dir: str | os.PathLike[str] | None
    tags: Tags | None
    supply: Supply | None
    on_finish: Callable[[Run], object] | None
    sample: float | None
    state: Declared | Sequence[Declared] | None


@overload
def record(function: Function, /, **options: Unpack[_Options]) -> Function: ...
@overload
def record(**options: Unpack[_Options]) -> Callable[[Function], Function]: ...
def record(
    function: Function | None = None,
    /,
    *,
    check: Check | None = None,
    keep: Keep = "all",
    dir: str | os.PathLike[str] | None = None,
    tags: Tags | None = None,
    supply: Supply | None = None,
    on_finish: Callable[[Run], object] | None = None,
    sample: float | None = None,
    state: Declared | Sequence[Declared] | None = None,
) -> Function | Callable[[Function], Function]:
    """Write each call of a function, method or generator into a bundle. It returns or raises as it would without.

    `check(result, *args, **kwargs)` says whether the run passed. An exception is a failure; with neither, the
    outcome is unknown. `keep="failures"` deletes the bundle of a run that passed. `dir` overrides `SYMREPL_DIR`.
    `supply` names arguments to leave out, each with the function that makes it again for a replay.
    `on_finish(run)` is called when a bundle is complete. `sample` is the share of calls to record, from 0 to 1.
    `state` names the SQLite files, files, folders and stores of which each replay and trial gets a copy, as they were.
    Called inside another recorded function, it joins that one's run.
    """
    _require("keep", keep, get_args(Keep))
    if check is not None and not callable(check):
        raise SymreplError(f"check must be a function of the result and the run's arguments, not {check!r}.")
    if on_finish is not None and not callable(on_finish):
        raise SymreplError(f"on_finish must be a function of the finished run, not {on_finish!r}.")
    if sample is not None and not is_share(sample):
        raise SymreplError(f"sample must be a number from 0 to 1, such as 0.05, not {sample!r}.")

    def decorate(function: Function) -> Function:
        held: Any = function
        if isinstance(held, classmethod | staticmethod):
            return cast(Function, type(held)(decorate(cast(Function, held.__func__))))
        _require_function("record", function)
        _require_supply(function, supply or {})
        _install()
        module, name = _home(function), getattr(function, "__qualname__", _name(function))
        program = Program(
            function=function,
            entry=Entry(module=module_name(module), function=name),
            check=check,
            keep=keep,
            tags=tags_of(tags),
            supply=dict(supply or {}),
            on_finish=on_finish,
            state=listed(state),
            notes=_out_of_reach(module, name),
        )
        recordable = Recordable(program=program, module=module, dir=None if dir is None else Path(dir), sample=sample)
        Registry.functions[program.entry.module, name] = recordable
        return cast(Function, recording(recordable))

    return decorate if function is None else decorate(function)


def recording(recordable: Recordable) -> Callable[..., Any]:
    function = recordable.program.function
    wrapper = functools.wraps(function)(of_same_kind(function, functools.partial(_start, recordable)))
    setattr(wrapper, _MARK, recordable)
    return wrapper


def recordable_of(function: object) -> Recordable | None:
    found = getattr(function, _MARK, None)
    return found if isinstance(found, Recordable) else None


def _out_of_reach(module: str, name: str) -> tuple[str, ...]:
    """A note, where importing a file will not define the function again."""
    frame = module_being_run()
    on_import = frame is not None and module != "__main__" and not is_library(frame.f_code.co_filename)
    if module == "__main__" and not getattr(sys.modules[module], "__file__", None):
        return (f"{name} is defined in a notebook or at a prompt, so only symrepl.replay() there can replay this run",)
    if "<locals>" in name and not on_import:
        where = "unless importing its module defines it, this run will replay only with symrepl.replay(bundle, fn=…)"
        return (f"{name} is defined inside another function; {where}",)
    return ()


def _start(recordable: Recordable) -> Unrecorded | Scope:
    """A new run, or the scope of the one to join."""
    if outer := any_scope():
        keep_state(outer.gate, recordable.program.state)
        return outer
    program = recordable.program
    stop_import(f"calls {program.entry.function}")
    try:
        settings = _settings()
        if not settings.disable and _is_drawn(settings.sample if recordable.sample is None else recordable.sample):
            installer.install()
            program = program.replace(entry=entry_of(recordable.module, program.entry.function))
            program = program.replace(state=(*program.state, *settings.state)) if settings.state else program
            return Execution(program, recordable.dir or settings.dir, settings.effects)
    except Exception as error:  # Mostly, the working folder is gone.
        raise_if_signalled(error)
        warn(f"this run is not recorded: {error}.")
    return Unrecorded(program.function, no_run())


def _is_drawn(share: float) -> bool:
    """Not by `random`, which the program may have seeded, and whose state a server's workers may share."""
    return share >= 1 or int.from_bytes(os.urandom(6)) < share * 2**48


def _settings() -> Settings:
    mistakes: list[str] = []
    settings = load_settings(on_mistake=mistakes.append)
    for mistake in mistakes:
        share = ", for every run" if "sample" in mistake.lower() and settings.sample == 1 else ""
        warn(f"{mistake} {'Nothing is recorded' if settings.disable else f'Recording goes on without that{share}'}.")
    return settings


def _install() -> None:
    """Early, so that what the module defines next already sees the hooks."""
    try:
        if not _settings().disable:
            installer.install()
    except Exception as error:
        warn(f"symrepl's hooks could not be installed, so runs may not replay: {error}.")


def _home(function: Callable[..., Any]) -> str:
    """The module whose import decorates the function: not always its own, as in `main = record(team.main)`."""
    frame = module_being_run()
    if frame is None or is_library(frame.f_code.co_filename):
        return getattr(function, "__module__", None) or "__main__"
    return str(frame.f_globals.get("__name__"))


@overload
def tool(function: Function, /, *, effect: Effect | None = ..., stand_in: StandIn | None = ...) -> Function: ...
@overload
def tool(*, effect: Effect | None = ..., stand_in: StandIn | None = ...) -> Callable[[Function], Function]: ...
def tool(
    function: Function | None = None, /, *, effect: Effect | None = None, stand_in: StandIn | None = None
) -> Function | Callable[[Function], Function]:
    """Make each call of a function a step, which a replay answers from the bundle.

    `effect` says what a fork may do with it. `"read"` runs after the anchor. `"state"` changes only what the run
    owns, and runs again in every replay. `"irreversible"`, like a tool with no effect declared, is held back.
    `stand_in` takes the tool's arguments, and answers a held-back call to which the bundle has no answer.
    """
    if stand_in is not None and not callable(stand_in):
        raise SymreplError(f"stand_in must be a function that takes the tool's arguments, not {stand_in!r}.")
    _require("effect", effect, (*get_args(Effect), None))

    def decorate(function: Function) -> Function:
        held: Any = function
        if not callable(held) and callable(getattr(held, "func", None)):  # A framework's decorator came first.
            held.func = decorate(held.func)
            return function
        _require_function("tool", function)
        _install()
        name, signature = _name(function), signature_of(function)

        def action(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Decorated[Any] | None:
            if not in_run():
                return None
            named = _arguments(signature, args, kwargs)
            return Decorated("tool", name, named, function=wrapper, inputs=named)

        def answer(finish: Callable[[Any], Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
            if stand_in is None or not stands_in(stand_in):
                return function(*args, **kwargs)
            spare = _is_method(signature) and len(signature_of(stand_in).parameters) < len(signature.parameters)
            return finish(stand_in(*args[spare:], **kwargs))

        def call(*args: Any, **kwargs: Any) -> Any:
            run = functools.partial(answer, resolved, args, kwargs)
            return perform(step, run) if (step := action(args, kwargs)) else run()

        async def acall(*args: Any, **kwargs: Any) -> Any:
            run = functools.partial(answer, awaited, args, kwargs)
            return await (aperform(step, run) if (step := action(args, kwargs)) else run())

        wrapper = functools.wraps(function)(acall if is_async(function) else call)
        declarations.declare(wrapper, name, effect, stand_in)
        return cast(Function, wrapper)

    return decorate if function is None else decorate(function)


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, object]:
    """By name, so that `f(1)` and `f(x=1)` are one call."""
    try:
        named = dict(signature.bind(*args, **kwargs).arguments)
    except TypeError:  # The call itself will raise this, as it would without symrepl.
        return {"args": list(args), **kwargs}
    if next(iter(named), None) in ("self", "cls"):
        del named[next(iter(named))]
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            named |= named.pop(name, {})
    return named


def _is_method(signature: inspect.Signature) -> bool:
    return next(iter(signature.parameters), None) in ("self", "cls")


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def _require(option: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise SymreplError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _require_function(decorator: str, function: object) -> None:
    if not callable(function):
        raise SymreplError(f"@{decorator} takes its options by name, and must stand directly on a function.")


def _require_supply(function: Callable[..., Any], supply: Supply) -> None:
    if not isinstance(supply, Mapping) or not all(map(callable, supply.values())):
        raise SymreplError('supply must give a function for each argument to leave out, as in {"db": connect}.')
    parameters = signature_of(function).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for name in supply.keys() - parameters.keys():
            raise SymreplError(f"supply names {name!r}, but {_name(function)} takes only: {', '.join(parameters)}.")


def of_same_kind(function: Callable[..., Any], start: Callable[[], Unrecorded | Scope]) -> Callable[..., Any]:
    """What takes a recorded function's place. It is async, or a generator, if that is: frameworks look."""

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
