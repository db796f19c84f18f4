"""The tests of MCP in plain code, with MCP 1."""

from adapters.test_mcp import *  # noqa: F403
