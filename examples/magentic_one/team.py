"""A Magentic-One team of two answers a question about stock.

pip install autogen-agentchat "autogen-ext[openai]"
export OPENAI_API_KEY=...    # and OPENAI_BASE_URL and MODEL, for a local server
python team.py
symrepl show .symrepl/bundles
symrepl replay .symrepl/bundles/*.symrepl
"""

import asyncio
import os

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import MagenticOneGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

import symrepl

STOCK = {"bolt": 140, "nut": 75, "washer": 0}


@symrepl.tool(effect="read")
def count_stock(item: str) -> str:
    """Say how many of an item are in stock."""
    name = item.strip().lower().removesuffix("s")
    return f"{STOCK[name]} in stock" if name in STOCK else f"No such item. The items are: {', '.join(STOCK)}."


@symrepl.record(check=lambda answer, item, model: str(STOCK[item]) in answer)
async def ask_stock(item: str, model: str) -> str:
    client = OpenAIChatCompletionClient(
        model=model,
        max_tokens=300,
        model_info={
            "family": "unknown",
            "vision": False,
            "function_calling": True,
            "json_output": True,
            "structured_output": True,
        },
    )
    storekeeper = AssistantAgent(
        "storekeeper",
        client,
        description="Looks up how many of an item are in stock.",
        system_message="Call count_stock for the item in question.",
        tools=[count_stock],
    )
    writer = AssistantAgent(
        "writer", client, description="Words the reply.", system_message="Answer the question in one sentence."
    )
    team = MagenticOneGroupChat([storekeeper, writer], client, max_turns=1)
    try:
        result = await team.run(task=f"How many {item}s are in stock?")
    finally:
        await client.close()
    return result.messages[-1].to_text()


if __name__ == "__main__":
    print(asyncio.run(ask_stock("bolt", os.environ.get("MODEL", "gpt-4o-mini"))))
