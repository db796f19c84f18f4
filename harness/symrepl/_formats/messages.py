"""Messages, prompts, replies and tool lists, in the forms that logs and exporters write them."""

import unicodedata
from dataclasses import replace

from symrepl._formats.values import Fields, agent_name, first, objects, parsed, word
from symrepl._providers import PROVIDERS
from symrepl._providers.content import ROLES, as_reply, merged
from symrepl._providers.loose import mapping, sequence
from symrepl._trace import Json, Message, Role, ToolCall, ToolSpec, as_text

_CALL_PARTS = ("tool_call", "tool-call", "function_call", "server_tool_call")
_RESULT_PARTS = ("tool_call_response", "tool-result", "tool_call_result", "server_tool_call_response")
_ERROR_OUTPUTS = ("error-text", "error-json")


def is_message(value: Json) -> bool:
    entry = _unwrapped(mapping(value))
    return bool(_speaker(entry)) or _is_responses_item(entry)


def read_message(value: Json) -> tuple[Message, ...]:
    """One entry of a conversation. It gives several messages where it holds several tool results."""
    entry = _unwrapped(mapping(value))
    if _is_responses_item(entry):
        return PROVIDERS["openai-responses"].read_item(entry)
    if not (speaker := _speaker(entry)):
        return ()
    known = role_named(speaker)
    # A role that no provider knows is an agent's name.
    role, name = known or "assistant", agent_name(entry.get("name")) or (None if known else agent_name(speaker))
    content = first(entry, "parts", "content", "contents", "blocks", "text", "value")
    said = _read_parts(role, content) if _has_own_parts(entry, content) else _read_content(role, content)
    if len(said) > 1:
        return tuple(replace(part, name=name) if part.role == role != "tool" else part for part in said)
    message = said[0] if said else Message(role)
    message = replace(
        message,
        name=message.name or (name if message.role == role else None),
        tool_calls=message.tool_calls or _read_calls(entry),
        tool_call_id=message.tool_call_id or word(first(entry, "tool_call_id", "toolCallId")) or None,
        is_error=message.is_error or entry.get("is_error") is True or entry.get("status") == "error",
        text=message.text or as_text(entry.get("refusal")),
        thinking=message.thinking or as_text(first(entry, "reasoning_content", "reasoning")),
    )
    return (message,)


def role_named(name: Json) -> Role | None:
    return ROLES.get(unicodedata.normalize("NFKC", word(name)).lower().rstrip(".:"))


def read_call(call: Fields) -> ToolCall:
    call = mapping(call.get("tool_call")) or call
    function = mapping(call.get("function")) or call
    keys = ("arguments", "args", "input", "tool_kwargs")
    return ToolCall(
        word(first(call, "id", "tool_call_id", "toolCallId", "toolUseId", "call_id")),
        word(first(function, "name", "function_name", "toolName", "tool_name")),
        parsed(next((function[key] for key in keys if key in function), {})),
    )


