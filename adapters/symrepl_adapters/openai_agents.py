"""The OpenAI Agents SDK: who is speaking, and its tools. A handoff never reaches a tool's seam."""

import contextlib
import functools
import inspect
import json
from collections.abc import Iterator
from typing import Any

from agents import tool as tools
from agents.result import RunResultStreaming
from agents.run import AgentRunner, Runner
from agents.run_internal import run_loop
from agents.run_internal.tool_actions import ComputerAction
from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor

from symrepl.adapter import (
    Action,
    Adapter,
    Answer,
    Block,
    Original,
    agent,
    delegation,
    describe_result,
    freeze,
    muted,
    predates,
    replaying,
    take_result,
    within,
    wrap,
)
from symrepl_adapters.delegations import Delegations
from symrepl_adapters.stores import openai_agents as stores

_MODULE = "agents.repl"
_DELEGATIONS = Delegations(agents=(Runner,), runs=("run", "run_sync"))


def _turn(_: object, /, *args: Any, bindings: Any = None, **__: Any) -> Block:
    if predates(_MODULE):
        return contextlib.nullcontext()
    bindings = bindings or args[1]
    for tool in bindings.execution_agent.tools:
        _freeze_local(tool)
    return agent(bindings.public_agent.name)


def _freeze_local(tool: Any) -> None:
    """These tools hold the user's code as an attribute."""
    if isinstance(tool, tools.ApplyPatchTool):
        freeze(tool.editor, ("create_file", "update_file", "delete_file"), _patch)
    elif isinstance(tool, tools.CustomTool | tools.ShellTool | tools.LocalShellTool):
        name, describe = ("on_invoke_tool", _custom) if isinstance(tool, tools.CustomTool) else ("executor", _shell)
        if (code := getattr(tool, name)) is not None:
            is_function = inspect.isroutine(code) or isinstance(code, functools.partial)
            freeze(tool if is_function else code, name if is_function else "__call__", describe)


def _patch(_: object, /, operation: Any) -> Action[Any]:
    arguments = {name: getattr(operation, name) for name in ("type", "path", "diff", "move_to")}
    return Action("tool", "apply_patch", arguments)


def _custom(_: object, /, context: Any, text: str) -> Action[Any]:
    return Action("tool", context.tool_name, text, inputs={"context": context.context})


def _shell(_: object, /, request: Any) -> Action[Any]:
    return Action("code", "shell", request.data.action)


def _computer(_: object, /, computer: object, tool_call: Any) -> Action[Any] | None:
    arguments = tool_call.model_dump(include={"action", "actions"}, exclude_none=True)
    return None if predates(_MODULE) else Action("tool", "computer", arguments)


def _tool_call(_: object, /, *, function_tool: Any, context: Any, arguments: str, **__: Any) -> Action[Any] | None:
    """Below guardrails, approvals and hooks, which so run in a replay too."""
    function = getattr(function_tool, "__wrapped__", function_tool.on_invoke_tool)
    if predates(_MODULE) or not function_tool._emit_tool_origin:  # The latter only carries structured output.
        return None
    if function_tool._is_agent_tool or function in _DELEGATIONS:
        delegation(function_tool.name)
        return None
    given: object = arguments
    with contextlib.suppress(ValueError):
        given = json.loads(arguments or "{}")
    inputs = {"context": context.context}
    return Action("tool", function_tool.name, given, function, save=_save, restore=_restore, inputs=inputs)


def _save(result: Any) -> Answer:
    return Answer(result.output, str(result.output) if result.is_sdk_generated_error else None)


def _restore(answer: Answer) -> Any:
    """An error is not held to the tool's output schema, and neither must a dry run be."""
    is_unchecked = answer.error is not None or answer.is_dry_run
    return tools._FunctionToolInvocationResult(answer.output, is_sdk_generated_error=is_unchecked)


def _starting(*_: Any, session: object = None, **__: Any) -> Block:
    """A session need not have a base class."""
    if session is not None:
        stores.Sessions.cover(type(session))
    return contextlib.nullcontext()


@contextlib.contextmanager
def _streaming(result: Any) -> Iterator[None]:
    yield
    if result.is_complete:
        describe_result(result.final_output)


def _export(original: Original, _: object, args: Any, kwargs: Any) -> None:
    """Traces are uploaded by default. That goes on while recording, and is no part of a run."""
    if not replaying():
        with muted():
            original(*args, **kwargs)


def _install() -> None:
    freeze(tools, "_invoke_function_tool_with_metadata", _tool_call)
    freeze(ComputerAction, "_execute_action_and_capture", _computer)
    stores.install()
    within(run_loop, ("run_single_turn", "run_single_turn_streamed", "resolve_interrupted_turn"), _turn)
    within(AgentRunner, ("run", "run_streamed"), _starting)
    take_result(AgentRunner, "run", lambda result: result.final_output)
    within(RunResultStreaming, "stream_events", _streaming)
    wrap(BackendSpanExporter, "_export_with_deadline", _export)
    # Its queue and its thread outlive a replay in the user's own process.
    for name in ("on_trace_start", "on_span_end", "force_flush"):
        wrap(BatchTraceProcessor, name, _export)


ADAPTER = Adapter(name="OpenAI Agents", distribution="openai-agents", tested=("0.30",), install=_install)
