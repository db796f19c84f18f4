"""A shop's support desk in AG2: a clerk looks a parcel up, and a writer answers the customer.

python team.py "Where is order 1042?"   asks one question
python team.py                          runs every task in tasks.jsonl
"""

import asyncio
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from ag2 import Agent, Context
from ag2.config import OpenAIConfig
from ag2.events import BaseEvent, ModelResponse
from ag2.middleware import BaseMiddleware, LLMCall, Middleware

import symrepl

ORDERS = {"1042": "PX-731", "1187": "PX-204", "1263": "PX-958", "1315": "PX-466", "1490": "PX-617"}
PARCELS = {"PX-731": "Leeds", "PX-204": "Porto", "PX-958": "Lyon", "PX-466": "Turin", "PX-617": "Graz"}
MAX_MODEL_CALLS = 5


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


class CallLimit(BaseMiddleware):
    """Stop an agent that keeps calling tools and never answers."""

    calls = 0

    async def on_llm_call(self, call_next: LLMCall, events: Sequence[BaseEvent], context: Context) -> ModelResponse:
        self.calls += 1
        if self.calls > MAX_MODEL_CALLS:
            raise RuntimeError(f"No answer after {MAX_MODEL_CALLS} model calls.")
        return await call_next(events, context)


def names_the_right_city(reply: str, question: str, model: str = "") -> bool:
    expected = {PARCELS[code] for order_id, code in ORDERS.items() if order_id in question or code in question}
    return bool(expected) and expected == {city for city in PARCELS.values() if city in reply}


@symrepl.record(check=names_the_right_city)
async def support(question: str, model: str = "SmolLM2-360M-Instruct") -> str:
    # The SDK reads OPENAI_BASE_URL and OPENAI_API_KEY.
    config = OpenAIConfig(model=model, temperature=0.7, max_completion_tokens=48)
    clerk = Agent(
        "clerk",
        prompt="Find where the customer's parcel is. Call find_order, then track_parcel, then say the city.",
        config=config,
        tools=[find_order, track_parcel],
        middleware=[Middleware(CallLimit)],
    )
    writer = Agent("writer", prompt="Repeat the note to the customer in one sentence.", config=config)
    note = await clerk.ask(question)
    reply = await writer.ask(f"Note: {note.body}")
    return reply.body or ""


async def main(questions: list[str]) -> None:
    for question in questions:
        try:
            reply = await support(question)
        except (RuntimeError, json.JSONDecodeError) as error:  # It looped, or a tool call was cut short.
            reply = str(error)
        print("passed" if names_the_right_city(reply, question) else "failed", question, repr(reply))


def all_questions() -> list[str]:
    tasks = Path(__file__).with_name("tasks.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(task)["input"]["question"] for task in tasks]


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or all_questions()))
