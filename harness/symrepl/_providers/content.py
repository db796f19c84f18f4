"""Roles, content parts, arguments and tools, which the APIs spell almost alike."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from symrepl._providers.loose import Document, count, kind, mapping, mappings, parsed, string
from symrepl._trace import Json, Message, Role, ToolSpec, Usage, as_text

ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "gpt", "bot", "agent", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "observation"), "tool"),
}
_ATTACHMENTS = {"document", "file", "input_file", "input_audio"}


def role_of(value: Json) -> Role:
    return ROLES.get(string(value).lower(), "user")


def lines(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def joined(pieces: Iterable[Document], key: str) -> str:
    """A text that was streamed in pieces."""
    return "".join(string(piece.get(key)) for piece in pieces)


def text_of(content: Json) -> str:
    """The words in a string, a part or a list of parts. Data that is none of these reads as JSON."""
    parts = content if isinstance(content, list) else [content]
    if not any(kind(part) or mapping(part).keys() == {"text"} for part in parts):
        return lines(parts) if all(isinstance(part, str) for part in parts) else as_text(content)
    # Citations cut one sentence into several parts.
    cited = any(mapping(part).get("citations") for part in parts if kind(part) == "text")
    return ("".join if cited else lines)(map(_part_text, parts))


def result_text(content: Json) -> str:
    """As `text_of`, but a tool's data is kept even where it has a `type` that makes it look like a part."""
    if text := text_of(content):
        return text
    is_blank = all(kind(part).endswith("text") for part in mappings(content))
    return "" if is_blank or images_of(content) else as_text(content)


def _part_text(part: Json) -> str:
    if not isinstance(part, dict):
        return string(part)
    if kind(part) in _ATTACHMENTS:
        source = mapping(part.get("source"))
        name = part.get("title") or part.get("filename") or mapping(part.get("file")).get("filename")
        label = f"[{string(name) or kind(part).removeprefix('input_')}]"
        return lines([label, string(source.get("data")) if kind(source) == "text" else ""])
    if kind(part) == "web_search_result":
        return f"{string(part.get('title'))} <{string(part.get('url'))}>"
    if kind(part) == "compaction":
        return string(part.get("content"))
    if kind(part) == "search_result":
        return lines(string(inner.get("text")) for inner in mappings(part.get("content")))
    return string(part.get("text")) or string(part.get("refusal"))


def images_of(content: Json) -> tuple[str, ...]:
    return tuple(filter(None, map(_image_url, mappings(content))))


def _image_url(part: Document) -> str:
    if kind(part) not in {"image", "image_url", "input_image", "computer_screenshot"}:
        return ""
    source = mapping(part.get("source")) or mapping(part.get("image_url")) or part
    if data := string(source.get("data")):
        return f"data:{string(source.get('media_type')) or 'image/png'};base64,{data}"
    return string(source.get("url")) or string(source.get("image_url"))


def thinking_of(content: Json) -> str:
    return lines(string(part.get("thinking")) for part in mappings(content) if kind(part) == "thinking")


def arguments_of(value: Json) -> Json:
    """No arguments are `{}`, whichever way they are spelled: programs send back another than they got."""
    if value is None or value == "":
        return {}
    return parsed(value) if isinstance(value, str) else value


def system_of(content: Json) -> tuple[Message, ...]:
    text = text_of(content)
    return (Message("system", text),) if text else ()


def plain_turn(item: Json) -> tuple[Message, ...]:
    """A conversation entry that is no object: a string is the user's."""
    return (Message("user", item),) if string(item) else ()


def with_results(message: Message, results: tuple[Message, ...]) -> tuple[Message, ...]:
    """A turn that holds tools' results. Those in the model's own turn are of tools that the provider ran."""
    if message.role == "assistant":
        return (message, *results)
    return results if results and not (message.text or message.images) else (*results, message)


def merged(messages: Sequence[Message]) -> Message:
    """Several messages as one, in the role of the first."""
    if len(messages) == 1:
        return messages[0]
    return replace(
        messages[0],
        text=lines(message.text for message in messages),
        tool_calls=tuple(call for message in messages for call in message.tool_calls),
        is_error=any(message.is_error for message in messages),
        images=tuple(image for message in messages for image in message.images),
        thinking=lines(message.thinking for message in messages),
    )


def as_reply(turn: Iterable[Message]) -> Message:
    """All that a model said in one turn, without the results of tools that the provider ran."""
    return merged([Message("assistant"), *(message for message in turn if message.role != "tool")])


def text_turns(messages: Sequence[Message]) -> tuple[str, list[tuple[str, str]]]:
    """The instructions, and the rest as the user's and the assistant's words in turn."""
    said = (message for message in messages if message.role != "system" and str(message))
    runs = itertools.groupby(said, lambda message: "assistant" if message.role == "assistant" else "user")
    system = "\n\n".join(message.text for message in messages if message.role == "system")
    return system, [(role, "\n\n".join(map(str, run))) for role, run in runs]


def tool_specs(tools: Json) -> Iterator[ToolSpec]:
    """A built-in tool with no name goes by its type."""
    for offered in mappings(tools):
        for tool in mappings(offered.get("tools")) if kind(offered) == "namespace" else [offered]:
            spec = mapping(tool.get("function")) or mapping(tool.get("custom")) or tool
            if name := string(spec.get("name")) or kind(tool):
                parameters = spec.get("parameters", spec.get("input_schema"))
                yield ToolSpec(name, string(spec.get("description")), parameters)


def write_tool(tool: ToolSpec, schema_key: str) -> Document:
    schema = tool.parameters or {"type": "object", "properties": {}}
    return {"name": tool.name, "description": tool.description, schema_key: schema}


def has_turns(body: Document) -> bool:
    """Whether `messages` is a conversation, and not some chat service's messages."""
    turns = body.get("messages")
    if not isinstance(turns, list):
        return False
    return any("role" in mapping(turn) for turn in turns) if turns else bool(string(body.get("model")))


def has_untyped_blocks(body: Document) -> bool:
    """Whether its turns are written as Bedrock's own."""
    first = next(iter(mappings(body.get("messages"))), {})
    return any("type" not in block for block in mappings(first.get("content")))


def openai_usage(usage: Json, read: str, written: str) -> Usage | None:
    """OpenAI's two APIs differ only in the names of the counts."""
    if not mapping(usage):
        return None
    details, asked = mapping(usage.get(f"{read}_details")), count(usage.get(read))
    # Some compatible servers count reasoning only in the total.
    answered = max(count(usage.get(written)), count(usage.get("total_tokens")) - asked if asked else 0)
    return Usage(asked, answered, count(details.get("cached_tokens")), count(details.get("cache_write_tokens")))


def given(**fields: Json) -> Document:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value}
