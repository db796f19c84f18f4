"""Tools, frozen at their bodies.

All that CrewAI does around a body runs in a replay too: validation, hooks, its cache and its usage limits.
"""

import asyncio
import functools
import inspect
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, Literal

import wrapt
from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities import tool_result_artifacts
from crewai.utilities.string_utils import sanitize_tool_name

from symrepl.adapter import Action, Answer, Original, aperform, freeze, in_run, perform, wrap

_FROZEN = "__symrepl_frozen__"
_BUILT_IN_READERS = {
    "AddImageTool",
    "DeferredToolResultReader",
    "InspectSpreadsheetTool",
    "LoadSkillTool",
    "QuerySpreadsheetTool",
    "ReadFileTool",
    "RecallMemoryTool",
}


def install() -> None:
    for cls in _descendants(BaseTool):
        _freeze(cls)
    wrap(BaseTool, "__init_subclass__", _subclassed)
    wrapt.wrap_function_wrapper(Tool, "run", _run_through_body)  # It runs the tool by another way than `original`.
    freeze(CrewStructuredTool, ("invoke", "ainvoke"), _standalone)
    # A result too long for the prompt goes into a file, whose random name the model is told.
    freeze(tool_result_artifacts, "token_urlsafe", lambda *_, **__: Action("internal", "name_long_result", None))


def _descendants(cls: type[object]) -> Iterator[type[object]]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)


def _subclassed(original: Callable[..., None], cls: type, args: Any, kwargs: Any) -> None:
    original(*args, **kwargs)
    _freeze(cls)


def _freeze(cls: type) -> None:
    if issubclass(cls, BaseAgentTool):  # A delegation: the steps inside it are the steps.
        return
    # Some tools override `run`, and do their work there.
    for name in ("_run", "_arun", "run", "arun"):
        body = inspect.getattr_static(cls, name)
        stock = body is vars(BaseTool)[name] or (name in ("run", "arun") and body is vars(Tool)[name])
        if isinstance(body, staticmethod | classmethod):
            setattr(cls, name, _FrozenWithoutSelf(body))
        elif inspect.isfunction(body) and not stock and getattr(body, _FROZEN, None) is not body:
            setattr(cls, name, _frozen(body))


class _FrozenWithoutSelf:
    """A static or class method. Its step is named after the tool, so it is frozen where a tool looks it up."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, tool: object, cls: type) -> Any:
        function = self._method.__get__(tool, cls)

        def call(_: object, /, *args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        async def acall(_: object, /, *args: Any, **kwargs: Any) -> Any:
            return await function(*args, **kwargs)

        if tool is None:
            return function
        body = functools.wraps(function)(acall if inspect.iscoroutinefunction(function) else call)
        return MethodType(_frozen(body), tool)


def _frozen(body: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function, not a proxy: CrewAI stores bound bodies in objects that it deep-copies."""

    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(body, tool, *args, **kwargs)
        if not in_run():
            return run()
        function = tool.func if isinstance(tool, Tool) else body
        action = _action(tool, function, _named(tool, args) | kwargs)
        if inspect.iscoroutinefunction(function):
            return aperform(action, run)
        return perform(action, lambda: _finished(run()))

    async def acall(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(body, tool, *args, **kwargs)
        if not in_run():
            return await run()
        function = tool.func if isinstance(tool, Tool) else body
        return await aperform(_action(tool, function, _named(tool, args) | kwargs), run)

    frozen = functools.wraps(body)(acall if inspect.iscoroutinefunction(body) else call)
    setattr(frozen, _FROZEN, frozen)  # Not True, which a decorator over it would copy.
    return frozen


def _finished(result: Any) -> Any:
    """A sync function may return a coroutine. CrewAI would run it so, but after the step had ended."""
    # Where a loop is running, the caller is the tool's own async code, which awaits it.
    return asyncio.run(result) if asyncio.iscoroutine(result) and asyncio._get_running_loop() is None else result


def _run_through_body(original: Original, tool: Any, args: Any, kwargs: Any) -> Any:
    """`Tool.run` is `BaseTool.run`, except that it calls the function without passing through `_run`."""
    return BaseTool.run(tool, *args, **kwargs) if in_run() else original(*args, **kwargs)


def _standalone(tool: Any, /, input: object = None, *_: Any, **__: Any) -> Action[Any] | None:
    """A structured tool that was made from a `BaseTool` calls that one's body, which is frozen already."""
    return None if isinstance(getattr(tool.func, "__self__", None), BaseTool) else _action(tool, tool.func, input)


def _named(tool: Any, args: tuple[Any, ...]) -> dict[str, Any]:
    names = list(tool.args_schema.model_fields) if args and tool.args_schema else []
    return dict(zip(names, args, strict=False)) if len(args) <= len(names) else {"args": list(args)}


def _action(tool: Any, function: Callable[..., Any], arguments: object) -> Action[Any]:
    # Named as the model calls it.
    name = sanitize_tool_name(tool.name)
    return Action("tool", name, arguments, function=function, effect=_effect(tool), save=_save, restore=_restore)


def _effect(tool: object) -> Literal["read"] | None:
    built_in = type(tool).__module__.startswith("crewai.") and type(tool).__name__ in _BUILT_IN_READERS
    return "read" if built_in else None


def _save(result: object) -> Answer:
    return Answer(None, result.as_agent_message(), result) if isinstance(result, ToolFailure) else Answer(result)


def _restore(answer: Answer) -> Any:
    return answer.output if answer.error is None else answer.detail
