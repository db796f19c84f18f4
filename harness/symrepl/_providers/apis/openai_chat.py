"""OpenAI's Chat Completions, and the many servers that copy it."""

import re
from collections.abc import Iterable
from typing import ClassVar

from symrepl._providers import bodies, content
from symrepl._providers.bodies import Answer
from symrepl._providers.loose import Document, count, identifier, kind, mapping, mappings, sequence, string
from symrepl._providers.provider import ModelRequest, Provider, Question, Reply
from symrepl._providers.servers import BEDROCK, Server, vertex
from symrepl._trace import Json, Message, ToolCall, ToolSpec, as_text

_STREAMED_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
_NO_USER_AFTER_TOOL = re.compile(r"[sx]tral", re.IGNORECASE)
"""Mistral's models, whoever serves them."""


class OpenAIChat(Provider):
    """OpenAI's Chat Completions, also as Azure and many others serve it."""

    name = "openai-chat"
    title = "OpenAI's Chat Completions, also on Azure and compatible servers"
    reply_cap = "max_completion_tokens"
    endpoint = "/chat/completions"
    paths = r"(/v1|/openai(/v1|/deployments/\w[\w.-]*)?)?/((chat/)?completions|responses|embeddings)"
    sdk_headers = ("openai-", "x-stainless-")
    model_in_url = r"(?<=/deployments/)[^/]+|(?<=/models/)[^/]+(?=:\w*[rR]awPredict)|(?<=/model/).+(?=/invoke)"
    reading_endpoints = ("/embeddings", "/moderations")
    tool_call_marks = (b'"function', b'"custom"', b'"arguments"')
    servers: ClassVar[tuple[Server, ...]] = (
        Server("OPENAI_API_KEY", "https://api.openai.com/v1", "OPENAI_BASE_URL"),
        Server("OPENAI_API_KEY", url_variable="OPENAI_API_BASE"),
        Server("AZURE_OPENAI_API_KEY", "", "AZURE_OPENAI_ENDPOINT", "api-key", "", ("AZURE_OPENAI_AD_TOKEN",)),
        Server("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1"),
        Server("DEEPSEEK_API_KEY", "https://api.deepseek.com"),
        Server("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
        Server("GROQ_API_KEY", "https://api.groq.com/openai/v1"),
        Server("MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
        Server("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
        Server("TOGETHER_API_KEY", "https://api.together.xyz/v1"),
        Server("XAI_API_KEY", "https://api.x.ai/v1"),
        *BEDROCK,
        vertex(""),
    )
    prefix = "openai"
    sdk_modules = ("openai.resources.chat.chat",)

    def recognises(self, request: ModelRequest) -> bool:
        path, body = request.path, request.body
        on_vertex = path.endswith((":rawPredict", ":streamRawPredict")) and "/count-tokens:" not in path
        on_vertex = on_vertex and bool(string(body.get("model"))) and "anthropic_version" not in body
        on_bedrock = request.is_invoke and "anthropic_version" not in body and not content.has_untyped_blocks(body)
        return (path.endswith(self.endpoint) or on_vertex or on_bedrock) and content.has_turns(body)

    def read_item(self, item: Json) -> tuple[Message, ...]:
        if not isinstance(item, dict):
            return content.plain_turn(item)
        return (_message(item),) if "role" in item or "content" in item else ()

    def read_tools(self, body: Document) -> tuple[ToolSpec, ...]:
        return (*content.tool_specs(body.get("tools")), *content.tool_specs(body.get("functions")))

    def assemble(self, events: Iterable[Document]) -> Document:
        deltas, finish_reason, usage, error = [], None, None, None
        for chunk in events:
            choice = _first_choice(chunk)
            if delta := mapping(choice.get("delta")):
                deltas.append(delta)
            finish_reason = choice.get("finish_reason") or finish_reason
            usage = chunk.get("usage") or usage
            error = error or bodies.error_of(chunk)
        choice = {"message": _joined(deltas) if deltas else None, "finish_reason": finish_reason}
        return {"choices": [choice], "usage": usage, "error": error}

    def read_document(self, document: Document) -> Reply:
        choice = _first_choice(document)
        said = mapping(choice.get("message"))
        return Reply(
            _message(said | {"role": "assistant"}) if said else None,
            content.openai_usage(document.get("usage"), "prompt_tokens", "completion_tokens"),
            "refusal" if said.get("refusal") else string(choice.get("finish_reason")) or None,
        )

    def add_hint(self, body: Document, hint: str) -> Document:
        messages = list(sequence(body.get("messages")))
        prefill = [messages.pop()] if messages and mapping(messages[-1]).get("prefix") else []
        last = mapping(messages[-1]) if messages else {}
        # Many chat templates refuse two user turns in a row, so the hint joins the one that is there.
        joins = ("user", "tool") if _NO_USER_AFTER_TOOL.search(string(body.get("model"))) else ("user",)
        if last.get("role") not in joins:
            messages.append({"role": "user", "content": hint})
        elif isinstance(said := last.get("content"), list):
            messages[-1] = last | {"content": [*said, {"type": "text", "text": hint}]}
        else:
            messages[-1] = last | {"content": f"{as_text(said)}\n\n{hint}" if said else hint}
        return {**body, "messages": messages + prefill}

    def require_tool(self, body: Document, name: str) -> Document:
        # Some servers, such as llama.cpp's, know "required" and no choice by name.
        tools = [tool for tool in mappings(body.get("tools")) if mapping(tool.get(kind(tool))).get("name") == name]
        if not tools:
            return body | {"function_call": {"name": name}}
        # A small model that must call one tool calls it again and again. OpenAI's o models refuse the field.
        once = {} if re.match(r"o\d", string(body.get("model"))) else {"parallel_tool_calls": False}
        return body | {"tools": tools, "tool_choice": "required"} | once

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        body, text, calls = request.body, reply.text, write_message(reply).get("tool_calls", [])
        ending = "tool_calls" if calls else "stop"
        head = {
            "id": f"chatcmpl-{bodies.answer_id(body, reply)}",
            "object": "chat.completion.chunk" if body.get("stream") else "chat.completion",
            "created": 0,
            "model": string(body.get("model")),
        }
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

        def saying(finish_reason: str | None, **fields: Json) -> Document:
            choice = {"finish_reason": finish_reason, "logprobs": None, **fields}
            return head | {"choices": [{"index": i, **choice} for i in range(count(body.get("n")) or 1)]}

        if not request.streams:
            message = {"role": "assistant", "content": text, "refusal": None} | content.given(tool_calls=calls)
            return bodies.write_document(saying(ending, message=message) | {"usage": usage})
        chunks = [
            saying(None, delta={"role": "assistant", "content": ""}),
            saying(None, delta={"content": text}),
            *(saying(None, delta={"tool_calls": [call | {"index": at}]}) for at, call in enumerate(calls)),
            saying(ending, delta={}),
        ]
        if mapping(body.get("stream_options")).get("include_usage"):
            chunks.append(head | {"choices": [], "usage": usage})
        return request.answer_in(chunks, bodies.DONE)

    def write_request(self, question: Question) -> Document:
        return {"model": question.model, "messages": list(map(write_message, question.prompt))} | content.given(
            tools=[{"type": "function", "function": content.write_tool(tool, "parameters")} for tool in question.tools],
            max_completion_tokens=question.max_tokens,
        )


def write_message(message: Message, agent: str | None = None) -> Document:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
        for call in message.tool_calls
    ]
    # OpenAI refuses a name with any of these characters.
    name = re.sub(r"[\s<|\\/>]", "_", agent or message.name or "") if message.role != "tool" else None
    said = [{"type": "text", "text": message.text}, *images] if images else message.text
    optional = content.given(name=name != message.role and name, tool_calls=calls, tool_call_id=message.tool_call_id)
    return {"role": message.role, "content": said} | optional


def _message(item: Document) -> Message:
    role, said = content.role_of(item.get("role")), item.get("content")
    text = content.result_text(said) if role == "tool" else content.text_of(said)
    calls = mappings(item.get("tool_calls")) or mappings(item.get("function_call") or None)
    reasoning = string(item.get("reasoning_content")) or string(item.get("reasoning"))
    return Message(
        role,
        text or string(item.get("refusal")) or string(mapping(item.get("audio")).get("transcript")),
        name=string(item.get("name")) or None,
        tool_calls=tuple(map(_call, calls)),
        tool_call_id=identifier(item.get("tool_call_id")) or None,
        is_error=item.get("is_error") is True,
        images=content.images_of(said),
        thinking=reasoning or content.thinking_of(said),
    )


def _call(call: Document) -> ToolCall:
    call_id = identifier(call.get("id"))
    if custom := mapping(call.get("custom")):
        return ToolCall(call_id, string(custom.get("name")), string(custom.get("input")))
    function = mapping(call.get("function")) or call
    arguments = content.arguments_of(function.get("arguments", function.get("args")))
    return ToolCall(call_id, string(function.get("name")), arguments)


def _first_choice(document: Document) -> Document:
    return next((choice for choice in mappings(document.get("choices")) if not choice.get("index")), {})


class _StreamedCall:
    """A tool call whose name and arguments arrive in pieces."""

    def __init__(self, index: int, call_id: str, is_custom: bool) -> None:
        self.index, self.id, self.is_custom = index, call_id, is_custom
        self.name = ""
        self.pieces: list[str] = []

    def whole(self) -> Document:
        form, key = ("custom", "input") if self.is_custom else ("function", "arguments")
        return {"id": self.id, form: {"name": self.name, key: "".join(self.pieces)}}


def _add_fragment(calls: list[_StreamedCall], fragment: Document) -> None:
    index, call_id = count(fragment.get("index")), identifier(fragment.get("id"))
    call = next((call for call in reversed(calls) if call.index == index), None)
    # Some servers give every call the same index, or none: there a new id starts a new call.
    if call is None or (call_id and call.id and call_id != call.id):
        call = _StreamedCall(index, call_id, is_custom=kind(fragment) == "custom")
        calls.append(call)
    call.id = call.id or call_id
    function = mapping(fragment.get("function")) or mapping(fragment.get("custom"))
    if (name := string(function.get("name"))) != call.name:
        call.name += name
    call.pieces.append(as_text(function.get("arguments", function.get("input"))))


def _joined(deltas: list[Document]) -> Document:
    calls: list[_StreamedCall] = []
    for delta in deltas:
        legacy = [{"function": function} for function in mappings(delta.get("function_call") or None)]
        for fragment in mappings(delta.get("tool_calls")) or legacy:
            _add_fragment(calls, fragment)
    texts = {key: "".join(content.text_of(delta.get(key)) for delta in deltas) for key in _STREAMED_TEXTS}
    transcript = "".join(string(mapping(delta.get("audio")).get("transcript")) for delta in deltas)
    return {**texts, "audio": {"transcript": transcript}, "tool_calls": [call.whole() for call in calls]}
