"""Anthropic's Messages API."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from symrepl._providers import bodies, content, event_stream
from symrepl._providers.bodies import Answer
from symrepl._providers.loose import Document, count, identifier, kind, mapping, mappings, parsed, sequence, string
from symrepl._providers.provider import ModelRequest, Provider, Question, Reply, Turn
from symrepl._providers.servers import BEDROCK, Server, bedrock, vertex
from symrepl._trace import Json, Message, ToolCall, Usage, as_text

_DEFAULT_MAX_TOKENS = 4096
"""The API requires a limit."""
_STREAMED_TEXTS = ("text", "thinking", "signature", "content", "encrypted_content")
_URL = "https://api.anthropic.com"
_CLOUD_ENDPOINTS = (":rawPredict", ":streamRawPredict", "/invoke", event_stream.INVOKE_STREAM)


class AnthropicMessages(Provider):
    """Anthropic's Messages API, also as Vertex and Bedrock serve it."""

    name = "anthropic-messages"
    title = "Anthropic's Messages, also on Bedrock and Vertex"
    endpoint = "/v1/messages"
    paths = "(/v1)?/messages(/count_tokens)?"
    sdk_headers = ("anthropic-", "x-stainless-")
    model_in_url = r"(?<=/models/)[^/]+(?=:\w*[rR]awPredict)|(?<=/model/).+(?=/invoke)"
    reading_endpoints = ("/count_tokens",)
    tool_call_marks = (b'tool_use"',)
    servers = (
        Server("ANTHROPIC_API_KEY", _URL, "ANTHROPIC_BASE_URL", "x-api-key", "", ("ANTHROPIC_AUTH_TOKEN",)),
        bedrock("ANTHROPIC_BEDROCK_BASE_URL"),
        *BEDROCK,
        vertex("ANTHROPIC_VERTEX_BASE_URL"),
    )
    can_branch = False
    headers = (("anthropic-version", "2023-06-01"),)
    prefix = "anthropic"
    sdk_modules = ("anthropic.resources.messages.messages",)

    def recognises(self, request: ModelRequest) -> bool:
        path, body = request.path, request.body
        if path.endswith("/messages"):
            return bool(string(body.get("model"))) and content.has_turns(body)
        # Vertex counts tokens as if that were a model.
        in_cloud = path.endswith(_CLOUD_ENDPOINTS) and "/count-tokens:" not in path
        return in_cloud and "anthropic_version" in body and content.has_turns(body)

    def only_reads(self, path: str, body: Document) -> bool:
        return super().only_reads(path, body) or path.endswith("/count-tokens:rawPredict")

    def continued_reply(self, body: Document) -> str:
        return string(mapping(body.get("thread")).get("previous_message_id"))

    def read_turn(self, document: Document) -> Turn:
        return Turn(string(document.get("id")), [{"role": "assistant", "content": sequence(document.get("content"))}])

    def with_earlier(self, body: Document, earlier: Document, turn: Turn) -> Document:
        """A request that continues a thread leaves out what the thread was created with."""
        created_with = {key: earlier[key] for key in ("system", "tools") if key in earlier}
        new, said = sequence(body.get("messages")), [b for item in turn.items for b in mappings(item.get("content"))]
        words = []
        if new and any(map(_is_called_by_code, said)):  # A hint was added before this was known.
            blocks = mappings(mapping(new[0]).get("content"))
            words = [string(block.get("text")) for block in blocks if kind(block) == "text"]
            new = [mapping(new[0]) | {"content": [block for block in blocks if kind(block) != "text"]}, *new[1:]]
        turns = [*sequence(earlier.get("messages")), *turn.items, *new]
        whole = created_with | body | {"messages": turns, "thread": earlier.get("thread") or {"type": "create"}}
        return functools.reduce(self.add_hint, words, whole)

    def read_system(self, body: Document) -> tuple[Message, ...]:
        return content.system_of(body.get("system"))

    def read_item(self, item: Json) -> tuple[Message, ...]:
        if not isinstance(item, dict):
            return content.plain_turn(item)
        if "content" not in item:
            return ()
        message = _message(item)
        results = tuple(_result(b) for b in mappings(item["content"]) if kind(b).endswith("tool_result"))
        return content.with_results(message, results)

    def assemble(self, events: Iterable[Document]) -> Document:
        message: Document = {}
        usage: Document = {}
        blocks: dict[int, Document] = {}
        deltas: defaultdict[int, list[Document]] = defaultdict(list)
        error = None
        for event in events:
            form, index = kind(event), count(event.get("index"))
            error = error or bodies.error_of(event)
            if form == "message_start":
                message = mapping(event.get("message"))
                usage = mapping(message.get("usage"))
            elif form == "content_block_start":
                blocks[index] = mapping(event.get("content_block"))
            elif form == "content_block_delta":
                deltas[index].append(mapping(event.get("delta")))
            elif form == "message_delta":
                message |= mapping(event.get("delta"))
                usage |= {key: n for key, n in mapping(event.get("usage")).items() if n is not None}
        if blocks:
            message["content"] = [_whole_block(blocks[index], deltas[index]) for index in sorted(blocks)]
        return message | {"usage": usage, "error": error}

    def read_document(self, document: Document) -> Reply:
        blocks = document.get("content")
        return Reply(
            None if blocks is None else _message({"role": "assistant", "content": blocks}),
            _usage(mapping(document.get("usage"))),
            string(document.get("stop_reason")) or None,
            signatures=_signatures(blocks),
        )

    def add_hint(self, body: Document, hint: str) -> Document:
        turns = sequence(body.get("messages"))
        block = {"type": "text", "text": hint}
        users = [index for index, turn in enumerate(turns) if mapping(turn).get("role") == "user"]
        at = users[-1] if users else 0
        if at and any(map(_is_called_by_code, mappings(mapping(turns[at - 1]).get("content")))):
            # The turn that answers the model's code may hold nothing but results.
            bound = {signature for turn in turns for signature in _signatures(mapping(turn).get("content"))}
            return self.drop_thinking(body, bound) | {"system": [*_blocks(body.get("system")), block]}
        said = turns[at].get("content") if users else None
        hinted = (turns[at] if users else {"role": "user"}) | {"content": [*_blocks(said), block]}
        # A prefill stays last, but its thinking was bound to a prompt without the hint.
        after = turns[at + 1 :] if users else turns
        stale = {signature for turn in after for signature in _signatures(mapping(turn).get("content"))}
        return {**body, "messages": [*turns[:at], hinted, *_without_thinking(after, stale)]}

    def drop_thinking(self, body: Document, signatures: Collection[str]) -> Document:
        if not signatures or not isinstance(body.get("messages"), list):
            return body
        return {**body, "messages": _without_thinking(body["messages"], signatures)}

    def require_tool(self, body: Document, name: str) -> Document:
        return body | {"tool_choice": {"type": "tool", "name": name}}

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        blocks = _write_blocks(reply) or [{"type": "text", "text": reply.text}]
        ending = {"stop_reason": "tool_use" if reply.tool_calls else "end_turn", "stop_sequence": None}
        begun: Document = {
            "id": f"msg_{bodies.answer_id(request.body, reply)}",
            "type": "message",
            "role": "assistant",
            "model": self.model_of(request),
            "content": [],
            "usage": {"input_tokens": 0, "output_tokens": 0},
            **dict.fromkeys(ending),
        }
        if not request.streams:
            return bodies.write_document(begun | ending | {"content": blocks})
        events: list[Document] = [
            {"type": "message_start", "message": begun},
            *(event for index, block in enumerate(blocks) for event in _block_events(index, block)),
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 0}},
            {"type": "message_stop"},
        ]
        return request.answer_in(events)

    def write_request(self, question: Question) -> Document:
        system, turns = [], list[Json]()
        for message in question.prompt:
            role = "assistant" if message.role == "assistant" else "user"
            if message.role == "system":
                system.append(message.text)
            elif turns and turns[-1]["role"] == role:
                turns[-1]["content"] += _write_blocks(message)
            elif blocks := _write_blocks(message):
                turns.append({"role": role, "content": blocks})
        body = {"model": question.model, "max_tokens": question.max_tokens or _DEFAULT_MAX_TOKENS, "messages": turns}
        tools = [content.write_tool(tool, "input_schema") for tool in question.tools]
        return body | content.given(system="\n\n".join(system), tools=tools)

    def as_served(self, request: ModelRequest) -> ModelRequest:
        url, body = super().as_served(request)
        if not request.path.endswith(_CLOUD_ENDPOINTS):
            return request
        version = "bedrock-2023-05-31" if request.is_invoke else "vertex-2023-10-16"
        body = {key: value for key, value in body.items() if key != "model"} | {"anthropic_version": version}
        return ModelRequest(url.replace(":streamRawPredict", ":rawPredict"), body)


