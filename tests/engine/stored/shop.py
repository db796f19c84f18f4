import json
import os
import sys
from pathlib import Path

import httpx

import symrepl

client = httpx.Client(verify=False)


def refund(order):
    Path("effects.log").write_text(order)
    client.post(os.environ["OPENAI_BASE_URL"] + "/payments", json={"order": order})
    return {"receipt": os.urandom(4).hex()}


def track(order):
    return json.dumps({"parcel": os.urandom(4).hex()})


def apologise():
    return f"Sorry, {os.urandom(4).hex()}."


def ask(messages):
    body = {"model": "small", "messages": messages}
    return client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()["choices"][0]["message"]


@symrepl.record
def support(reports):
    messages = [{"role": "user", "content": "Refund A-17."}]
    messages.append(ask(messages))
    for call in messages[-1]["tool_calls"]:
        result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        content = result if isinstance(result, str) else json.dumps(result)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    return ask(messages)["content"] if reports else None


if __name__ == "__main__":
    support(sys.argv[1] == "whole")
