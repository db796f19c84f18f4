"""MCP servers. The listing of a server's tools is frozen, so that a replay neither starts the server nor reaches it.

The tools themselves are frozen like any other.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from crewai.utilities.string_utils import sanitize_tool_name

from symrepl.adapter import Action, Answer, aperform, in_run, perform, when_imported
from symrepl_adapters.crewai.tools import READ_ONLY
from symrepl_adapters.patching import Original, wrap

_LISTING = "list_mcp_tools"


@dataclass
class _Discovery:
    server: str
    read_only: set[str] = field(default_factory=set)
    listing: bool = False


_discovery: ContextVar[_Discovery | None] = ContextVar("symrepl_mcp_discovery", default=None)
_offered: ContextVar[dict[str, Any] | None] = ContextVar("symrepl_mcp_offered", default=None)


def install() -> None:
    from crewai.mcp.client import MCPClient
    from crewai.mcp.tool_resolver import MCPToolResolver

    when_imported("mcp.client.session", lambda: wrap("mcp.client.session", "ClientSession.list_tools", _overhear))
    wrap(MCPClient, "_list_tools_impl", _keep_marks)
    wrap(MCPToolResolver, "_discover_mcp_tools", _keep_marks)
    wrap(MCPToolResolver, "_resolve_native", _resolve)
    wrap(MCPToolResolver, "_resolve_external", _resolve)
    wrap(MCPClient, "connect", _connect)
    wrap(MCPClient, "list_tools", _list_configured)
    wrap(MCPToolResolver, "_get_mcp_tool_schemas", _list_by_url)


async def _overhear(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    result = await original(*args, **kwargs)
    if (offered := _offered.get()) is not None:
        offered.update({sanitize_tool_name(tool.name): tool for tool in result.tools})
    return result


async def _keep_marks(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    """Put back what CrewAI drops from a listing. Outside a run too, because it caches listings for later ones."""
    offered: dict[str, Any] = {}
    token = _offered.set(offered)
    try:
        listing = await original(*args, **kwargs)
    finally:
        _offered.reset(token)
    entries = listing if isinstance(listing, dict) else {entry["name"]: entry for entry in listing}
    for name in entries.keys() & offered.keys():
        tool = offered[name]
        entries[name].update(inputSchema=tool.inputSchema, readOnly=getattr(tool.annotations, "readOnlyHint", None))
    return listing


def _resolve(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    if not in_run():
        return original(*args, **kwargs)
    discovery = _Discovery(_address(args[0]))
    token = _discovery.set(discovery)
    try:
        resolved = original(*args, **kwargs)
    finally:
        _discovery.reset(token)
    for tool in resolved[0] if isinstance(resolved, tuple) else resolved:
        setattr(tool, READ_ONLY, sanitize_tool_name(tool.original_tool_name) in discovery.read_only)
    return resolved


def _address(server: Any) -> str:
    """Without its headers and environment, which hold credentials."""
    if isinstance(server, str):
        return server
    return str(server.url) if hasattr(server, "url") else " ".join([server.command, *server.args])


async def _connect(original: Original, client: object, args: Any, kwargs: Any) -> Any:
    """Put off until the listing, which connects by itself if it runs."""
    discovery = _discovery.get()
    return client if discovery and not discovery.listing else await original(*args, **kwargs)


async def _list_configured(original: Original, client: Any, args: Any, kwargs: Any) -> Any:
    discovery = _discovery.get()
    if discovery is None:
        return await original(*args, **kwargs)

    async def ask_server() -> Any:
        discovery.listing = True
        try:
            return await original(*args, **kwargs)
        finally:
            await client.disconnect()

    listing = await aperform(Action("internal", _LISTING, {"server": discovery.server}), ask_server)
    discovery.read_only.update(entry["name"] for entry in listing if entry.get("readOnly"))
    return listing


def _list_by_url(original: Original, resolver: Any, args: Any, kwargs: Any) -> Any:
    discovery = _discovery.get()
    if discovery is None:
        return original(*args, **kwargs)

    def save(listing: dict[str, Any]) -> Answer:
        return Answer({name: entry | {"args_schema": None} for name, entry in listing.items()})

    def restore(answer: Answer) -> dict[str, Any]:
        for name, entry in answer.output.items():
            if entry.get("inputSchema"):
                entry["args_schema"] = resolver._json_schema_to_pydantic(name, entry["inputSchema"])
        return dict(answer.output)

    action = Action("internal", _LISTING, {"server": discovery.server}, save=save, restore=restore)
    listing = perform(action, lambda: original(*args, **kwargs))
    discovery.read_only.update(name for name, entry in listing.items() if entry.get("readOnly"))
    return listing
