"""MCP 1 and 2, at the client's session: its tools are frozen for every framework and for plain code."""

from symrepl.adapter import Adapter
from symrepl_adapters.mcp import catalogue, session, transport


def _install() -> None:
    session.install()
    transport.install()


ADAPTER = Adapter(
    name="MCP",
    distribution="mcp",
    tested=("1.30", "2.3", "2.4"),
    install=_install,
    preload=("anyio._backends._asyncio", "jsonschema"),
    on_model_call=catalogue.keep_offered,
)
