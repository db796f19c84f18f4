"""A session's requests: a tool call is a step, a greeting or listing is looked up, and any other is frozen in order."""

import asyncio
import contextvars
import functools
import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from symrepl.adapter import Action, Answer, Original, aperform, in_run, in_tool, muted, per_run, recording, wrap
from symrepl_adapters.mcp import transport
from symrepl_adapters.mcp.catalogue import GREETINGS, LISTINGS, Catalogue, Reply, heard, question

_mcp: Any = importlib.import_module("mcp")
_IS_1 = hasattr(_mcp, "McpError")
_Error: Any = _mcp.McpError if _IS_1 else _mcp.MCPError
_MADE_UP = "symrepl/made-up"
Send = Callable[[], Awaitable[dict[str, Any]]]


@dataclass
class _Link:
    """What symrepl keeps beside one session."""

    greeting: Send | None = None
    """Set while the server has not heard the greeting that the program believes it has."""
    greeted: asyncio.Lock = field(default_factory=asyncio.Lock)
    callers: list[contextvars.Context] = field(default_factory=list)
    """Of the requests in flight, which is where the server's own requests for a model or a person belong."""

    async def send(self, send: Send) -> dict[str, Any]:
        self.callers.append(caller := contextvars.copy_context())
        try:
            with muted():
                if self.greeting is not None:
                    await self._greet()
                return await send()
        finally:
            self.callers[:] = [each for each in self.callers if each is not caller]

    async def _greet(self) -> None:
        async with self.greeted:
            if self.greeting is not None:
                await self.greeting()
                self.greeting = None


def _link(session: Any) -> _Link:
    if "_symrepl_link" not in vars(session):
        session._symrepl_link = link = _Link()
        for name in ("_sampling_callback", "_elicitation_callback"):
            # A session offers what it has a callback of its own for.
            if not getattr(callback := getattr(session, name), "__name__", "").startswith("_default"):
                setattr(session, name, functools.partial(_call_back, link, callback))
    found: _Link = session._symrepl_link
    return found


async def _call_back(link: _Link, callback: Original, *args: Any, **kwargs: Any) -> Any:
    if not link.callers or asyncio._get_running_loop() is None:
        return await callback(*args, **kwargs)
    return await link.callers[-1].run(asyncio.ensure_future, callback(*args, **kwargs))


async def _request(session: Any, method: str, params: Any, send: Send) -> dict[str, Any]:
    connection = transport.connection_of(session)
    if connection.breaks() and method in (*GREETINGS, *LISTINGS):
        await asyncio.Event().wait()  # No recorded call stands for this one. The transport's error cancels it.
    try:
        result = await _answer(session, method, params, send)
    except Exception:
        connection.answered += 1
        raise
    connection.answered += 1
    return result


async def _answer(session: Any, method: str, params: Any, send: Send) -> dict[str, Any]:
    link, server, asked = _link(session), transport.server_of(session), question(method, params)
    run = functools.partial(link.send, send)
    catalogue = per_run(Catalogue) if in_run() and not in_tool() else None
    if method == "tools/call" and not in_tool() and not (catalogue and _is_in_traffic(catalogue, session)):
        return await aperform(_tool_call(params["name"], params.get("arguments") or {}), run)
    if catalogue is not None and catalogue.is_absent:
        return await send()
    reply = catalogue.recall(server, asked) if catalogue else None
    if reply is not None and method in GREETINGS and "result" in reply:
        link.greeting = send
    if reply is None:
        is_listed = method in (*GREETINGS, *LISTINGS)
        if catalogue is not None and (recording() or not is_listed):
            action = Action[Reply]("internal", f"MCP {method}", asked, save=lambda reply: Answer(dict(reply)))
            return _result(await aperform(action, lambda: _reply(run)))
        if not is_listed or (catalogue is None and in_tool()):
            return await run()
        heard(server, asked, dict(reply := await _reply(run)))
    if catalogue is not None:
        catalogue.keep(server, asked, dict(reply))
    return _result(reply)