def _blocks(said: Json) -> list[Json]:
    return [{"type": "text", "text": said}] if string(said).strip() else sequence(said)


def _is_called_by_code(block: Document) -> bool:
    return kind(block) == "tool_use" and kind(block.get("caller")) not in ("", "direct")


def _write_blocks(message: Message) -> list[Json]:
    said = [{"type": "text", "text": message.text}] if message.text.strip() else []
    said += map(_write_image, message.images)
    if message.role == "tool" and message.tool_call_id:
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": said}]
    calls = message.tool_calls
    return [*said, *({"type": "tool_use", "id": c.id, "name": c.name, "input": mapping(c.arguments)} for c in calls)]


def _block_events(index: int, block: Document) -> list[Document]:
    empty: Document = {"text": ""}
    delta = {"type": "text_delta", "text": block.get("text")}
    if kind(block) == "tool_use":
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": as_text(block["input"])}
    return [
        {"type": "content_block_start", "index": index, "content_block": block | empty},
        {"type": "content_block_delta", "index": index, "delta": delta},
        {"type": "content_block_stop", "index": index},
    ]


def _write_image(url: str) -> Json:
    inline = re.fullmatch(r"data:([^;]+);base64,(.*)", url, re.DOTALL)
    source = {"type": "base64", "media_type": inline[1], "data": inline[2]} if inline else {"type": "url", "url": url}
    return {"type": "image", "source": source}


