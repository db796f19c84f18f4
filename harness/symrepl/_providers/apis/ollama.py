"""Ollama's own chat API."""

from collections.abc import Iterable
from dataclasses import replace

from symrepl._providers import bodies, content
from symrepl._providers.apis.openai_chat import OpenAIChat
from symrepl._providers.bodies import Answer
from symrepl._providers.loose import Document, count, mapping, mappings, sequence, string
from symrepl._providers.provider import ModelRequest, Question, Reply
from symrepl._providers.servers import OLLAMA
from symrepl._trace import Json, Message, Usage

_IMAGE_STARTS = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}


class OllamaChat(OpenAIChat):
    """Ollama's `/api/chat`. Its messages are nearly OpenAI's, and it streams lines of JSON unless told not to."""

    name = "ollama-chat"
    reply_cap = "options.num_predict"
    title = "Ollama"
    endpoint = "/api/chat"
    paths = "/api/(chat|generate|embed|embeddings|show)"
    model_in_url = prefix = ""
    reading_endpoints = ("/api/embed", "/api/show")
    servers = OLLAMA
    sdk_modules = ("ollama",)

    def recognises(self, request: ModelRequest) -> bool:
        body = request.body
        return request.path.endswith(self.endpoint) and bool(string(body.get("model"))) and content.has_turns(body)

    def read_item(self, item: Json) -> tuple[Message, ...]:
        fields = mapping(item)
        images = filter(None, map(string, sequence(fields.get("images"))))
        urls = tuple(f"data:image/{_IMAGE_STARTS.get(data[:4], 'png')};base64,{data}" for data in images)
        name, thinking = string(fields.get("tool_name")) or None, string(fields.get("thinking"))
        return tuple(replace(each, name=name, images=urls, thinking=thinking) for each in super().read_item(item))

    def read_events(self, body: bytes) -> Iterable[Document] | None:
        return bodies.json_lines(body)

    def assemble(self, events: Iterable[Document]) -> Document:
        events = list(events)
        deltas = [mapping(event.get("message")) for event in events]
        texts = {key: content.joined(deltas, key) for key in ("content", "thinking")}
        calls = [call for delta in deltas for call in mappings(delta.get("tool_calls"))]
        return (events[-1] if events else {}) | {"message": texts | {"tool_calls": calls} if any(deltas) else None}

    def read_document(self, document: Document) -> Reply:
        said = mapping(document.get("message"))
        usage = Usage(count(document.get("prompt_eval_count")), count(document.get("eval_count")))
        return Reply(
            self.read_item(said | {"role": "assistant"})[0] if said else None,
            usage if usage.total else None,
            string(document.get("done_reason")) or None,
        )

    def require_tool(self, body: Document, name: str) -> Document:
        """The server would pass over `tool_choice` in silence."""
        raise self.unsupported("require a tool in")

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in reply.tool_calls]
        message = {"role": "assistant", "content": reply.text} | content.given(tool_calls=calls)
        said = {"model": self.model_of(request), "message": message}
        return bodies.write_lines(said, streams=request.body.get("stream") is not False)

    def write_request(self, question: Question) -> Document:
        body = super().write_request(question._replace(max_tokens=None)) | {"stream": False}
        return body | content.given(options=content.given(num_predict=question.max_tokens))
