"""The SDK's names. The server runs in the program's own environment, where CrewAI holds the SDK at version 1."""

from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

from symrepl._base.errors import SymreplError

try:
    _IS_FIRST = version("mcp").startswith("1.")
except PackageNotFoundError:
    raise SymreplError("The MCP server needs the official SDK. Run `pip install mcp`.") from None

if _IS_FIRST and not TYPE_CHECKING:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError
else:
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
from anyio import BrokenResourceError, ClosedResourceError
from mcp.types import ToolAnnotations

__all__ = ["BrokenResourceError", "ClosedResourceError", "Context", "MCPServer", "ToolAnnotations", "ToolError"]
