"""MCP: a server is started, or connected to, only when a request must really reach it."""

import asyncio
import contextlib
import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

from autogen_ext.tools.mcp import McpSessionActor, McpWorkbench, _base, _factory
from mcp import ClientSession, types

from symrepl.adapter import Action, Answer, aperform, in_run, muted
from symrepl_adapters.agentchat.tools import action_of
from symrepl_adapters.patching import Original, wrap

_RESULTS: dict[str, type[types.Result]] = {
    "list_tools": types.ListToolsResult,
    "list_prompts": types.ListPromptsResult,
    "list_resources": types.ListResourcesResult,
    "list_resource_templates": types.ListResourceTemplatesResult,
    "read_resource": types.ReadResourceResult,
    "get_prompt": types.GetPromptResult,
}


@dataclass
class _Server:
    """What is known of the server behind a workbench or a session."""

    connect: Original | None = None
    """Set while the connection is put off."""
    tools: dict[str, types.Tool] = field(default_factory=dict)
    caller: contextvars.Context | None = None
    """Of the latest tool call, which is where the server's own requests for a model belong."""


_servers: WeakKeyDictionary[object, _Server] = WeakKeyDictionary()


def _server(owner: object) -> _Server:
    return _servers.setdefault(owner, _Server())


def _mcp_tool() -> None:
    """Stands for the function of every MCP tool: a call that is renamed on its way to the server is one step."""


def _effect(tool: types.Tool | None) -> Literal["read"] | None:
    return "read" if tool and tool.annotations and tool.annotations.readOnlyHint else None


def _workbench_action(workbench: McpWorkbench, name: str, arguments: object) -> Action[Any]:
    listed = _server(workbench._actor).tools if workbench._actor else {}
    tool = listed.get(workbench._override_name_to_original.get(name, name))
    return Action("tool", name, arguments, _mcp_tool, _effect(tool))


def _adapter_action(adapter: Any, name: str, arguments: object) -> Action[Any]:
    return Action("tool", name, arguments, _mcp_tool, _effect(adapter._tool))


def _as_data(model: Any) -> Any:
    return model and model.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _tool_call(owner: object, name: str, arguments: object = None, *_: Any, **__: Any) -> Action[Any]:
    def save(result: types.CallToolResult) -> Answer:
        text = "\n".join(part.text for part in result.content if isinstance(part, types.TextContent))
        return Answer(text, text or "The tool failed." if result.isError else None, _as_data(result))

    def restore(answer: Answer) -> types.CallToolResult:
        made_up = {"content": [{"type": "text", "text": answer.output}]}
        return types.CallToolResult.model_validate(answer.detail or made_up)

    effect = _effect(_server(owner).tools.get(name))
    return Action("tool", name, arguments or {}, _mcp_tool, effect, save, restore)


def _lookup(request: str, arguments: object = None) -> Action[Any]:
    return Action(
        "internal",
        f"MCP {request}",
        arguments,
        save=lambda result: Answer(_as_data(result)),
        restore=lambda answer: _RESULTS[request].model_validate(answer.output),
    )


def _with_greeting(action: Action[Any], actor: Any) -> Action[Any]:
    """Keeps `initialize_result` too, which a server that never starts cannot give."""

    def restore(answer: Answer) -> Any:
        actor._initialize_result = types.InitializeResult.model_validate(answer.detail)
        return action.restore(answer)

    return replace(
        action,
        save=lambda result: replace(action.save(result), detail=_as_data(actor.initialize_result)),
        restore=restore,
    )


async def _initialize(original: Original, actor: object, args: Any, kwargs: Any) -> None:
    if in_run():
        _server(actor).connect = functools.partial(original, *args, **kwargs)
    else:
        await original(*args, **kwargs)


async def _close(original: Original, actor: object, args: Any, kwargs: Any) -> None:
    _servers.pop(actor, None)
    await original(*args, **kwargs)


async def _call(original: Original, actor: Any, args: Any, kwargs: Any) -> Any:
    request, details = _request(*args, **kwargs)
    server = _server(actor)

    async def run() -> Any:
        if request == "call_tool":
            server.caller = contextvars.copy_context()
        # The connection's own traffic, which outlasts this request, is no part of the run.
        with muted():
            connect, server.connect = server.connect, None
            if connect:
                await connect()
            return await (await original(*args, **kwargs))

    if request == "call_tool":
        return aperform(_tool_call(actor, details["name"], details.get("kargs")), run)
    if request not in _RESULTS:
        return await original(*args, **kwargs)

    async def look_up() -> Any:
        result = await aperform(_with_greeting(_lookup(request, details), actor), run)
        if isinstance(result, types.ListToolsResult):
            server.tools = {tool.name: tool for tool in result.tools}
        return result

    return look_up()


def _request(type: str, args: Any = None) -> tuple[str, Any]:
    return type, args


async def _sample(original: Original, actor: object, args: Any, kwargs: Any) -> Any:
    caller = _server(actor).caller or contextvars.copy_context()
    return await caller.run(asyncio.ensure_future, original(*args, **kwargs))


class _OneRequest:
    """In place of a session that the framework opens for a single request."""

    def __init__(self, open_session: Callable[[], Any]) -> None:
        self._open_session = open_session

    async def initialize(self) -> None:
        pass

    async def list_tools(self) -> Any:
        return await aperform(_lookup("list_tools"), lambda: self._send("list_tools"))

    async def call_tool(self, **call: Any) -> Any:
        return await aperform(_tool_call(self, **call), lambda: self._send("call_tool", **call))

    async def _send(self, request: str, **arguments: Any) -> Any:
        with muted():
            async with self._open_session() as session:
                await session.initialize()
                return await getattr(session, request)(**arguments)


def _open_session(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    open_session = functools.partial(original, *args, **kwargs)
    return contextlib.nullcontext(_OneRequest(open_session)) if in_run() else open_session()


async def _call_in_session(original: Original, session: object, args: Any, kwargs: Any) -> Any:
    """A session of the user's own connects in a replay too, but its tools do not run."""
    return await aperform(_tool_call(session, *args, **kwargs), lambda: original(*args, **kwargs))


def install() -> None:
    action_of.register(McpWorkbench, _workbench_action)
    action_of.register(_base.McpToolAdapter, _adapter_action)
    wrap(McpSessionActor, "initialize", _initialize)
    wrap(McpSessionActor, "call", _call)
    wrap(McpSessionActor, "close", _close)
    wrap(McpSessionActor, "_sampling_callback", _sample)
    wrap(ClientSession, "call_tool", _call_in_session)
    for module in (_base, _factory):
        wrap(module, "create_mcp_server_session", _open_session)
