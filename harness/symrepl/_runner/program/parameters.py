"""From a task's input to the arguments of the function."""

import contextlib
import dataclasses
import difflib
import inspect
import typing
from collections.abc import Callable, Container, Mapping
from inspect import Parameter
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from symrepl._base.errors import SymreplError
from symrepl._engine.record.run import Program
from symrepl._formats.tasks import Task
from symrepl._runner.program.arguments import Arguments
from symrepl._trace import Json

_NAMED = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class Parameters:
    """The parameters of a function that a task's input has to fill."""

    def __init__(self, function: Callable[..., Any], supplied: Container[str] = ()) -> None:
        """What is `supplied` comes from a factory, and not from a task."""
        everything = [each for each in inspect.signature(function).parameters.values() if each.name not in supplied]
        self._named = {each.name: each for each in everything if each.kind in _NAMED}
        self._takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in everything)
        self._required = [name for name, each in self._named.items() if each.default is Parameter.empty]
        self._shown = f"{getattr(function, '__name__', 'the function')}({', '.join(self._named)})"
        self._types: dict[str, Any] = {}
        with contextlib.suppress(NameError, TypeError):  # Such as a name that only a type checker imports.
            self._types = typing.get_type_hints(function)
        self._validators = {name: _validator(kind) for name, kind in self._types.items()}

    def bind(self, task: Task) -> tuple[list[Any], dict[str, Any]]:
        """Each value is converted to its parameter's annotation, as a CSV file holds only text."""
        given = self._by_name(task)
        if unknown := [name for name in given if name not in self._named and not self._takes_any]:
            raise SymreplError(self._unknown(unknown[0]))
        if missing := [name for name in self._required if name not in given]:
            raise SymreplError(f"{self._shown} needs the argument {missing[0]!r}, which `input` does not give.")
        kwargs = {name: self._converted(name, value) for name, value in given.items()}
        by_position = [each for each in self._named.values() if each.kind is Parameter.POSITIONAL_ONLY]
        return [kwargs.pop(each.name, each.default) for each in by_position], kwargs

    def _by_name(self, task: Task) -> Mapping[str, Json]:
        value, first = task.input, next(iter(self._required or self._named), None)
        if isinstance(value, dict):
            if len(self._required) <= 1 and first and first not in value and _is_record(self._types.get(first)):
                return {first: value}
            if not task.flat or self._takes_any:
                return value
            names = {name.lower(): name for name in self._named} | {name: name for name in self._named}
            spelt = {key if key in names else key.lower().replace(" ", "_"): item for key, item in value.items()}
            taken = {names[key]: item for key, item in spelt.items() if key in names}
            return taken if taken or not self._named else value
        if first is None and value is not None:
            raise SymreplError(f"{self._shown} takes no argument, and `input` gives one.")
        return {} if first is None or value is None else {first: value}

    def _unknown(self, name: str) -> str:
        problem = f"{self._shown} has no argument {name!r}."
        if close := difflib.get_close_matches(name, self._named, n=1):
            return f"{problem} Did you mean {close[0]!r}?"
        if len(self._required) == 1:
            return f'{problem} To pass the whole object, write "input": {{"{self._required[0]}": {{…}}}}.'
        return problem

    def _converted(self, name: str, value: Json) -> Any:
        validator = self._validators.get(name)
        if validator is None or value is None:
            return value
        try:
            return validator.validate_python([value])[0]
        except ValidationError as error:
            if isinstance(value, str):
                with contextlib.suppress(ValueError):
                    (parsed,) = validator.validate_json(f"[{value}]")
                    return parsed
            first = error.errors()[0]
            place = ".".join(map(str, (name, *first["loc"][1:])))
            raise SymreplError(f"the argument {place!r} does not fit {self._shown}: {first['msg']}.") from None


class TaskArguments(Arguments):
    """The arguments of a task's run: its values as they are, and the rest from the program's factories."""

    def __init__(self, program: Program, task: Task) -> None:
        super().__init__(program, *Parameters(program.function, program.supply).bind(task))

    def _decoded(self, name: str, stored: Json) -> Any:
        return stored


def _validator(kind: Any) -> TypeAdapter[list[Any]] | None:
    # In a list, because a model takes no configuration from outside.
    with contextlib.suppress(PydanticUserError, NameError):
        return TypeAdapter(list[kind], config=ConfigDict(coerce_numbers_to_str=True))
    return None


def _is_record(kind: Any) -> bool:
    kind = typing.get_origin(kind) or kind
    return isinstance(kind, type) and (issubclass(kind, Mapping | BaseModel) or dataclasses.is_dataclass(kind))
