"""A check that asks the analyst."""

import asyncio
from collections.abc import Awaitable, Callable

from symrepl._base.errors import SymreplError
from symrepl._engine.record.checks import Opinion
from symrepl._trace import Trace


def rubric(text: str, /, *, model: str | None = None) -> Callable[..., Awaitable[Opinion]]:
    """Passes if a model finds that the run meets `text`. The outcome is marked as that model's opinion.

    `model` is `provider:name`; by default, that of `SYMREPL_MODEL` or the settings.
    """
    if not isinstance(text, str) or not text.strip():
        raise SymreplError('A rubric says in words what a good run does, as in rubric("It quotes the order number.").')

    async def check(result: object, /, *, trace: Trace) -> Opinion:
        from symrepl.checks._asking import opinion_on  # Recording has no other use for the analyst.

        return await asyncio.to_thread(opinion_on, trace, text, model)

    return check
