"""Amazon Bedrock's Converse API."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from symrepl._base.http import HttpRequest
from symrepl._providers import bodies, content, event_stream
from symrepl._providers.bodies import Answer
from symrepl._providers.event_stream import CHUNK, INVOKE_STREAM
from symrepl._providers.loose import Document, count, kind, mapping, mappings, sequence, string
from symrepl._providers.provider import ModelRequest, Provider, Question, Reply
from symrepl._providers.servers import BEDROCK
from symrepl._trace import Json, Message, ToolCall, ToolSpec, Usage, as_text


class BedrockConverse(Provider):
    """Converse and ConverseStream, and InvokeModel for Amazon's own models, which take the same body there."""

    name = "bedrock-converse"
    reply_cap = "inferenceConfig.maxTokens"
    title = "Bedrock's Converse"
    endpoint = "/converse"
    model_in_url = r"(?<=/model/).+(?=/(?:converse|invoke))"
    tool_call_marks = (b'"toolUse"',)
    servers = BEDROCK
    sdk_modules = ("boto3",)

    def recognises(self, request: ModelRequest) -> bool:
        if "/model/" not in request.url:
            return False
        if request.path.endswith((self.endpoint, "/converse-stream")):
            return "messages" in request.body or "promptVariables" in request.body
        return request.is_invoke and content.has_untyped_blocks(request.body)

    def only_reads(self, path: str, body: Document) -> bool:
        scores = path.endswith("/invoke") and ("embed" in path or "rerank" in path)
        return "/model/" in path and (scores or path.endswith("/count-tokens"))

    def read_system(self, body: Document) -> tuple[Message, ...]:
        return content.system_of(_text(body.get("system")))

    def read_item(self, item: Json) -> tuple[Message, ...]:
        if not isinstance(item, dict):
            return ()
        return content.with_results(_message(item), tuple(map(_result, _held(item.get("content"), "toolResult"))))

    def read_tools(self, body: Document) -> tuple[ToolSpec, ...]:
        return tuple(
            ToolSpec(string(s.get("name")), string(s.get("description")), mapping(s.get("inputSchema")).get("json"))
            for s in _held(mapping(body.get("toolConfig")).get("tools"), "toolSpec")
        )

    def assemble(self, events: Iterable[Document]) -> Document:
        document: Document = {}
        pieces: defaultdict[int, list[Document]] = defaultdict(list)
        for event in events:
            document |= content.given(error=bodies.error_of(event))
            # InvokeModel has each event under its name.
            for fields in [*filter(None, map(mapping, event.values()))] if kind(event) == CHUNK else [event]:
                if piece := mapping(fields.get("start") or fields.get("delta")):
                    pieces[count(fields.get("contentBlockIndex"))].append(piece)
                document |= content.given(stopReason=fields.get("stopReason"), usage=fields.get("usage"))
        blocks = [_whole_block(pieces[index]) for index in sorted(pieces)]
        return document | {"output": {"message": content.given(content=blocks)}}

    def read_document(self, document: Document) -> Reply:
        said, used = mapping(mapping(document.get("output")).get("message")), mapping(document.get("usage"))
        cached, written = (
            count(used.get(f"cache{way}InputTokens") or used.get(f"cache{way}InputTokenCount"))
            for way in ("Read", "Write")
        )
        lasting = [each.get("inputTokens") for each in mappings(used.get("cacheDetails")) if each.get("ttl") == "1h"]
        asked = count(used.get("inputTokens")) + cached + written
        usage = Usage(asked, count(used.get("outputTokens")), cached, written, sum(map(count, lasting)))
        reason = string(document.get("stopReason"))
        return Reply(
            _message(said | {"role": "assistant"}) if said else None,
            usage if used else None,
            "refusal" if reason in ("guardrail_intervened", "content_filtered") else reason or None,
            signatures=frozenset(filter(None, map(_signature, mappings(said.get("content"))))),
        )

    def add_hint(self, body: Document, hint: str) -> Document:
        """Roles must alternate, so it joins the user's last turn. A prefill stays last."""
        turns = mappings(body.get("messages"))
        at = max((at for at, turn in enumerate(turns) if turn.get("role") == "user"), default=len(turns))
        last = turns[at] if at < len(turns) else {"role": "user"}
        hinted = last | {"content": [*sequence(last.get("content")), {"text": hint}]}
        return body | {"messages": [*turns[:at], hinted, *turns[at + 1 :]]}

    def rewrite(self, original: HttpRequest, changed: ModelRequest) -> HttpRequest:
        """Llama and Mistral take no words beside a tool's result, so there a hint ends the result."""
        turns = mappings(changed.body.get("messages"))
        *blocks, last = (mappings(turns[-1].get("content")) if turns else []) or [{}]
        result = mapping(blocks[-1].get("toolResult")) if blocks else {}
        if result and "text" in last and re.search("llama|[sx]tral", self.model_of(changed)):
            said = f"{_text(result.get('content'))}\n\n{last['text']}"
            turn = turns[-1] | {"content": [*blocks[:-1], {"toolResult": result | {"content": [{"text": said}]}}]}
            changed = changed._replace(body=changed.body | {"messages": [*turns[:-1], turn]})
        return super().rewrite(original, changed)

    def drop_thinking(self, body: Document, signatures: Collection[str]) -> Document:
        turns = (
            turn | {"content": [each for each in mappings(turn.get("content")) if _signature(each) not in signatures]}
            for turn in mappings(body.get("messages"))
        )
        return body | {"messages": [turn for turn in turns if turn["content"]]} if "messages" in body else body

    def require_tool(self, body: Document, name: str) -> Document:
        return body | {"toolConfig": mapping(body.get("toolConfig")) | {"toolChoice": {"tool": {"name": name}}}}

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        uses = [{"toolUseId": call.id, "name": call.name, "input": call.arguments} for call in reply.tool_calls]
        blocks: list[Document] = [{"text": reply.text}] if reply.text or not uses else []
        blocks += ({"toolUse": use} for use in uses)
        ending = {"stopReason": "tool_use" if uses else "end_turn"}
        totals = {"usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}, "metrics": {"latencyMs": 0}}
        if not request.path.endswith("-stream"):
            message = {"role": "assistant", "content": blocks}
            return bodies.write_document({"output": {"message": message}, **ending, **totals})
        events: list[tuple[str, Document]] = [
            ("messageStart", {"role": "assistant"}),
            *(event for index, block in enumerate(blocks) for event in _block_events(index, block)),
            ("messageStop", ending),
            ("metadata", totals),
        ]
        if request.path.endswith(INVOKE_STREAM):
            events = [(CHUNK, {name: event}) for name, event in events]
        return event_stream.write_answer(events)

    def write_request(self, question: Question) -> Document:
        system, turns = content.text_turns(question.prompt)
        return {"messages": [{"role": role, "content": [{"text": text}]} for role, text in turns]} | content.given(
            system=system and [{"text": system}], inferenceConfig=content.given(maxTokens=question.max_tokens)
        )


def _held(blocks: Json, name: str) -> list[Document]:
    """A block is an object with one field, named for its kind."""
    return [block[name] for block in mappings(blocks) if isinstance(block.get(name), dict)]


def _text(blocks: Json) -> str:
    return content.lines(map(_block_text, mappings(blocks)))


def _block_text(block: Document) -> str:
    if document := mapping(block.get("document")):
        return f"[{string(document.get('name'))}]"
    guarded = mapping(mapping(block.get("guardContent")).get("text"))
    cited = content.joined(mappings(mapping(block.get("citationsContent")).get("content")), "text")
    return string(block.get("text")) or string(guarded.get("text")) or cited or as_text(block.get("json"))


def _images(blocks: Json) -> tuple[str, ...]:
    inline = ((image.get("format"), mapping(image.get("source")).get("bytes")) for image in _held(blocks, "image"))
    return tuple(f"data:image/{form};base64,{data}" for form, data in inline if data)


def _message(turn: Document) -> Message:
    blocks = turn.get("content")
    thoughts = _held(_held(blocks, "reasoningContent"), "reasoningText")
    return Message(
        content.role_of(turn.get("role")),
        _text(blocks),
        tool_calls=tuple(
            ToolCall(string(use.get("toolUseId")), string(use.get("name")), content.arguments_of(use.get("input")))
            for use in _held(blocks, "toolUse")
        ),
        images=_images(blocks),
        thinking=_text(thoughts),
    )


def _result(result: Document) -> Message:
    blocks, call_id = result.get("content"), string(result.get("toolUseId")) or None
    failed = result.get("status") == "error"
    return Message("tool", _text(blocks), tool_call_id=call_id, is_error=failed, images=_images(blocks))


def _signature(block: Document) -> str:
    reasoning = mapping(block.get("reasoningContent"))
    return string(mapping(reasoning.get("reasoningText")).get("signature") or reasoning.get("redactedContent"))


def _block_events(index: int, block: Document) -> Iterator[tuple[str, Document]]:
    place = {"contentBlockIndex": index}
    if use := block.get("toolUse"):
        yield "contentBlockStart", place | {"start": {"toolUse": {key: use[key] for key in ("toolUseId", "name")}}}
        block = {"toolUse": {"input": as_text(use["input"])}}
    yield "contentBlockDelta", place | {"delta": block}
    yield "contentBlockStop", place


def _whole_block(pieces: list[Document]) -> Document:
    if uses := _held(pieces, "toolUse"):
        return {"toolUse": uses[0] | {"input": content.joined(uses, "input")}}
    if thoughts := _held(pieces, "reasoningContent"):
        whole = {key: content.joined(thoughts, key) for key in ("text", "signature", "redactedContent")}
        return {"reasoningContent": {"reasoningText": whole, "redactedContent": whole["redactedContent"]}}
    return {"text": content.joined(pieces, "text")}
