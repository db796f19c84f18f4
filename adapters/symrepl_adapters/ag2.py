"""AG2 1.x: who is speaking, its tools, and questions to a person."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from ag2 import Agent, AgentReply
from ag2.agent import AgentRun
from ag2.context import ConversationContext
from ag2.events import (
    BinaryInput,
    DataInput,
    FileIdInput,
    Input,
    ModelRequest,
    TextInput,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResult,
    ToolResultEvent,
    UrlInput,
)
from ag2.middleware import BaseMiddleware, Middleware
from ag2.tools.builtin.anthropic_bash import AnthropicBashTool
from ag2.tools.final.function_tool import FunctionTool

from symrepl.adapter import (
    HUMAN,
    Action,
    Adapter,
    Answer,
    Original,
    agent,
    freeze,
    in_run,
    recalled,
    remember,
    require_parameter,
    take_result,
    when_imported,
    wrap,
)
from symrepl_adapters.variables import changes, snapshot

# The tools that AG2 makes for handing work to another agent: the steps inside them are the steps.
_DELEGATIONS = ("ag2.tools.subagents.", "ag2.tools.dynamic.", "ag2.agent._build_subtask_toolkit.")
_CODE_RUNNERS = ("ag2.tools.code.", "ag2.tools.shell.")
_MEDIA: dict[str, Callable[..., Input]] = {kind.__name__: kind for kind in (BinaryInput, FileIdInput, UrlInput)}
_MCP = "ag2.tools.toolkits.mcp_server.toolkit"
_SANDBOX = re.compile(r"[^\s\"]*ag2_sandbox_\w+")

_delivered_early: set[str] = set()
"""The reports of background tasks that a replay has handed over before they came. Each holds its task's id."""


class _Speaker(BaseMiddleware):
    def __init__(self, event: Any, context: Any, name: str) -> None:
        super().__init__(event, context)
        self._name = name

    async def on_turn(self, call_next: Any, event: Any, context: Any) -> Any:
        with agent(self._name):
            return await call_next(event, context)


def _turn_scope(original: Original, speaker: Any, args: Any, kwargs: Any) -> Any:
    if in_run():
        naming = Middleware(_Speaker, name=speaker.name)
        kwargs = kwargs | {"additional_middleware": (naming, *kwargs.get("additional_middleware", ()))}
    return original(*args, **kwargs)


def _tool_call(tool: Any, /, event: ToolCallEvent, context: Any, *_: Any, **__: Any) -> Action[Any] | None:
    """Below all middleware, so that the user's logging, retries and approvals run in a replay too."""
    function = tool.model.call if isinstance(tool, FunctionTool) else None
    origin = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '')}"
    if origin.startswith(_DELEGATIONS):
        return None
    runs_code = origin.startswith(_CODE_RUNNERS) or isinstance(tool, AnthropicBashTool)
    variables, before = context.variables, snapshot(context.variables)

    def save(result: ToolResultEvent) -> Answer:
        answer, changed, removed = _save(result), changes(variables, before), sorted(before.keys() - variables.keys())
        news = {"variables": changed, "removed": removed, "rest": answer.detail}
        return replace(answer, detail=news) if changed or removed else answer

    def restore(answer: Answer) -> ToolResultEvent:
        if "variables" in (news := answer.detail or {}):
            variables.update(news["variables"])
            for key in news["removed"]:
                variables.pop(key, None)
            answer = replace(answer, detail=news["rest"])
        return _restore(event, answer)

    kind: Literal["code", "tool"] = "code" if runs_code else "tool"
    return Action(kind, event.name, _arguments(event), function, save=save, restore=restore)


def _arguments(call: ToolCallEvent) -> object:
    try:
        return call.serialized_arguments
    except ValueError:
        return call.arguments


