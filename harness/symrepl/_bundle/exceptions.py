"""Storing an exception so that a replay can raise one that is caught and printed as it was."""

import contextlib
import sys
from typing import Any

from symrepl._base.terms import Json
from symrepl._bundle.classes import class_name, find_class, set_state, state_of


def take_apart(error: BaseException) -> dict[str, Any]:
    # OSError keeps its file name outside `args`, and `__reduce__` puts it back.
    arguments = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    attributes = state_of(error)
    if isinstance(error, AttributeError):
        attributes.pop("obj", None)  # Any object at all, of any size.
    if error.__cause__ is not None:
        attributes["__cause__"] = error.__cause__
    if _is_pydantics(type(error)):
        attributes |= {"title": error.title, "errors": error.errors()}  # type: ignore[attr-defined]
    return {
        "name": type(error).__name__,
        "value": str(error),
        "classes": [class_name(cls) for cls in type(error).__mro__ if issubclass(cls, BaseException)],
        "arguments": {str(position): argument for position, argument in enumerate(arguments)},
        "attributes": attributes,
    }


def rebuild_exception(stored: Json, arguments: dict[str, Any], attributes: dict[str, Any]) -> BaseException:
    """Use the class itself where that reads the same, else a namesake derived from its nearest imported base."""
    args, text = tuple(arguments.values()), stored["value"]
    module = stored["classes"][0].partition(":")[0]
    for position, cls in enumerate(map(find_class, stored["classes"])):
        if cls is None or not issubclass(cls, BaseException):
            continue
        with contextlib.suppress(Exception):
            if _is_pydantics(cls):
                return _validation_error(cls, attributes["title"], attributes["errors"])
            if position == 0 and str(error := _without_init(cls, args, attributes)) == text:
                return error
        with contextlib.suppress(Exception):
            namesake = type(stored["name"], (cls,), {"__str__": lambda self: text, "__module__": module})
            return _without_init(namesake, args, attributes)
    raise ValueError(f"{stored['name']} is no exception")


def _without_init(cls: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    """A class's own `__init__` may want other arguments than it keeps, and is code that a bundle must not run."""
    builtin: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    error: BaseException = builtin.__new__(cls, *args)
    builtin.__init__(error, *args)
    set_state(error, {name: value for name, value in attributes.items() if name != "__cause__"})
    if isinstance(cause := attributes.get("__cause__"), BaseException):
        error.__cause__ = cause
    return error


def _is_pydantics(cls: type) -> bool:
    """Its `ValidationError` keeps its fields in Rust, and cannot be derived from."""
    return cls.__name__ == "ValidationError" and cls.__module__.startswith("pydantic_core")


def _validation_error(cls: Any, title: str, errors: list[dict[str, Any]]) -> BaseException:
    custom = sys.modules["pydantic_core"].PydanticCustomError
    lines = [each if "url" in each else each | {"type": custom(each["type"], each["msg"])} for each in errors]
    error: BaseException = cls.from_exception_data(title, lines)
    return error
