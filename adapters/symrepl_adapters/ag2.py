"""AG2 1.x: who is speaking, its tools, those of MCP servers, and questions to a person."""

import contextlib
import json
import re
import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from ag2 import Agent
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
    agent,
    aperform,
    in_run,
    recalled,
    remember,
    when_imported,
)
from symrepl_adapters.patching import Original, require_parameter, wrap

# The tools that AG2 makes for handing work to another agent: the steps inside them are the steps.
_DELEGATIONS = ("ag2.tools.subagents.", "ag2.tools.dynamic.", "ag2.agent._build_subtask_toolkit.")
_CODE_RUNNERS = ("ag2.tools.code.", "ag2.tools.shell.")
_MEDIA: dict[str, Callable[..., Input]] = {kind.__name__: kind for kind in (BinaryInput, FileIdInput, UrlInput)}
_MCP = "ag2.tools.toolkits.mcp_server.toolkit"
_SANDBOX = re.compile(r"[^\s\"]*ag2_sandbox_\w+")

_listed: ContextVar[list[Any] | None] = ContextVar("symrepl_ag2_listed", default=None)
"""The tools that stand in for an MCP server's own list."""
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


async def _call_tool(original: Original, tool: Any, args: Any, kwargs: Any) -> Any:
    """Below all middleware, so that the user's logging, retries and approvals run in a replay too."""
    function = tool.model.call if isinstance(tool, FunctionTool) else None
    origin = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '')}"
    if not in_run() or origin.startswith(_DELEGATIONS):
        return await original(*args, **kwargs)
    call: ToolCallEvent = args[0] if args else kwargs["event"]
    action = Action(
        "code" if origin.startswith(_CODE_RUNNERS) or isinstance(tool, AnthropicBashTool) else "tool",
        call.name,
        _arguments(call),
        function=function,
        effect="read" if _is_read_only(tool) else None,
        save=_save,
        restore=lambda answer: _restore(call, answer),
    )
    return await aperform(action, lambda: original(*args, **kwargs))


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


async def _ask(original: Callable[..., Awaitable[str]], _: object, args: Any, kwargs: Any) -> str:
    request = args[0] if args else kwargs["request"]
    return await aperform(Action("human", HUMAN, request.content), lambda: original(*args, **kwargs))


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


def _is_read_only(tool: object) -> bool:
    listing = getattr(tool, "_symrepl_listing", None)
    return bool(listing and listing.annotations and listing.annotations.read_only_hint)


def _keep_listing(original: Callable[..., None], proxy: Any, args: Any, kwargs: Any) -> None:
    original(*args, **kwargs)
    proxy._symrepl_listing = args[1] if len(args) > 1 else kwargs["raw_tool"]


async def _discover(original: Callable[..., Awaitable[None]], toolkit: Any, args: Any, kwargs: Any) -> None:
    """Recorded even where the toolkit has its tools from an earlier run, since a replay has no earlier run."""
    from mcp.types import Tool

    async def list_tools() -> list[dict[str, Any]]:
        await original(*args, **kwargs)
        listings = (getattr(tool, "_symrepl_listing", None) for tool in toolkit._tools.values())
        return [listing.model_dump(mode="json", by_alias=True, exclude_none=True) for listing in listings if listing]

    if not in_run():
        return await original(*args, **kwargs)
    listings = await aperform(Action("internal", "list_tools", toolkit.name), list_tools)
    token = _listed.set([Tool.model_validate(listing) for listing in listings])
    try:
        return await original(*args, **kwargs)  # It does nothing if it has just run.
    finally:
        _listed.reset(token)


def _mcp_session(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    async def list_tools() -> SimpleNamespace:
        return SimpleNamespace(tools=tools, next_cursor=None)

    tools = _listed.get()
    if tools is None:
        return original(*args, **kwargs)
    return contextlib.nullcontext(SimpleNamespace(list_tools=list_tools))


def _install_mcp() -> None:
    from ag2.tools.toolkits.mcp_server import toolkit

    wrap(toolkit._MCPProxyTool, "__init__", _keep_listing)
    wrap(toolkit._MCPProxyTool, "__call__", _call_tool)
    wrap(toolkit.MCPToolkit, "_discover_tools", _discover)
    wrap(toolkit, "_mcp_session", _mcp_session)


def _without_sandbox_folder(body: Any) -> Any:
    """A shell tool that was made on import names its temporary folder in its description."""
    if not isinstance(body, dict) or "tools" not in body:
        return body
    return body | {"tools": _SANDBOX.sub("", json.dumps(body["tools"], sort_keys=True))}


def _install() -> None:
    # Tools first: if a later seam has moved, they are frozen all the same.
    wrap(FunctionTool, "__call__", _call_tool)
    wrap(AnthropicBashTool, "__call__", _call_tool)
    when_imported(_MCP, _install_mcp)
    wrap(ConversationContext, "ask", _ask)
    require_parameter(Agent._turn_scope, "additional_middleware")
    wrap(Agent, "_turn_scope", _turn_scope)
    wrap(sys.modules["ag2.agent"], "_drain_pending", _drain_inbox)


ADAPTER = Adapter(
    name="AG2",
    distribution="ag2",
    tested=("1.2",),
    install=_install,
    preload=("ag2", "ag2.config"),
    excuses={"the shell tool has another temporary folder": _without_sandbox_folder},
)
