"""What MCP servers say of themselves: their greetings, and their lists of tools, prompts and resources.

Frameworks cache these, so how often a run asks depends on what ran before it. They are therefore no part of the
recorded order of calls: a replay looks them up.
"""

import hashlib
import json
from collections import Counter, defaultdict
from typing import Any

from symrepl.adapter import Answer, Recording, per_run, recording, remember

Reply = dict[str, Any]
"""A JSON-RPC response's `result` or `error`, or the exception that was `raised` in its place."""
Replies = dict[str, list[Reply]]
"""Of one server, by question. The last stands for any later one."""

GREETINGS = ("initialize", "server/discover")
LISTINGS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
_READING = "MCP catalogue"
_ABSENT = "no MCP catalogue"
_MAX_CACHED_SERVERS = 64
_earlier: dict[str, dict[str, Reply]] = {}
"""The latest replies that this process has had from each server, which a framework may have cached."""


def question(method: str, params: dict[str, Any] | None = None) -> str:
    asked = {key: value for key, value in (params or {}).items() if key != "_meta" and value is not None}
    return f"{method} {json.dumps(asked, sort_keys=True)}" if asked and method not in GREETINGS else method


def server_id(address: object) -> str:
    """An address may hold a credential."""
    return hashlib.sha256(str(address).encode(errors="replace")).hexdigest()[:8]


class Catalogue:
    """The replies that one run has had, and those that its recording had."""

    def __init__(self) -> None:
        self._recording = recorded = recording()
        self._servers: dict[str, Replies] = defaultdict(lambda: defaultdict(list))
        self.connections = Counter[str]()
        self._claimed: dict[str, Replies] = {}
        self._kept: dict[tuple[str, str], list[Reply]] = defaultdict(list)
        for server, asked, reply in (recorded.readings(_READING) or _from_0_2(recorded)) if recorded else ():
            self._servers[server][asked].append(reply)
        is_older = recorded is not None and (not recorded.has_adapter("mcp") or bool(recorded.readings(_ABSENT)))
        self.is_absent = is_older and not self._servers
        """The bundle, or the one that it is a fork of, was recorded before sessions were frozen."""
        if self.is_absent:
            remember(_ABSENT, True)

    def recall(self, server: str, asked: str) -> Reply | None:
        replies = self._replies_of(server).get(asked)
        if not replies:
            return None
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        for tool in _tools_in(reply):
            if self._recording and (tool.get("annotations") or {}).get("readOnlyHint"):
                self._recording.advise(
                    f"an MCP server marks its tool {tool['name']} as read-only; if you trust that, set the tool to "
                    '"read" in [tool.symrepl.effects], under the name that the model sees, and forks will run it'
                )
        return reply

    def keep(self, server: str, asked: str, reply: Reply) -> None:
        self._kept[server, asked].append(reply)
        remember(_READING, [server, asked, reply])

    def has_tools_of(self, server: str) -> bool:
        return (server, "tools/list") in self._kept

    def _replies_of(self, server: str) -> Replies:
        """A server at an address that the recording does not know stands for the first one not yet asked."""
        if server not in self._claimed:
            first = next(iter(self._servers), None)
            self._claimed[server] = self._servers.pop(server if server in self._servers else first or "", {})
        return self._claimed[server]


def heard(server: str, asked: str, reply: Reply) -> None:
    """Also outside a run, since a later one may use what a framework cached."""
    _earlier[server] = _earlier.pop(server, {}) | {asked: reply}
    for stale in list(_earlier)[:-_MAX_CACHED_SERVERS]:
        _earlier.pop(stale, None)


def keep_offered(body: bytes) -> None:
    """Store the earlier replies of each server whose tools this request offers to the model."""
    if not _earlier or (catalogue := per_run(Catalogue)) is None:
        return
    for server, replies in list(_earlier.items()):
        marks = (mark for reply in replies.values() for tool in _tools_in(reply) for mark in _marks(tool))
        if not catalogue.has_tools_of(server) and any(mark in body for mark in marks):
            for asked, reply in replies.items():
                catalogue.keep(server, asked, reply)


def _tools_in(reply: Reply) -> list[dict[str, Any]]:
    return list((reply.get("result") or {}).get("tools") or ())


def _marks(tool: dict[str, Any]) -> list[bytes]:
    """A framework may put a prefix before a tool's name, or respell it and keep only its description."""
    description = (tool.get("description") or "").strip().partition("\n")[0][:60]
    return [mark.encode(errors="replace") for mark in (f'{tool["name"]}"', description) if mark]


# symrepl 0.2.0 stored these as internal actions, in each framework's own terms.
_AGENTCHAT = {
    "MCP list_tools": "tools/list",
    "MCP list_prompts": "prompts/list",
    "MCP list_resources": "resources/list",
    "MCP list_resource_templates": "resources/templates/list",
    "MCP read_resource": "resources/read",
    "MCP get_prompt": "prompts/get",
}
_GREETING = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "", "version": ""}}


def _from_0_2(recorded: Recording) -> list[tuple[str, str, Reply]]:
    rows: list[tuple[str, str, Reply]] = []
    for name, arguments, answer in recorded.withdraw({*_AGENTCHAT, "list_tools", "list_mcp_tools"}):
        server = server_id(answer.detail or (arguments, answer.output))
        if name in _AGENTCHAT:
            given = arguments or {}
            row = question(_AGENTCHAT[name], {"name": given.get("name"), **given.get("kargs", {})}), answer.output
        else:
            row = "tools/list", {"tools": _tools_of_0_2(answer)}
        rows += [
            (server, "server/discover", {"error": {"code": -32601, "message": "Method not found"}}),
            (server, "initialize", {"result": answer.detail or _GREETING}),
            (server, row[0], {"result": row[1]}),
        ]
    return rows


def _tools_of_0_2(answer: Answer) -> list[dict[str, Any]]:
    listed = answer.output
    tools = [{"name": name} | tool for name, tool in listed.items()] if isinstance(listed, dict) else listed
    return [tool | {"name": tool.get("original_name", tool["name"])} for tool in tools]
