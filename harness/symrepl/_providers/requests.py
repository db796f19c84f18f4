"""Requests that no program made: written from a prompt's messages, or given another history."""

import re
from collections.abc import Iterable, Sequence

from symrepl._trace import Json, Message, ToolSpec, as_text

_MOST_TOKENS = 4096
"""Anthropic's API requires a limit."""
_INSTRUCTING = ("system", "developer")
_ANY_OBJECT: Json = {"type": "object", "properties": {}}


def openai_message(message: Message, agent: str | None = None) -> Json:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
        for call in message.tool_calls
    ]
    # OpenAI refuses a name with any of these characters.
    name = re.sub(r"[\s<|\\/>]", "_", agent or message.name or "") if message.role != "tool" else None
    content = [{"type": "text", "text": message.text}, *images] if images else message.text
    optional = {
        "name": (name != message.role and name) or None,
        "tool_calls": calls,
        "tool_call_id": message.tool_call_id,
    }
    return {"role": message.role, "content": content} | {key: value for key, value in optional.items() if value}


def openai_request(model: str, prompt: Iterable[Message], tools: Sequence[ToolSpec]) -> dict[str, Json]:
    offered = [{"type": "function", "function": _tool(tool, "parameters")} for tool in tools]
    return {"model": model, "messages": list(map(openai_message, prompt))} | ({"tools": offered} if offered else {})


def anthropic_request(model: str, prompt: Iterable[Message], tools: Sequence[ToolSpec]) -> dict[str, Json]:
    system, turns = [], list[Json]()
    for message in prompt:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system":
            system.append(message.text)
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += _blocks(message)
        elif blocks := _blocks(message):
            turns.append({"role": role, "content": blocks})
    optional = {"system": "\n\n".join(system), "tools": [_tool(tool, "input_schema") for tool in tools]}
    return {"model": model, "max_tokens": _MOST_TOKENS, "messages": turns} | {k: v for k, v in optional.items() if v}


def with_history(body: dict[str, Json], key: str, history: Sequence[Json]) -> dict[str, Json]:
    """The request keeps its own instructions, and all from the user's last message in `history` on.

    One that does not hold that message is about something else, and stays as it is.
    """
    items = body.get(key)
    said = max((at for at, item in enumerate(history) if _role(item) == "user"), default=None)
    if said is None or not isinstance(items, list) or history[said] not in items:
        return body
    start = max(at for at, item in enumerate(items) if item == history[said])
    instructions = [item for item in items[:start] if _role(item) in _INSTRUCTING]
    earlier = [item for item in history[:said] if _role(item) not in _INSTRUCTING]
    return body | {key: [*instructions, *earlier, *items[start:]]}


def _role(item: Json) -> Json:
    return item.get("role") if isinstance(item, dict) else None


def _tool(tool: ToolSpec, schema: str) -> Json:
    return {"name": tool.name, "description": tool.description, schema: tool.parameters or _ANY_OBJECT}


def _blocks(message: Message) -> list[Json]:
    said = [{"type": "text", "text": message.text}] * bool(message.text.strip()) + list(map(_image, message.images))
    if message.role == "tool" and message.tool_call_id:
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": said}]
    return said + [
        {
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": call.arguments if isinstance(call.arguments, dict) else {},
        }
        for call in message.tool_calls
    ]


def _image(url: str) -> Json:
    inline = re.fullmatch(r"data:([^;]+);base64,(.*)", url, re.DOTALL)
    source = {"type": "base64", "media_type": inline[1], "data": inline[2]} if inline else {"type": "url", "url": url}
    return {"type": "image", "source": source}
