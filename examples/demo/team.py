"""A shop's support desk: a clerk looks a parcel up, and a writer answers the customer.

The demo's runs were recorded from the same team in AG2. This one needs only httpx and sends the very same requests, so
those runs replay and fork through it. With OPENAI_BASE_URL and OPENAI_API_KEY set, it asks your model:

python team.py "Where is order 1042?"
"""

import asyncio
import inspect
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import httpx

import symrepl

ORDERS = {"1042": "PX-731", "1187": "PX-204", "1263": "PX-958", "1315": "PX-466", "1490": "PX-617"}
PARCELS = {"PX-731": "Leeds", "PX-204": "Porto", "PX-958": "Lyon", "PX-466": "Turin", "PX-617": "Graz"}
MAX_MODEL_CALLS = 5
TLS = httpx.create_ssl_context()
Message = dict[str, Any]
Tool = Callable[..., str]


@symrepl.tool(effect="read")
def find_order(order_id: str) -> str:
    """Get the parcel id of an order."""
    if order_id not in ORDERS:
        return f"Error: there is no order {order_id}."
    return json.dumps({"parcel_id": ORDERS[order_id]})


@symrepl.tool(effect="read")
def track_parcel(parcel_id: str) -> str:
    """Get the city that a parcel is in."""
    if parcel_id not in PARCELS:
        return f"Error: there is no parcel {parcel_id}."
    return json.dumps({"city": PARCELS[parcel_id]})


def schema_of(tool: Tool) -> Message:
    names = list(inspect.signature(tool).parameters)
    properties = {name: {"title": name.replace("_", " ").title(), "type": "string"} for name in names}
    parameters = {"properties": properties, "required": names, "type": "object", "additionalProperties": False}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


async def complete(model: str, messages: list[Message], tools: Sequence[Tool]) -> Message:
    body = {"model": model, "stream": False, "messages": messages, "max_completion_tokens": 48, "temperature": 0.7}
    if tools:
        body["tools"] = [schema_of(tool) for tool in tools]
    server = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1").rstrip("/")
    headers = {"Accept": "application/json", "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY') or 'none'}"}
    async with httpx.AsyncClient(headers=headers, timeout=600, verify=TLS) as client:
        response = await client.post(f"{server}/chat/completions", json=body)
    return response.raise_for_status().json()["choices"][0]["message"]


async def use_tool(call: Message, tools: Sequence[Tool]) -> Message:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    tool = next((tool for tool in tools if tool.__name__ == name), None)
    said = await asyncio.to_thread(tool, **arguments) if tool else f"Error: there is no tool {name}."
    return {"role": "tool", "tool_call_id": call["id"], "content": said}


async def ask(agent: str, prompt: str, question: str, model: str, tools: Sequence[Tool] = ()) -> str:
    messages: list[Message] = [{"content": prompt, "role": "system"}, {"role": "user", "content": question}]
    with symrepl.agent(agent):
        for _ in range(MAX_MODEL_CALLS):
            reply = await complete(model, messages, tools)
            if not (calls := reply.get("tool_calls")):
                return reply["content"] or ""
            messages.append({"content": reply.get("content") or None, "role": "assistant", "tool_calls": calls})
            messages += await asyncio.gather(*(use_tool(call, tools) for call in calls))
    raise RuntimeError(f"No answer after {MAX_MODEL_CALLS} model calls.")


def names_the_right_city(reply: str, question: str, model: str = "") -> bool:
    expected = {PARCELS[code] for order_id, code in ORDERS.items() if order_id in question or code in question}
    return bool(expected) and expected == {city for city in PARCELS.values() if city in reply}


@symrepl.record(check=names_the_right_city)
async def support(question: str, model: str = "SmolLM2-360M-Instruct") -> str:
    prompt = "Find where the customer's parcel is. Call find_order, then track_parcel, then say the city."
    note = await ask("clerk", prompt, question, model, [find_order, track_parcel])
    return await ask("writer", "Repeat the note to the customer in one sentence.", f"Note: {note}", model)


if __name__ == "__main__":
    for question in sys.argv[1:]:
        print(asyncio.run(support(question)))
