"""OpenAI's Responses API."""

from collections import defaultdict
from collections.abc import Iterable

from symrepl._providers import bodies, content
from symrepl._providers.apis.openai_chat import OpenAIChat
from symrepl._providers.bodies import Answer
from symrepl._providers.loose import Document, count, identifier, kind, mapping, mappings, sequence, string
from symrepl._providers.provider import ModelRequest, Provider, Question, Reply, Turn
from symrepl._trace import Json, Message, ToolCall, as_text

_BUILT_IN_ARGUMENTS = ("arguments", "action", "actions", "operation", "queries", "code", "revised_prompt")
_BUILT_IN_RESULTS = ("error", "output", "outputs", "results")
_FIELD_OF_DELTA = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "content",
    "response.reasoning_text.delta": "content",
    "response.reasoning_summary_text.delta": "summary",
    "response.function_call_arguments.delta": "arguments",
    "response.mcp_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.code_interpreter_call_code.delta": "code",
}


class OpenAIResponses(Provider):
    """OpenAI's Responses API. A turn is several items: a reply joins them, but sent back each is its own message."""

    name = "openai-responses"
    title = "OpenAI's Responses"
    endpoint = "/responses"
    conversation_key = "input"
    reply_cap = "max_output_tokens"
    reading_endpoints = ("/input_tokens",)
    tool_call_marks = (b'_call"', b'"program"', b'"mcp_approval_request"')
    servers = OpenAIChat.servers
    sdk_modules = ("openai.resources.responses.responses",)

    def recognises(self, request: ModelRequest) -> bool:
        path, body = request.path, request.body
        if not path.endswith(self.endpoint):
            return False
        if "id" in mapping(body.get("prompt")) and path.endswith("/v1/responses"):
            return True  # A stored prompt holds both the model and the input.
        has_model = bool(string(body.get("model"))) or "/openai/" in path
        return has_model and not body.keys().isdisjoint({"input", "previous_response_id", "conversation"})

    def keeps_history(self, body: Document) -> bool:
        return bool(self.continued_reply(body) or body.get("conversation"))

    def continued_reply(self, body: Document) -> str:
        return string(body.get("previous_response_id"))

    def read_turn(self, document: Document) -> Turn:
        """Without the items' ids, which the server would look up."""
        items = [{key: item[key] for key in item if key != "id"} for item in mappings(document.get("output"))]
        return Turn(string(document.get("id")), items)

    def with_earlier(self, body: Document, earlier: Document, turn: Turn) -> Document:
        own = {key: value for key, value in body.items() if key != "previous_response_id"}
        items = [*_items(earlier), *turn.items, *_items(body)]
        return own | {"input": items} | content.given(previous_response_id=self.continued_reply(earlier))

    def read_system(self, body: Document) -> tuple[Message, ...]:
        return content.system_of(body.get("instructions"))

    def read_item(self, item: Json) -> tuple[Message, ...]:
        if not isinstance(item, dict):
            return content.plain_turn(item)
        form, said = kind(item), item.get("content")
        if form == "reasoning":
            thinking = content.text_of(said) or content.text_of(item.get("summary"))
            return (Message("assistant", thinking=thinking),) if thinking else ()
        if form.endswith("_call") or form in {"program", "mcp_approval_request"}:
            return _call_and_result(item)
        if form.endswith("_output"):
            return (_result(item, item.get("output", item.get("result"))),)
        if form in {"", "message"} and "content" in item:
            role, name = content.role_of(item.get("role")), string(item.get("name")) or None
            return (Message(role, content.text_of(said), name, images=content.images_of(said)),)
        return ()

    def assemble(self, events: Iterable[Document]) -> Document:
        response: Document = {}
        items: dict[int, Document] = {}
        unfinished: defaultdict[int, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        error = None
        for event in events:
            form, index = kind(event), count(event.get("output_index"))
            response = mapping(event.get("response")) or response
            error = error or bodies.error_of(event)
            if form in {"response.output_item.added", "response.output_item.done"}:
                items[index] = mapping(event.get("item"))
                unfinished.pop(index, None)
            elif form in _FIELD_OF_DELTA:
                unfinished[index][_FIELD_OF_DELTA[form]].append(as_text(event.get("delta")))
        for index, fields in unfinished.items():
            items[index] = items.get(index, {}) | {key: "".join(pieces) for key, pieces in fields.items()}
        output = response.get("output") or [items[index] for index in sorted(items)]
        return response | {"output": output, "error": response.get("error") or error}

    def read_document(self, document: Document) -> Reply:
        items = mappings(document.get("output"))
        message = content.as_reply(message for item in items for message in self.read_item(item))
        is_running = document.get("status") in ("queued", "in_progress")
        return Reply(
            message if items or document.get("status") == "completed" else None,
            content.openai_usage(document.get("usage"), "input_tokens", "output_tokens"),
            _stop_reason(document),
            pending=f"/responses/{document.get('id')}" if document.get("background") and is_running else None,
        )

    def add_hint(self, body: Document, hint: str) -> Document:
        items = _items(body)
        at = len(items) - bool(items and kind(items[-1]) == "compaction_trigger")  # That one must stay last.
        return {**body, "input": [*items[:at], {"role": "user", "content": hint}, *items[at:]]}

    def require_tool(self, body: Document, name: str) -> Document:
        return body | {"tool_choice": {"type": "function", "name": name}}

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        body, text = request.body, reply.text
        answer_id = bodies.answer_id(body, reply)
        calls = [
            {"type": "function_call", "id": f"fc_{answer_id}{at}", "status": "completed"}
            | {"call_id": call.id, "name": call.name, "arguments": as_text(call.arguments)}
            for at, call in enumerate(reply.tool_calls)
        ]
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        item = {"type": "message", "id": f"msg_{answer_id}", "role": "assistant", "status": "completed"}
        response = {
            "id": f"resp_{answer_id}",
            "object": "response",
            "created_at": 0,
            "model": string(body.get("model")),
            "status": "completed",
            "output": [{**item, "content": [part]}, *calls] if text or not calls else calls,
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": sequence(body.get("tools")),
            "usage": {
                "input_tokens": 0,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": 0,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 0,
            },
        }
        return _stream(response) if body.get("stream") else bodies.write_document(response)

    def write_request(self, question: Question) -> Document:
        items = [{"role": message.role, "content": message.text} for message in question.prompt]
        limit = content.given(max_output_tokens=question.max_tokens)
        return {"model": question.model, "input": items, "store": False} | limit


def _items(body: Document) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if string(given) else sequence(given)


def _call_and_result(item: Document) -> tuple[Message, ...]:
    """A tool that the provider runs has its result in the same item."""
    form = kind(item)
    arguments: Json
    if form == "custom_tool_call":
        arguments = string(item.get("input"))
    elif "arguments" in item:
        arguments = content.arguments_of(item["arguments"])
    else:
        arguments = {key: item[key] for key in _BUILT_IN_ARGUMENTS if item.get(key)}
    call = ToolCall(_call_id(item), string(item.get("name")) or form.removesuffix("_call"), arguments)
    picture = string(item.get("result")) if form == "image_generation_call" else ""
    images = (f"data:image/{string(item.get('output_format')) or 'png'};base64,{picture}",) if picture else ()
    results = [_result(item, item[key]) for key in _BUILT_IN_RESULTS if item.get(key)]
    return (Message("assistant", tool_calls=(call,), images=images), *results[:1])


def _result(item: Document, output: Json) -> Message:
    return Message(
        "tool",
        content.result_text(output),
        tool_call_id=_call_id(item) or None,
        is_error=bool(item.get("error")) or item.get("status") == "failed",
        images=content.images_of(output),
    )


def _call_id(item: Document) -> str:
    return identifier(item.get("call_id")) or identifier(item.get("id"))


def _stop_reason(document: Document) -> str | None:
    parts = (part for item in mappings(document.get("output")) for part in mappings(item.get("content")))
    if any(kind(part) == "refusal" for part in parts):
        return "refusal"
    reason = string(mapping(document.get("incomplete_details")).get("reason"))
    status = string(document.get("status"))
    return reason or (None if status in {"", "queued", "in_progress"} else status)


def _stream(response: Document) -> Answer:
    begun: Document = response | {"status": "in_progress", "output": [], "usage": None}
    events: list[tuple[str, Document]] = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(response["output"]):
        events += ((name, {"output_index": index} | fields) for name, fields in _item_events(item).items())
    return bodies.write_events(
        {"type": f"response.{name}", "sequence_number": number, **fields}
        for number, (name, fields) in enumerate([*events, ("completed", {"response": response})])
    )


def _item_events(item: Document) -> dict[str, Document]:
    if kind(item) == "function_call":
        call = {"item_id": item["id"], "name": item["name"]}
        return {
            "output_item.added": {"item": item | {"status": "in_progress", "arguments": ""}},
            "function_call_arguments.delta": call | {"delta": item["arguments"]},
            "function_call_arguments.done": call | {"arguments": item["arguments"]},
            "output_item.done": {"item": item},
        }
    (part,) = item["content"]
    place = {"item_id": item["id"], "content_index": 0}
    return {
        "output_item.added": {"item": item | {"status": "in_progress", "content": []}},
        "content_part.added": place | {"part": part | {"text": ""}},
        "output_text.delta": place | {"delta": part["text"], "logprobs": []},
        "output_text.done": place | {"text": part["text"], "logprobs": []},
        "content_part.done": place | {"part": part},
        "output_item.done": {"item": item},
    }
