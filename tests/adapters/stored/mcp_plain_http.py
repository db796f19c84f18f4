import asyncio

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

import symrepl


@symrepl.record
async def main():
    async with (
        streamable_http_client("http://127.0.0.1:56825/mcp") as (read, write),
        ClientSession(read, write) as session,
    ):
        await session.initialize()
        return (await session.call_tool("order", {"item": "nail"})).content[0].text


if __name__ == "__main__":
    asyncio.run(main())
