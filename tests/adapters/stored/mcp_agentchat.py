import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.tools.mcp import McpWorkbench, StdioServerParams, mcp_server_tools

import symrepl

shop = StdioServerParams(command="python3", args=["shop.py"])


async def ask(**tools):
    clerk = AssistantAgent("clerk", OpenAIChatCompletionClient(model="gpt-4o"), max_tool_iterations=3, **tools)
    return (await clerk.run(task="Go")).messages[-1].content


@symrepl.record
async def main():
    async with McpWorkbench(shop) as bench:
        hours = (await bench.read_resource("shop://hours")).contents[0].text
        said = [hours, bench.initialize_result.serverInfo.name, await ask(workbench=bench)]
    return [*said, await ask(tools=await mcp_server_tools(shop))]


if __name__ == "__main__":
    asyncio.run(main())
