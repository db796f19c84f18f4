"""A run's arguments as its bundle keeps them. Of one that is left out, that is only its name."""

import dataclasses
import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from types import FunctionType
from typing import Any

from symrepl._base.terms import Json
from symrepl._bundle.classes import class_name
from symrepl._bundle.secrets import Secrets
from symrepl._bundle.values import TAG, encode, has_opaque

LEFT_OUT = "left-out"
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (ValueError, TypeError):  # Some built-ins have none.
        return inspect.signature(lambda *args, **kwargs: None)


def positional_names(function: Callable[..., Any]) -> Sequence[str]:
    """A plain function's are read from its code, as each run asks and a signature is slow to build."""
    if type(function) is FunctionType and not vars(function):
        return function.__code__.co_varnames[: function.__code__.co_argcount]
    return [name for name, each in signature_of(function).parameters.items() if each.kind in POSITIONAL]


def defines(cls: type, method: Callable[..., Any]) -> bool:
    """Whether `method` was written in this class, or in one of its bases."""
    home = (getattr(method, "__module__", None), getattr(method, "__qualname__", "").rpartition(".")[0])
    return any((base.__module__, base.__qualname__) == home for base in cls.__mro__)


class StoredArguments:
    def __init__(
        self,
        function: Callable[..., Any],
        left_out: Container[str],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        secrets: Secrets,
    ) -> None:
        self._function = function
        self._left_out = left_out
        self._secrets = secrets
        self.problems: list[str] = []
        """Why the run will not replay."""
        names = positional_names(function)
        self._first = next(iter(names), None)
        self.args = [self._store(names[place] if place < len(names) else "", arg) for place, arg in enumerate(args)]
        self.kwargs = {name: self._store(name, value) for name, value in kwargs.items()}

    def _store(self, name: str, value: object) -> Json:
        if isinstance(value, str | bytes):
            self._secrets.notice({name: encode(value)})
        if name in self._left_out:
            return _marker(name)
        lost: list[str] = []
        stored = encode(value, lost.append)
        if name == self._first and (recipe := self._recipe(value, stored)):
            return _marker(name) | recipe
        if lost:
            way_out = f' until @record is given supply={{"{name}": FACTORY}}' if name else ""
            self.problems.append(
                f"an argument holds a {lost[0]}, which cannot be stored, so this run will not replay{way_out}"
            )
        return stored

    def _recipe(self, receiver: Any, stored: Json) -> dict[str, Json] | None:
        """How to get a method's `self` or `cls` again, where storing it will not do and its class can make it."""
        if isinstance(receiver, type):
            return {"class": class_name(receiver)} if defines(receiver, self._function) else None
        cls = type(receiver)
        if not defines(cls, self._function) or not (has_opaque(stored) or hasattr(cls, "__post_init__")):
            return None
        fields, kind = {}, stored.get(TAG) if isinstance(stored, dict) else None
        if kind == "dataclass":
            fields = {name: value for name, value in stored["value"].items() if not has_opaque(value)}
            if any(each.name not in fields and not _makes_itself(each) for each in dataclasses.fields(cls)):
                return None
        needed = (each for each in signature_of(cls).parameters.values() if each.default is each.empty)
        if kind not in ("dataclass", "opaque") or any(each.name not in fields for each in needed):
            return None
        return {"class": class_name(cls), "fields": fields}


def _marker(name: str) -> dict[str, Json]:
    return {TAG: LEFT_OUT, "name": name, "value": f"<{name}>"}


def _makes_itself(field: "dataclasses.Field[Any]") -> bool:
    return not field.init or field.default_factory is not dataclasses.MISSING
