"""Calling a check: with a task's expected answer, and with the run's trace, where it asks for them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from symrepl._base.terms import Json
from symrepl._bundle.values import encode, plain
from symrepl._engine.record.arguments import POSITIONAL, signature_of

if TYPE_CHECKING:
    from symrepl._trace import Trace

Check = Callable[..., object]
TRACE = "trace"


@dataclass(frozen=True)
class Opinion:
    """A verdict that a model gave."""

    passed: bool
    text: str
    """Which model, and why."""

    def __bool__(self) -> bool:
        return self.passed


def with_trace(check: Check, function: Callable[..., Any], trace: Callable[[], Trace]) -> Check:
    """A user's check that has a parameter `trace` may only be repeating one of the recorded function's."""
    if TRACE not in signature_of(check).parameters:
        return check
    is_ready = str(getattr(check, "__module__", None)).startswith("symrepl.")
    return asking_for_trace(check, trace) if is_ready or TRACE not in signature_of(function).parameters else check


def asking_for_trace(check: Check, trace: Callable[[], Trace]) -> Check:
    """A check with a parameter `trace` is given the trace there, and as many of the run's arguments as it takes."""
    parameters = signature_of(check).parameters
    if TRACE not in parameters:
        return check
    kinds = {each.kind for each in parameters.values()}
    positional = [name for name, each in parameters.items() if each.kind in POSITIONAL]

    @functools.wraps(check)
    def asking(result: object, /, *args: Any, **kwargs: Any) -> object:
        values = [result, *args]
        if inspect.Parameter.VAR_KEYWORD not in kinds:
            kwargs = {name: value for name, value in kwargs.items() if name in parameters}
        if TRACE in positional[: len(values) + 1]:
            values.insert(positional.index(TRACE), trace())
        else:
            kwargs[TRACE] = trace()
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            del values[next((place for place, name in enumerate(positional) if name in kwargs), len(positional)) :]
        return check(*values, **kwargs)

    return asking


def with_expected(check: Check | None, expected: Json) -> Check | None:
    """A check that has a parameter `expected` is given the answer, and decides alone. Otherwise both must agree."""
    if expected is None:
        return check
    if check is not None and "expected" in inspect.signature(check).parameters:
        return functools.partial(check, expected=expected)

    from symrepl._engine.record.expected import (
        gives,  # Only a task has an expected answer, and production has no tasks.
    )

    def both(result: object, /, *args: Any, **kwargs: Any) -> object:
        return gives(plain(encode(result)), expected) and (check is None or check(result, *args, **kwargs))

    return both