def read_tools(value: Json) -> tuple[ToolSpec, ...]:
    specs: list[ToolSpec] = []
    for entry in sequence(parsed(value)):
        tool = mapping(parsed(entry))
        if listed := mapping(tool.get("tool")):
            # OpenInference's schema is the provider's whole definition, or only its parameters.
            schema = mapping(parsed(listed.get("json_schema")))
            tool = schema if first(schema, "name", "function") else {**listed, "parameters": schema}
        tool = mapping(tool.get("function")) or tool
        specs += read_tools(first(tool, "function_declarations", "functionDeclarations"))
        if name := word(tool.get("name")):
            parameters = first(tool, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
            specs.append(ToolSpec(name, as_text(tool.get("description")), parsed(parameters)))
    return tuple(specs)


def unwrapped_result(value: Json) -> Json:
    """What a tool returned, out of the typed value of Vercel's AI SDK or the content blocks of Bedrock."""
    if mapping(value).keys() == {"type", "value"} and value["type"] in ("text", "json", *_ERROR_OUTPUTS):
        return value["value"]
    blocks = sequence(value)
    if blocks and all(mapping(block).keys() in ({"text"}, {"json"}) for block in blocks):
        return "\n".join(as_text(held) for block in blocks for held in block.values())
    return value


def _unwrapped(entry: Fields) -> Fields:
    """Take off the envelope that LangChain, OpenInference or a completion's choice puts round a message."""
    if "lc" in entry and (path := sequence(entry.get("id"))):
        role = word(path[-1]).removesuffix("Chunk").removesuffix("Message")
        return {"role": role, **mapping(entry.get("kwargs"))}
    if "content" in mapping(entry.get("data")):
        return {"type": entry.get("type"), **entry["data"]}
    return entry if "role" in entry else mapping(entry.get("message")) or entry


def _speaker(entry: Fields) -> str:
    """Other data has a `role` too, so one that no provider knows counts only beside some content."""
    role, kind = word(entry.get("role")), word(first(entry, "from", "type"))
    if role_named(role):
        return role
    if not any(key in entry for key in ("content", "parts", "from")):
        return ""
    return role or (kind if role_named(kind) else word(first(entry, "source", "speaker", "sender")))


def _is_responses_item(entry: Fields) -> bool:
    kind = word(entry.get("type"))
    return "role" not in entry and (kind == "reasoning" or kind.endswith(("_call", "_call_output")))


def _read_calls(entry: Fields) -> tuple[ToolCall, ...]:
    calls = first(entry, "tool_calls", "toolCalls") or mapping(entry.get("additional_kwargs")).get("tool_calls")
    return tuple(map(read_call, filter(None, objects(parsed(calls) or [entry.get("function_call")]))))


def _read_content(role: Role, content: Json) -> tuple[Message, ...]:
    kinds = [word(part.get("type")) for part in objects(content)]
    if any(kind.endswith(("tool_use", "tool_result", "thinking")) for kind in kinds):
        role = "user" if role == "tool" else role
        return PROVIDERS["anthropic-messages"].read_item({"role": role, "content": content})
    if not isinstance(content, list):
        return (Message(role, as_text(content)),)
    return PROVIDERS["openai-chat"].read_item({"role": role, "content": content})


def _has_own_parts(entry: Fields, content: Json) -> bool:
    """Whether the parts are those of Gemini, the GenAI conventions or a framework, which no wire reads."""
    own = (*_CALL_PARTS, *_RESULT_PARTS, "reasoning")
    return isinstance(content, list) and (
        any(content is entry.get(key) for key in ("parts", "contents", "blocks"))
        or any(part.get("type") in own or first(part, "toolUse", "toolResult") for part in objects(content))
        or (bool(content) and all(mapping(part).keys() == {"text"} for part in content))
    )


def _read_parts(role: Role, parts: list[Json]) -> tuple[Message, ...]:
    listed = ({"text": part} if isinstance(part, str) else mapping(part) for part in parts)
    read = [_read_part(role, mapping(part.get("message_content")) or part) for part in listed]
    results = tuple(message for message in read if message.tool_call_id or message.name)
    said = tuple(message for message in read if not (message.tool_call_id or message.name))
    return (*results, merged(said)) if said else results


def _read_part(role: Role, part: Fields) -> Message:
    kind = part.get("type")
    call = mapping(first(part, "function_call", "functionCall", "toolUse"))
    result = mapping(first(part, "function_response", "functionResponse", "toolResult"))
    if call or kind in (*_CALL_PARTS, "tool_use"):
        return Message(role, tool_calls=(read_call(call or part),))
    if result or kind in _RESULT_PARTS:
        result = result or dict(part)
        returned = first(result, "response", "result", "output", "content")
        return Message(
            "tool",
            as_text(unwrapped_result(returned)),
            name=word(first(result, "name", "toolName")) or None,
            tool_call_id=word(first(result, "id", "toolCallId", "toolUseId")) or None,
            is_error=result.get("status") == "error"
            or result.get("isError") is True
            or mapping(returned).get("type") in _ERROR_OUTPUTS,
        )
    if kind in ("blob", "uri", "image"):
        inline = f"data:{word(part.get('mime_type'))};base64,{word(part.get('content'))}" if kind == "blob" else ""
        url = inline or word(part.get("uri") or mapping(mapping(part.get("image")).get("image")).get("url"))
        return Message(role, images=(url,) if url and part.get("modality", "image") == "image" else ())
    text = as_text(first(part, "text", "content"))
    if kind in ("reasoning", "thinking") or part.get("thought") is True:
        return Message(role, thinking=text)
    return Message(role, text if kind in (None, "text") else "")


_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_PROMPT = ("messages", "contents", "input", "inputs", "prompt", "prompts", "args", "question", "query", "task")


def read_prompt(value: Json) -> tuple[Message, ...]:
    """From a request's body, a list of messages, one message or plain text."""
    value = parsed(value)
    if is_message(value):
        return read_message(value)
    if isinstance(value, list):
        # LangChain's callback lists the offered tools among the messages.
        entries = (entry for entry in value if "function" not in mapping(mapping(entry).get("content")))
        return tuple(message for entry in entries for message in read_prompt(entry))
    if (conversation := first(mapping(value), *_PROMPT) or mapping(value).get("kwargs")) is not None:
        return read_system(first({**mapping(value.get("config")), **value}, *_SYSTEM)) + read_prompt(conversation)
    return _said("user", value)


def read_system(value: Json) -> tuple[Message, ...]:
    parts = mapping(parsed(value)).get("parts") or parsed(value)
    if isinstance(parts, list):
        return read_message({"role": "system", "parts": parts})
    return _said("system", value)


def read_reply(value: Json) -> Message | None:
    """From a response's body, a list of output messages, one message or plain text."""
    said = _reply_messages(parsed(value)) or _said("assistant", value)
    messages = [message for message in said if message.role != "tool"]
    return replace(as_reply(messages), name=messages[0].name) if messages else None


def _reply_messages(value: Json) -> tuple[Message, ...]:
    if is_message(value):
        return read_message(value)
    if isinstance(value, list):
        return tuple(message for entry in value for message in _reply_messages(entry))
    body = mapping(value)
    if choices := sequence(first(body, "choices", "candidates", "generations")):
        return _reply_messages(choices[0]) or _said("assistant", mapping(choices[0]).get("text"))
    if said := objects(body.get("messages")):
        return _reply_messages(said[-1])
    if first(body, "parts", "tool_calls"):
        return read_message({**body, "role": "assistant"})
    inner = first(body, "output", "message", "content")
    return _reply_messages(inner) if isinstance(inner, dict | list) else ()


def _said(role: Role, value: Json) -> tuple[Message, ...]:
    if parsed(value) in (None, "", {}, []):
        return ()
    text = parsed(value)
    return (Message(role, text if isinstance(text, str) else as_text(value)),)
