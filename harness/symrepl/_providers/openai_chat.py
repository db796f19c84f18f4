"""OpenAI's Chat Completions, and the many servers that copy it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from symrepl._providers import bodies, content, sse
from symrepl._providers.loose import count, identifier, kind, mapping, mappings, sequence, string
from symrepl._providers.protocol import Answer, Reply
from symrepl._trace import Json, Message, ToolCall, ToolSpec, as_text

_STREAMED_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


class OpenAIChat:
    endpoint = "/chat/completions"
    conversation_key = "messages"

    def read_system(self, body: Mapping[str, Json]) -> tuple[Message, ...]:
        return ()

    def read_item(self, item: Json) -> tuple[Message, ...]:
        if not isinstance(item, dict):
            return content.plain_turn(item)
        return (_message(item),) if "role" in item or "content" in item else ()

    def read_tools(self, body: Mapping[str, Json]) -> tuple[ToolSpec, ...]:
        return (*content.tool_specs(body.get("tools")), *content.tool_specs(body.get("functions")))

    def read_reply(self, text: str) -> Reply:
        document = bodies.read_document(text, _assemble)
        choice = _first_choice(document)
        said = mapping(choice.get("message"))
        return Reply(
            _message(said | {"role": "assistant"}) if said else None,
            bodies.openai_usage(document.get("usage"), "prompt_tokens", "completion_tokens"),
            "refusal" if said.get("refusal") else string(choice.get("finish_reason")) or None,
            bodies.error_of(document),
        )

    def add_hint(self, body: Mapping[str, Json], hint: str) -> dict[str, Json]:
        messages = list(sequence(body.get("messages")))
        prefill = [messages.pop()] if messages and mapping(messages[-1]).get("prefix") else []
        last = mapping(messages[-1]) if messages else {}
        # Many chat templates refuse two user turns in a row, so the hint joins the one that is there.
        if last.get("role") != "user":
            messages.append({"role": "user", "content": hint})
        elif isinstance(said := last.get("content"), list):
            messages[-1] = last | {"content": [*said, {"type": "text", "text": hint}]}
        else:
            messages[-1] = last | {"content": f"{as_text(said)}\n\n{hint}" if said else hint}
        return {**body, "messages": messages + prefill}

    def drop_thinking(self, body: Mapping[str, Json], signatures: Collection[str]) -> dict[str, Json]:
        return dict(body)

    def write_answer(self, body: Mapping[str, Json], text: str) -> Answer:
        head = {
            "id": f"chatcmpl-{bodies.answer_id(body, text)}",
            "object": "chat.completion.chunk" if body.get("stream") else "chat.completion",
            "created": 0,
            "model": string(body.get("model")),
        }
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

        def saying(finish_reason: str | None, **fields: Json) -> dict[str, Json]:
            choice = {"finish_reason": finish_reason, "logprobs": None, **fields}
            return head | {"choices": [{"index": i, **choice} for i in range(count(body.get("n")) or 1)]}

        if not body.get("stream"):
            message = {"role": "assistant", "content": text, "refusal": None}
            return bodies.write_document(saying("stop", message=message) | {"usage": usage})
        chunks = [
            saying(None, delta={"role": "assistant", "content": ""}),
            saying(None, delta={"content": text}),
            saying("stop", delta={}),
        ]
        if mapping(body.get("stream_options")).get("include_usage"):
            chunks.append(head | {"choices": [], "usage": usage})
        return sse.write_events(chunks, end=(b"data: [DONE]\n\n",))


def _message(item: dict[str, Json]) -> Message:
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


def _call(call: dict[str, Json]) -> ToolCall:
    call_id = identifier(call.get("id"))
    if custom := mapping(call.get("custom")):
        return ToolCall(call_id, string(custom.get("name")), string(custom.get("input")))
    function = mapping(call.get("function")) or call
    arguments = content.arguments_of(function.get("arguments", function.get("args")))
    return ToolCall(call_id, string(function.get("name")), arguments)


def _first_choice(document: dict[str, Json]) -> dict[str, Json]:
    return next((choice for choice in mappings(document.get("choices")) if not choice.get("index")), {})


@dataclass(slots=True)
class _StreamedCall:
    index: int
    id: str
    is_custom: bool
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> dict[str, Json]:
        form, key = ("custom", "input") if self.is_custom else ("function", "arguments")
        return {"id": self.id, form: {"name": self.name, key: "".join(self.pieces)}}


def _add_fragment(calls: list[_StreamedCall], fragment: dict[str, Json]) -> None:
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


def _assemble(chunks: Iterable[dict[str, Json]]) -> dict[str, Json]:
    deltas, finish_reason, usage, error = [], None, None, None
    for chunk in chunks:
        choice = _first_choice(chunk)
        if delta := mapping(choice.get("delta")):
            deltas.append(delta)
        finish_reason = choice.get("finish_reason") or finish_reason
        usage = chunk.get("usage") or usage
        error = error or bodies.error_of(chunk)
    choice = {"message": _joined(deltas) if deltas else None, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": usage, "error": error}


def _joined(deltas: list[dict[str, Json]]) -> dict[str, Json]:
    calls: list[_StreamedCall] = []
    for delta in deltas:
        legacy = [{"function": function} for function in mappings(delta.get("function_call") or None)]
        for fragment in mappings(delta.get("tool_calls")) or legacy:
            _add_fragment(calls, fragment)
    texts = {key: "".join(content.text_of(delta.get(key)) for delta in deltas) for key in _STREAMED_TEXTS}
    transcript = "".join(string(mapping(delta.get("audio")).get("transcript")) for delta in deltas)
    return {**texts, "audio": {"transcript": transcript}, "tool_calls": [call.whole() for call in calls]}
