"""The arguments for a recorded program: from its bundle, and from factories for those that were left out."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._bundle.classes import find_class
from symrepl._bundle.values import TAG, NotRebuildableError, decode
from symrepl._engine.record.arguments import LEFT_OUT, POSITIONAL, defines, signature_of
from symrepl._engine.record.run import Program
from symrepl._project.files import is_library
from symrepl._runner.program.driver import Work
from symrepl._trace import Json

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Arguments:
    """A run's arguments, made again. Only the program's own code names a factory, and never its bundle."""

    def __init__(self, program: Program, args: list[Json], kwargs: Mapping[str, Json]) -> None:
        self._program = program
        self._signature = signature_of(program.function)
        parameters = self._signature.parameters
        left_out = set(map(_left_out, args))
        names = (name for name, each in parameters.items() if each.kind in POSITIONAL and name not in left_out)
        args = [(_left_out(stored) or next(names, ""), stored) for stored in args]
        self._args = [(name, stored) for name, stored in args if self._is_taken(name, stored)]
        self._kwargs = {name: stored for name, stored in kwargs.items() if self._is_taken(name, stored)}
        self._stored = dict(self._args) | self._kwargs
        self._open: list[Any] = []
        self.made_anew: list[str] = []
        """What was made by calling its class, and so may lack state that it had."""

    def make(self) -> Work[tuple[list[Any], dict[str, Any]]]:
        args, kwargs = [], {}
        for name, stored in self._args:
            args.append((yield from self._value(name, stored)))
        for name, stored in self._kwargs.items():
            kwargs[name] = yield from self._value(name, stored)
        # A parameter that the function has gained since.
        with contextlib.suppress(TypeError):
            bound = self._signature.bind_partial(*args, **kwargs).arguments
            for name in (name for name in self._program.supply if name not in bound and name not in kwargs):
                kwargs[name] = yield from self._value(name, None)
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise SymreplError(
                f"The function to run, {self._signature}, does not take the recorded arguments: {error}. Name one "
                "that does with --entry or fn=, or run the recorded commit with --recorded-code."
            ) from None
        return args, kwargs

    def close(self) -> Work[None]:
        """Let each factory that yielded its value clean up."""
        for generator in reversed(self._open):
            with contextlib.suppress(Exception):
                if inspect.isasyncgen(generator):
                    yield anext(generator, None)
                elif inspect.isgenerator(generator):
                    next(generator, None)

    def _is_taken(self, name: str, stored: Json) -> bool:
        """A function that has no parameter for an argument that was left out gets it elsewhere."""
        return not _left_out(stored) or name in self._signature.parameters or name in self._program.supply

    def _value(self, name: str, stored: Json) -> Work[Any]:
        factory = self._program.supply.get(name)
        if factory is None and not _left_out(stored):
            return self._decoded(name, stored)
        factory = factory or self._from_class(name, stored)
        needs = [
            each.name
            for each in signature_of(factory).parameters.values()
            if each.default is each.empty and each.kind not in _VARIADIC and each.name in self._stored
        ]
        given = {other: self._decoded(other, self._stored[other]) for other in needs}
        try:
            made = factory(**given)
            if inspect.isgeneratorfunction(factory) or inspect.isasyncgenfunction(factory):
                self._open.append(made)
                return next(made) if inspect.isgenerator(made) else (yield anext(self._open[-1]))
            return (yield made) if inspect.iscoroutine(made) else made
        except Exception as error:
            raise SymreplError(
                f"Making the argument {name} raised {type(error).__name__}: {error}. Give @record a factory that works "
                f'here, as in supply={{"{name}": FACTORY}}.'
            ) from None

    def _decoded(self, name: str, stored: Json) -> Any:
        try:
            if _left_out(stored):
                raise NotRebuildableError(f"a factory asks for {name}, which was left out")
            return decode(stored)
        except NotRebuildableError as error:
            raise self._missing(name, str(error)) from None

    def _from_class(self, name: str, stored: Json) -> Callable[[], object]:
        """Only the class that the recorded method belongs to, or one that the project derives from it."""
        if not isinstance(stored.get("class"), str):
            raise self._missing(name, f"{name} was left out of the bundle, and there is no factory for it")
        cls = find_class(stored["class"])
        file = getattr(sys.modules.get(cls.__module__), "__file__", None) if cls else None
        if cls is None or not defines(cls, self._program.function) or (file and is_library(file)):
            raise self._missing(name, f"{stored['class']} is not imported, or is not a class of this method")
        if not isinstance(stored.get("fields"), dict):
            return lambda: cls
        self.made_anew.append(f"{name} was made anew by calling {cls.__name__}, and may lack state that it had")
        return functools.partial(_instance, cls, self._decoded(name, stored["fields"]))

    def _missing(self, name: str, cause: str) -> SymreplError:
        return SymreplError(
            f"The arguments of {self._program.entry} cannot be rebuilt: {cause}. Give it a factory with "
            f'@symrepl.record(supply={{"{name or "NAME"}": FACTORY}}), or name a function that makes what it needs '
            "with --entry MODULE:FUNCTION."
        )


def _left_out(stored: Json) -> str | None:
    return str(stored.get("name")) if isinstance(stored, dict) and stored.get(TAG) == LEFT_OUT else None


def _instance(cls: type, stored: Mapping[str, object]) -> object:
    fields = [each for each in dataclasses.fields(cls) if each.name in stored] if dataclasses.is_dataclass(cls) else []
    instance = cls(**{each.name: stored[each.name] for each in fields if each.init})
    for each in fields:
        object.__setattr__(instance, each.name, stored[each.name])
    return instance