def _save(event: ToolResultEvent) -> Answer:
    result = event.result
    if isinstance(event, ToolErrorEvent):
        # The model is shown the traceback, whose paths and lines a replay could not make again.
        shown = {"raised": event.error, "shown": _value(result.parts[0])}
        return Answer(None, f"{type(event.error).__name__}: {event.error}", shown)
    values = [_value(part) for part in result.parts]
    if (
        len(values) == 1
        and not (result.final or result.metadata)
        and isinstance(result.parts[0], (TextInput, DataInput))
    ):
        return Answer(values[0])
    shape = [type(part).__name__ for part in result.parts]
    return Answer(values, detail={"parts": shape, "final": result.final, "metadata": result.metadata})


def _value(part: Input) -> object:
    if isinstance(part, (TextInput, DataInput)):
        return part.content if isinstance(part, TextInput) else part.data
    return {name: value for name, value in vars(part).items() if name != "created_at"}


def _part(kind: str, value: Any) -> Any:
    return _MEDIA[kind](**value) if kind in _MEDIA else value


def _restore(call: ToolCallEvent, answer: Answer) -> ToolResultEvent:
    detail = answer.detail
    if answer.error is not None:
        return ToolErrorEvent(
            parent_id=call.id, name=call.name, error=detail["raised"], result=ToolResult(detail["shown"])
        )
    if detail is None:
        return ToolResultEvent.from_call(call, answer.output)
    parts = [_part(kind, value) for kind, value in zip(detail["parts"], answer.output, strict=True)]
    return ToolResultEvent.from_call(call, ToolResult(parts=parts, final=detail["final"], metadata=detail["metadata"]))


def _report(request: ModelRequest) -> str | None:
    first = request.parts[0] if request.parts else None
    return first.content if isinstance(first, TextInput) and first.content.startswith("Background task ") else None


def _drain_inbox(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    """Which model call a background task's report is in time for is a race, so a replay takes the recorded outcome."""
    if not in_run():
        return original(*args, **kwargs)
    inbox = (args[0] if args else kwargs["context"]).pending_messages
    inbox[:] = [request for request in inbox if _report(request) not in _delivered_early]
    later = []
    if (due := recalled("background reports")) is not None:
        texts = [text for _, text in due]
        later = [request for request in inbox if _report(request) not in (None, *texts)]
        inbox[:] = [request for request in inbox if _report(request) is None]
        for position, text in due:
            inbox.insert(position, ModelRequest([TextInput(text)]))
        _delivered_early.update(texts)
    remember("background reports", [[at, text] for at, text in enumerate(map(_report, inbox)) if text])
    merged = original(*args, **kwargs)
    inbox.extend(later)
    return merged


def _without_sandbox_folder(body: Any) -> Any:
    """A shell tool that was made on import names its temporary folder in its description."""
    if not isinstance(body, dict) or "tools" not in body:
        return body
    return body | {"tools": _SANDBOX.sub("", json.dumps(body["tools"], sort_keys=True))}


def _install() -> None:
    # Tools first: if a later seam has moved, they are frozen all the same.
    freeze(FunctionTool, "__call__", _tool_call)
    freeze(AnthropicBashTool, "__call__", _tool_call)
    # Here an MCP tool has the name that the model sees, prefix and all.
    when_imported(_MCP, lambda: freeze(sys.modules[_MCP]._MCPProxyTool, "__call__", _tool_call))
    freeze(ConversationContext, "ask", lambda _, /, request, *__, **___: Action("human", HUMAN, request.content))
    require_parameter(Agent._turn_scope, "additional_middleware")
    wrap(Agent, "_turn_scope", _turn_scope)
    wrap(sys.modules["ag2.agent"], "_drain_pending", _drain_inbox)
    for owner, names in ((Agent, ("ask", "resume")), (AgentReply, "ask"), (AgentRun, "result")):
        take_result(owner, names, lambda reply: reply.body)


ADAPTER = Adapter(
    name="AG2",
    distribution="ag2",
    tested=("1.2",),
    install=_install,
    preload=("ag2", "ag2.config"),
    excuses={"the shell tool has another temporary folder": _without_sandbox_folder},
)
