"""Checks on a run's tool calls, by a model's reading, and of several at once."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._bundle.values import encode, plain
from symrepl._engine.record.checks import Check, Grader, Judgement
from symrepl._engine.waits import awaited
from symrepl._trace import Step, Trace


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
    """Passes where `called` would fail, unless the model asked for the call and the tool has no step at all.

    Such a tool may be written inline in the program's loop, where nothing shows whether it ran.
    """
    was_called = called(tool, **arguments)

    def check(result: object, /, *, trace: Trace) -> bool:
        seen = {step.name for step in trace.steps if step.kind == "tool"}
        for call in (call for step in trace.steps if step.reply for call in step.reply.tool_calls):
            as_step = Step(index=0, kind="tool", name=call.name, arguments=call.arguments)
            if call.name not in seen and _is_call(as_step, tool, arguments):
                raise AssertionError(f"The model asked for {call.name}, and no step shows whether it ran.")
        return not was_called(result, trace=trace)

    return check


def rubric(text: str, /, *, model: str | None = None) -> Callable[..., Awaitable[Judgement]]:
    """Passes if a model finds that the run meets `text`. The outcome is marked as that model's opinion.

    `model` is `provider:name`; by default, that of `SYMREPL_MODEL` or the settings.
    """
    if not isinstance(text, str) or not text.strip():
        raise SymreplError('A rubric says in words what a good run does, as in rubric("It quotes the order number.").')

    async def check(result: object, /, *, trace: Trace) -> Judgement:
        from symrepl.checks._rubric import opinion_on  # Recording has no other use for the analyst.

        return await asyncio.to_thread(opinion_on, trace, text, model)

    return check


def all_of(*checks: Check) -> Callable[..., Awaitable[Judgement]]:
    """Passes if each check does. They are asked in order until one does not pass, so put a rubric last."""
    if not checks or not all(map(callable, checks)):
        raise SymreplError("all_of takes one or more checks, each a function.")

    async def check(result: object, /, *args: Any, trace: Trace, **kwargs: Any) -> Judgement:
        passes: list[Judgement] = []
        for each in checks:
            judgement: Judgement = await awaited(Grader(check=each).judge(result, args, kwargs, lambda: trace))
            if not judgement:
                return judgement
            passes.append(judgement)
        return Judgement(
            outcome="passed",
            reason=" ".join(each.reason for each in passes if each.reason) or None,
            opinion=" ".join(each.opinion for each in passes if each.opinion) or None,
            by_trace=any(each.by_trace for each in passes),
        )

    return check


def _is_call(step: Step, tool: str, wanted: Mapping[str, object]) -> bool:
    if step.kind != "tool" or not (step.name == tool or fnmatchcase(step.name, tool)):
        return False
    given = step.arguments if isinstance(step.arguments, dict) else {}
    return all(
        name in given and (value(given[name]) if callable(value) else given[name] == plain(encode(value)))
        for name, value in wanted.items()
    )
