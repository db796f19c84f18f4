"""One check from several."""

from collections.abc import Awaitable, Callable
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._engine.record.checks import Check, Opinion, asking_for_trace
from symrepl._engine.waits import awaited
from symrepl._trace import Trace


def all_of(*checks: Check) -> Callable[..., Awaitable[object]]:
    """Passes if each check does. They are asked in order until one fails, so put a rubric last."""
    if not checks or not all(map(callable, checks)):
        raise SymreplError("all_of takes one or more checks, each a function.")

    async def check(result: object, /, *args: Any, trace: Trace, **kwargs: Any) -> object:
        opinions = []
        for each in checks:
            verdict = await awaited(asking_for_trace(each, lambda: trace)(result, *args, **kwargs))
            if not verdict:
                return verdict
            if isinstance(verdict, Opinion):
                opinions.append(verdict.text)
        return Opinion(True, " ".join(opinions)) if opinions else True

    return check
