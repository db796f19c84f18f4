"""Code executors and tools, whether a workbench calls them or an agent's own code does.

A workbench hands on only a tool's text, so that is what is frozen there: any value replays, storable or not.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from autogen_core import Image
from autogen_core.code_executor import CodeExecutor, CodeResult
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

from symrepl.adapter import Action, Answer, freeze, within

# These only pass the work on, to an agent, a team or a code executor: the steps inside them are the steps.
_DELEGATIONS = ("autogen_agentchat.tools.", "autogen_agentchat.base._handoff", "autogen_ext.tools.code_execution.")
_IN_MEMORY = "autogen_ext.memory.canvas."
_raised: ContextVar[list[Exception] | None] = ContextVar("symrepl_agentchat_raised", default=None)
"""What the tool raised, of which its workbench keeps only the message."""


def _tool_action(tool: Any, name: str, arguments: object) -> Action[Any] | None:
    """`arguments` is whatever JSON the model wrote. The tool is the one to complain if that is no object."""
    function = tool._func if isinstance(tool, FunctionTool) else tool.run if isinstance(tool, BaseTool) else None
    while isinstance(function, functools.partial):
        function = function.func
    module = getattr(function, "__module__", None) or ""
    if module.startswith(_DELEGATIONS):
        return None
    plain = dict(arguments) if isinstance(arguments, Mapping) else arguments or {}
    return Action("tool", name, plain, function, "state" if module.startswith(_IN_MEMORY) else None)


def _direct_call(tool: Any, /, args: Any, *_: Any, **__: Any) -> Action[Any] | None:
    return _tool_action(tool, tool.name, args)


def _workbench_call(workbench: Any, /, name: str, arguments: Any = None, *_: Any, **__: Any) -> Action[Any] | None:
    tool = None
    if isinstance(workbench, StaticWorkbench):
        own_name = workbench._override_name_to_original.get(name, name)
        tool = next((tool for tool in workbench._tools if tool.name == own_name), None)
        if tool is None and type(workbench).__module__ == StaticWorkbench.__module__:
            return None  # Nothing runs, and a dry run must not say otherwise.
    action = _tool_action(tool, name, arguments)
    return action and replace(action, save=_save, restore=functools.partial(_restore, name))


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


@contextlib.contextmanager
def _collecting_errors(*_: Any, **__: Any) -> Iterator[None]:
    token = _raised.set([])
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed from another context.
            _raised.reset(token)


@contextlib.contextmanager
def _reporting_error(*_: Any, **__: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (raised := _raised.get()) is not None:
            raised.append(error)
        raise


def _code_run(_: object, /, code_blocks: list[Any], *__: Any, **___: Any) -> Action[CodeResult]:
    def save(result: CodeResult) -> Answer:
        error = f"exit code {result.exit_code}" if result.exit_code else None
        return Answer(result.output, error, replace(result, output=""))

    def restore(answer: Answer) -> CodeResult:
        return replace(answer.detail or CodeResult(exit_code=0, output=""), output=answer.output)

    blocks = [{"language": block.language, "code": block.code} for block in code_blocks]
    return Action("code", "execute_code", blocks, save=save, restore=restore)


def install() -> None:
    freeze(Workbench, ("call_tool", "call_tool_stream"), _workbench_call, subclasses=True)
    within(Workbench, ("call_tool", "call_tool_stream"), _collecting_errors, subclasses=True)
    freeze(BaseTool, "run_json", _direct_call, subclasses=True)
    within(BaseTool, "run_json", _reporting_error, subclasses=True)
    freeze(BaseStreamTool, "run_json_stream", _direct_call, subclasses=True)
    freeze(CodeExecutor, "execute_code_blocks", _code_run, subclasses=True)
