"""The prompt and the reply inside whatever an exporter stored as a model call's input and output."""

from symrepl._formats.messages import is_message, merged, read_message
from symrepl._formats.values import first, objects, parsed
from symrepl._providers.loose import mapping, sequence
from symrepl._trace import Json, Message, Role, as_text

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
    return merged((Message("assistant", name=messages[0].name), *messages)) if messages else None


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
