import asyncio

from ag2 import Agent
from ag2.config import OpenAIConfig
from ag2.tools import MCPStdioServerConfig, MCPToolkit

import symrepl

shop = MCPToolkit(MCPStdioServerConfig(command="python3", args=["shop.py"], tool_name_prefix="shop_"))


@symrepl.record
async def main():
    return (await Agent("clerk", config=OpenAIConfig(model="m"), tools=[shop]).ask("Go")).body


if __name__ == "__main__":
    asyncio.run(main())
