"""A group chat in classic AG2: a manager picks the speakers, a clerk looks a parcel up, and a writer answers.

python chat.py "Where is parcel PX-204?"
"""

import json
import sys
from typing import Any

from autogen import ConversableAgent, GroupChat, GroupChatManager, LLMConfig, register_function

import symrepl

PARCELS = {"PX-731": "Leeds", "PX-204": "Porto", "PX-958": "Lyon"}


@symrepl.tool(effect="read")
def track_parcel(parcel_id: str) -> str:
    if parcel_id not in PARCELS:
        return f"Error: there is no parcel {parcel_id}."
    return json.dumps({"city": PARCELS[parcel_id]})


def names_the_right_city(reply: str, question: str, model: str = "") -> bool:
    expected = {city for code, city in PARCELS.items() if code in question}
    return bool(expected) and expected == {city for city in PARCELS.values() if city in reply}


def is_the_answer(message: dict[str, Any]) -> bool:
    return message.get("name") == "writer"


@symrepl.record(check=names_the_right_city)
def support(question: str, model: str = "SmolLM2-360M-Instruct") -> str:
    # The SDK reads OPENAI_BASE_URL and OPENAI_API_KEY.
    config = LLMConfig({"model": model, "price": [0, 0]}, temperature=0.7, max_tokens=40)
    customer = ConversableAgent("customer", human_input_mode="NEVER")
    clerk = ConversableAgent(
        "clerk", "Call track_parcel.", llm_config=config, human_input_mode="NEVER", description="Looks parcels up."
    )
    writer = ConversableAgent(
        "writer", "Say where the parcel is.", llm_config=config, human_input_mode="NEVER", description="Answers."
    )
    register_function(track_parcel, caller=clerk, executor=clerk, description="Get the city that a parcel is in.")
    chat = GroupChat(
        [customer, clerk, writer],
        messages=[],
        max_round=5,
        allowed_or_disallowed_speaker_transitions={customer: [clerk], clerk: [clerk, writer]},
        speaker_transitions_type="allowed",
        select_speaker_message_template="Pick the next speaker.\n{roles}",
        select_speaker_prompt_template="Who speaks next, of {agentlist}? Give only the name.",
        role_for_select_speaker_messages="user",
        max_retries_for_selecting_speaker=0,
    )
    manager = GroupChatManager(chat, name="manager", llm_config=config, is_termination_msg=is_the_answer)
    customer.initiate_chat(manager, message=question)
    return chat.messages[-1]["content"] or ""


if __name__ == "__main__":
    question = sys.argv[1] if sys.argv[1:] else "Where is parcel PX-204?"
    reply = support(question)
    print("passed" if names_the_right_city(reply, question) else "failed", repr(reply))
