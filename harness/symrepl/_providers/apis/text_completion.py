"""APIs that continue one text: OpenAI's Completions, Ollama's generate, and Bedrock's Llama, Mistral and Titan."""

import re
from collections.abc import Iterable

from symrepl._providers import bodies, content
from symrepl._providers.bodies import Answer
from symrepl._providers.loose import Document, count, mapping, mappings, string
from symrepl._providers.provider import ModelRequest, Provider, Question, Reply
from symrepl._providers.servers import BEDROCK, OLLAMA, Server
from symrepl._trace import Json, Message, Usage

_TEXTS = ("response", "generation", "outputText", "completion", "text")
_READ = ("prompt_tokens", "prompt_eval_count", "prompt_token_count", "inputTextTokenCount", "inputTokenCount")
_WRITTEN = ("completion_tokens", "eval_count", "generation_token_count", "tokenCount", "outputTokenCount")
_REASONS = ("finish_reason", "done_reason", "stop_reason", "completionReason")
_END_OF_TURN = re.compile(r"<\|(?:eot_id|eot|im_end)\|>|\[/INST\]|\n\nAssistant:|\nBot:|\Z")


class TextCompletion(Provider):
    """A prompt that is one text. The APIs differ in little but the names of their fields."""

    name = "text-completion"
    title = "text completions (OpenAI, Ollama, Bedrock)"
    endpoint = "/completions"
    conversation_key = "prompt"
    model_in_url = r"(?<=/deployments/)[^/]+|(?<=/model/).+(?=/invoke)"
    tool_call_marks = ()
    servers = (Server("OPENAI_API_KEY", "https://api.openai.com/v1", "OPENAI_BASE_URL"), *OLLAMA, *BEDROCK)

    def recognises(self, request: ModelRequest) -> bool:
        body = request.body
        if not string(body.get("prompt") or body.get("inputText")):
            return False
        if request.is_invoke:
            return not re.search("embed|rerank|stability|image", request.path)
        return request.path.endswith((self.endpoint, "/api/generate")) and bool(string(body.get("model")))

    def read_system(self, body: Document) -> tuple[Message, ...]:
        return (*content.system_of(body.get("system")), *content.plain_turn(body.get("inputText")))

    def read_item(self, item: Json) -> tuple[Message, ...]:
        return content.plain_turn(item)

    def read_events(self, body: bytes) -> Iterable[Document] | None:
        return bodies.json_lines(body) if body.startswith(b"{") else super().read_events(body)

    def assemble(self, events: Iterable[Document]) -> Document:
        pieces, document = [_flat(event) for event in events], Document()
        for piece in pieces:
            document |= content.given(**piece)
        said = [text for piece in pieces if (text := _first(piece, _TEXTS)) is not None]
        return document | {_TEXTS[0]: "".join(map(string, said)) if said else None}

    def read_document(self, document: Document) -> Reply:
        fields = _flat(document)
        text, usage = _first(fields, _TEXTS), Usage(count(_first(fields, _READ)), count(_first(fields, _WRITTEN)))
        message = None if text is None else Message("assistant", string(text))
        return Reply(message, usage if usage.total else None, string(_first(fields, _REASONS)).lower() or None)

    def add_hint(self, body: Document, hint: str) -> Document:
        """Where the program has applied a chat template, the hint ends the last turn before the model's."""
        key = "inputText" if "inputText" in body else "prompt"
        prompt = string(body.get(key))
        at = [found.start() for found in _END_OF_TURN.finditer(prompt)][-2:][0]
        return body | {key: f"{prompt[:at]}\n\n{hint}{prompt[at:]}"}

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        body, model, text = request.body, self.model_of(request), reply.text
        if request.path.endswith("/api/generate"):
            return bodies.write_lines({"model": model, "response": text}, streams=body.get("stream") is not False)
        choice = {"index": 0, "text": text, "finish_reason": "stop", "stop_reason": "stop", "logprobs": None}
        head = {"id": f"cmpl-{bodies.answer_id(body, reply)}", "object": "text_completion", "model": model}
        document: Document = head | {"created": 0, "choices": [choice], "usage": {_READ[0]: 0, _WRITTEN[0]: 0}}
        if request.is_invoke:  # An ARN does not say whose model it is, so the answer has each maker's fields.
            titan = {"outputText": text, "tokenCount": 0, "completionReason": "FINISH"}
            llama = {"generation": text, "prompt_token_count": 0, "generation_token_count": 0, "stop_reason": "stop"}
            document |= titan | llama | {"results": [titan], "inputTextTokenCount": 0, "outputs": [choice]}
            document |= {"completion": text, "generations": [choice]}
        return request.answer_in([document], bodies.DONE) if request.streams else bodies.write_document(document)

    def write_request(self, question: Question) -> Document:
        body = {"model": question.model, "prompt": "\n\n".join(map(str, question.prompt)), "stream": False}
        return body | content.given(max_tokens=question.max_tokens)

    def as_served(self, request: ModelRequest) -> ModelRequest:
        """Converse takes each of Bedrock's models in one form."""
        if not request.is_invoke:
            return request
        turn = {"role": "user", "content": [{"text": request.body["prompt"]}]}
        return ModelRequest(request.url.rpartition("/invoke")[0] + "/converse", {"messages": [turn]})


def _flat(document: Document) -> Document:
    """With the fields of its first choice, and of its counts."""
    choices = mappings(_first(document, ("choices", "outputs", "results", "generations")))
    counts = mapping(_first(document, ("usage", "amazon-bedrock-invocationMetrics")))
    return (choices[0] if choices else {}) | counts | document


def _first(fields: Document, names: Iterable[str]) -> Json:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
