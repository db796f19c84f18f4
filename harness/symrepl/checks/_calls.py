"""Checks on which tools a run asked for."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from symrepl._base.errors import SymreplError
from symrepl._bundle.values import encode, plain
from symrepl._trace import Json, Step, Trace


def called(tool: str, /, **arguments: object) -> Callable[..., bool]:
    """Passes if a step calls this tool with these arguments, whether or not it was held back or failed.

    `tool` may be a pattern. An argument's value is compared for equality, or is a function that is given the value.
    """
    if not isinstance(tool, str):
        raise SymreplError(f"A tool is named by its name or a pattern, not {tool!r}.")

    def check(result: object, /, *, trace: Trace) -> bool:
        return any(_is_call(step, tool, arguments) for step in trace.steps)

    return check


def not_called(tool: str, /, **arguments: object) -> Callable[..., bool]:
    """Passes where `called` would fail."""
    was_called = called(tool, **arguments)

    def check(result: object, /, *, trace: Trace) -> bool:
        return not was_called(result, trace=trace)

    return check


def _is_call(step: Step, tool: str, wanted: Mapping[str, object]) -> bool:
    if step.kind != "tool" or not (step.name == tool or fnmatchcase(step.name, tool)):
        return False
    given = step.arguments if isinstance(step.arguments, dict) else {}
    return all(name in given and _fits(given[name], value) for name, value in wanted.items())


def _fits(given: Json, wanted: object) -> bool:
    return bool(wanted(given) if callable(wanted) else given == plain(encode(wanted)))
