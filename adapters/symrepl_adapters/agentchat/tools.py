"""Tools, whether a workbench calls them or an agent's own code does.

A workbench hands on only a tool's text, so that is what is frozen there: any value replays, storable or not.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from autogen_core import Image
from autogen_core.tools import (
    BaseStreamTool,
    BaseTool,
    FunctionTool,
    ImageResultContent,
    StaticWorkbench,
    TextResultContent,
    ToolResult,
    Workbench,
)

from symrepl.adapter import Action, Answer, aperform, in_run
from symrepl_adapters.agentchat.subclasses import wrap_everywhere
from symrepl_adapters.patching import Original

# These only pass the work on, to an agent, a team or a code executor: the steps inside them are the steps.
_DELEGATIONS = ("autogen_agentchat.tools.", "autogen_agentchat.base._handoff", "autogen_ext.tools.code_execution.")
_IN_MEMORY = "autogen_ext.memory.canvas."
_raised: ContextVar[list[Exception] | None] = ContextVar("symrepl_agentchat_raised", default=None)
"""What the tool raised, of which its workbench keeps only the message."""


@functools.singledispatch
def action_of(owner: object, name: str, arguments: object) -> Action[Any] | None:
    """The step that calling a tool, or a workbench's tool, makes. None where it makes none.

    `arguments` is whatever JSON the model wrote. The tool is the one to complain if that is no object.
    """
    return Action("tool", name, arguments)


@action_of.register
def _(tool: BaseTool, name: str, arguments: object) -> Action[Any] | None:  # type: ignore[type-arg]
    function = tool._func if isinstance(tool, FunctionTool) else tool.run
    while isinstance(function, functools.partial):
        function = function.func
    module = getattr(function, "__module__", None) or ""
    if module.startswith(_DELEGATIONS):
        return None
    return Action("tool", name, arguments, function, "state" if module.startswith(_IN_MEMORY) else None)


@action_of.register
def _(workbench: StaticWorkbench, name: str, arguments: object) -> Action[Any] | None:
    own_name = workbench._override_name_to_original.get(name, name)
    tool = next((tool for tool in workbench._tools if tool.name == own_name), None)
    if tool is None and type(workbench).__module__ == StaticWorkbench.__module__:
        return None  # Nothing runs, and a dry run must not say otherwise.
    return action_of(tool, name, arguments)


def _plain(arguments: object) -> object:
    return dict(arguments) if isinstance(arguments, Mapping) else arguments or {}


def _workbench_action(workbench: object, name: str, arguments: Any = None, *_: Any, **__: Any) -> Action[Any] | None:
    action = action_of(workbench, name, _plain(arguments)) if in_run() else None
    return action and replace(action, save=_save, restore=functools.partial(_restore, name))


def _tool_action(tool: Any, args: Any, *_: Any, **__: Any) -> Action[Any] | None:
    return action_of(tool, tool.name, _plain(args)) if in_run() else None


def _save(result: ToolResult) -> Answer:
    text = result.to_text(replace_image="[image]")
    raised = _raised.get()
    error = None
    if result.is_error:
        error = f"{type(raised[-1]).__name__}: {text}" if raised else text or "The tool failed."
    if len(result.result) == 1 and isinstance(result.result[0], TextResultContent):
        return Answer(text, error)
    parts = [
        part.content if isinstance(part, TextResultContent) else {"image": part.content.to_base64()}
        for part in result.result
    ]
    return Answer(text, error, parts)


def _restore(name: str, answer: Answer) -> ToolResult:
    parts = [
        TextResultContent(content=part)
        if isinstance(part, str)
        else ImageResultContent(content=Image.from_base64(part["image"]))
        for part in ([answer.output] if answer.detail is None else answer.detail)
    ]
    return ToolResult(name=name, result=parts, is_error=answer.error is not None)


async def _perform(action: Action[Any], run: Callable[[], Awaitable[Any]]) -> Any:
    token = _raised.set([])
    try:
        return await aperform(action, run)
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed from another context.
            _raised.reset(token)


async def _call_tool(original: Original, workbench: object, args: Any, kwargs: Any) -> Any:
    run = functools.partial(original, *args, **kwargs)
    action = _workbench_action(workbench, *args, **kwargs)
    return await (_perform(action, run) if action else run())


async def _run_json(original: Original, tool: object, args: Any, kwargs: Any) -> Any:
    run = functools.partial(original, *args, **kwargs)
    action = _tool_action(tool, *args, **kwargs)
    try:
        return await (aperform(action, run) if action else run())
    except Exception as error:
        if (raised := _raised.get()) is not None:
            raised.append(error)
        raise


def _stream(
    describe: Callable[..., Action[Any] | None], original: Original, owner: object, args: Any, kwargs: Any
) -> Any:
    action, stream = describe(owner, *args, **kwargs), original(*args, **kwargs)
    return _frozen(action, stream) if action else stream


async def _frozen(action: Action[Any], stream: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """One step, whose answer is the stream's last item. While it runs, the items are passed on as they come."""
    ready: asyncio.Queue[Any] = asyncio.Queue()
    finished = object()

    async def run() -> list[Any]:
        items = []
        async for item in stream:
            items.append(item)
            ready.put_nowait(item)
        return items

    def save(items: list[Any]) -> Answer:
        answer = action.save(items[-1])
        return replace(answer, detail={"before": items[:-1], "last": answer.detail})

    def restore(answer: Answer) -> list[Any]:
        detail = answer.detail or {"before": [], "last": None}
        return [*detail["before"], action.restore(replace(answer, detail=detail["last"]))]

    step = asyncio.ensure_future(_perform(replace(action, save=save, restore=restore), run))
    step.add_done_callback(lambda _: ready.put_nowait(finished))
    try:
        passed_on = 0
        while (item := await ready.get()) is not finished:
            passed_on += 1
            yield item
        for item in step.result()[passed_on:]:
            yield item
    finally:
        step.cancel()


def install() -> None:
    wrap_everywhere(Workbench, "call_tool", _call_tool)
    wrap_everywhere(Workbench, "call_tool_stream", functools.partial(_stream, _workbench_action))
    wrap_everywhere(BaseTool, "run_json", _run_json)
    wrap_everywhere(BaseStreamTool, "run_json_stream", functools.partial(_stream, _tool_action))
