"""Runs for the viewer's tests."""

import json
from pathlib import Path

from playwright.sync_api import expect

from support.programs import plain

expect.set_options(timeout=90_000)

DEMO = Path(__file__).resolve().parents[2] / "bundles" / "demo"
MARKUP = "</script></data>\"'><img src=//example.invalid/x onerror=alert(1)><b id=injected>bold</b>"
SHOP = plain(
    """
    with symrepl.agent("clerk"):
        answer = ask("Which city?")
        return answer + " " + pay(answer)
    """,
    setup="""
    @symrepl.tool(effect="irreversible")
    def pay(city):
        log("paid " + city)
        return "paid"
    """,
    record='check=lambda result, trace: "Porto" in result',
)


def chat(run_id, *turns, success=False, **fields):
    """A user and an assistant in turn. A turn is a text, or a whole message."""
    roles = ("user", "assistant")
    messages = [
        turn if isinstance(turn, dict) else {"role": roles[at % 2], "content": turn} for at, turn in enumerate(turns)
    ]
    return {"id": run_id, "success": success, "messages": messages, **fields}


def tool_use(name, result, **arguments):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": result}


def write_chats(file, *chats):
    file.write_text("\n".join(map(json.dumps, chats)))
    return file


def shows(page, selector, text):
    expect(page.locator(selector).first).to_contain_text(text)