def _message(turn: Document) -> Message:
    said = turn["content"]
    calls = tuple(
        ToolCall(identifier(b.get("id")), string(b.get("name")), content.arguments_of(b.get("input")))
        for b in mappings(said)
        if kind(b).endswith("tool_use")
    )
    return Message(
        content.role_of(turn.get("role")),
        content.text_of(said),
        name=string(turn.get("name")) or None,
        tool_calls=calls,
        images=content.images_of(said),
        thinking=content.thinking_of(said),
    )


def _result(block: Document) -> Message:
    said = block.get("content")
    return Message(
        "tool",
        content.result_text(said),
        tool_call_id=identifier(block.get("tool_use_id")) or None,
        is_error=block.get("is_error") is True or kind(said).endswith("tool_result_error"),
        images=content.images_of(said),
    )


def _usage(usage: Document) -> Usage | None:
    if not usage:
        return None
    # A compaction's tokens stand apart, and `input_tokens` counts neither reads of the cache nor writes to it.
    parts = [usage, *(each for each in mappings(usage.get("iterations")) if kind(each) == "compaction")]
    fields = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
    fresh, written, cached, output = (sum(count(part.get(field)) for part in parts) for field in fields)
    for_an_hour = sum(count(mapping(part.get("cache_creation")).get("ephemeral_1h_input_tokens")) for part in parts)
    return Usage(fresh + written + cached, output, cached, written, for_an_hour)


def _signature(block: Json) -> str:
    key = {"thinking": "signature", "redacted_thinking": "data"}.get(kind(block))
    return string(block.get(key)) if key else ""


def _signatures(blocks: Json) -> frozenset[str]:
    return frozenset(filter(None, map(_signature, sequence(blocks))))


def _without_thinking(turns: list[Json], signatures: Collection[str]) -> list[Json]:
    kept = []
    for turn in turns:
        blocks = mapping(turn).get("content")
        stale = _signatures(blocks).intersection(signatures)
        if not stale:
            kept.append(turn)
        # The API refuses an empty turn, and joins the two around a missing one.
        elif rest := [block for block in blocks or () if _signature(block) not in stale]:
            kept.append(turn | {"content": rest})
    return kept


def _whole_block(start: Document, deltas: list[Document]) -> Document:
    pieces = [start, *deltas]
    texts = {key: content.joined(pieces, key) for key in _STREAMED_TEXTS if any(delta.get(key) for delta in deltas)}
    arguments = {"input": parsed(given)} if (given := content.joined(pieces, "partial_json")) else {}
    return start | texts | arguments | content.given(citations=[d["citation"] for d in deltas if "citation" in d])