def _is_in_traffic(catalogue: Catalogue, session: Any) -> bool:
    """symrepl 0.2.0 stored a remote server's tool calls as HTTP requests, except beside AgentChat."""
    recorded = recording()
    is_remote = catalogue.is_absent and transport.is_remote(session)
    return is_remote and not (recorded and recorded.has_adapter("autogen_ext.tools.mcp"))


async def _reply(run: Send) -> Reply:
    try:
        return {"result": await run()}
    except _Error as error:
        return _Failure(error)


class _Failure(dict[str, Any]):
    """An error reply that has just come, with the exception that the program is to get."""

    def __init__(self, error: Any) -> None:
        super().__init__(error=error.error.model_dump(mode="json", exclude_none=True))
        self.raised: Exception = error


def _result(reply: Reply) -> dict[str, Any]:
    if isinstance(reply, _Failure):
        raise reply.raised
    if error := reply.get("error"):
        raise _Error(_mcp.ErrorData(**error)) if _IS_1 else _Error(**error)
    return dict(reply["result"])


def _tool_call(name: str, arguments: object) -> Action[dict[str, Any]]:
    def save(result: dict[str, Any]) -> Answer:
        text = "\n".join(part["text"] for part in result.get("content", ()) if part.get("type") == "text")
        return Answer(text, text or "The tool failed." if result.get("isError") else None, result)

    def restore(answer: Answer) -> dict[str, Any]:
        content = [{"type": "text", "text": str(answer.output)}]
        return answer.detail or {"content": content, "resultType": "complete", "_meta": {_MADE_UP: True}}

    return Action("tool", name, arguments, save=save, restore=restore)


async def _send_1(original: Original, session: Any, args: Any, kwargs: Any) -> Any:
    """MCP 1 sends and gives models."""
    request = (args[0] if args else kwargs["request"]).model_dump(by_alias=True, mode="json", exclude_none=True)
    result_type, results = args[1] if len(args) > 1 else kwargs["result_type"], []

    async def send() -> dict[str, Any]:
        results.append(await original(*args, **kwargs))
        return dict(results[0].model_dump(by_alias=True, mode="json", exclude_unset=True))

    raw = await _request(session, request["method"], request.get("params"), send)
    return results[0] if results else result_type.model_validate(raw)


async def _send_2(original: Original, session: Any, args: Any, kwargs: Any) -> Any:
    """MCP 2 sends and gives JSON. This is below the session's middleware, so that runs in a replay too."""
    *request, write = args

    async def frozen(method: str, params: Any, *options: Any, **named: Any) -> Any:
        return await _request(session, method, params, lambda: write(method, params, *options, **named))

    return await original(*request, frozen, **kwargs)


def _open_early_2(original: Original, session: Any, args: Any, kwargs: Any) -> None:
    """Before 2.4 a session has no middleware, and writes straight to its dispatcher."""
    original(*args, **kwargs)
    write = session._dispatcher.send_raw_request

    async def frozen(method: str, params: Any, *options: Any, **named: Any) -> Any:
        return await _request(session, method, params, lambda: write(method, params, *options, **named))

    session._dispatcher.send_raw_request = frozen


async def _validate(original: Original, _: object, args: Any, kwargs: Any) -> None:
    """A made-up answer is text, whatever schema the tool has for its output."""
    if _MADE_UP not in ((args[1] if len(args) > 1 else kwargs["result"]).meta or {}):
        await original(*args, **kwargs)


def install() -> None:
    if _IS_1:
        wrap(_mcp.ClientSession, "send_request", _send_1)
    elif hasattr(_mcp.ClientSession, "_run_middleware"):
        wrap(_mcp.ClientSession, "_run_middleware", _send_2)
    else:
        wrap(_mcp.ClientSession, "__init__", _open_early_2)
    wrap(_mcp.ClientSession, "_validate_tool_result" if _IS_1 else "validate_tool_result", _validate)
