"""Google's generateContent, on the Gemini Developer API and on Vertex."""

import itertools
import re
from collections.abc import Iterable

from symrepl._providers import bodies, content
from symrepl._providers.bodies import Answer
from symrepl._providers.loose import Document, count, mapping, mappings, parsed, sequence, string
from symrepl._providers.provider import ModelRequest, Provider, Question, Reply
from symrepl._providers.servers import Server, vertex
from symrepl._trace import Json, Message, ToolCall, ToolSpec, Usage, as_text

_STREAM = ":streamGenerateContent"
_UNSIGNED = "skip_thought_signature_validator"
"""What Google has a call carry that the model being asked did not make."""
_URL = "https://generativelanguage.googleapis.com"


class Gemini(Provider):
    """Gemini's generateContent. It takes each field's name in camel case or in snake case."""

    name = "gemini"
    reply_cap = "generationConfig.maxOutputTokens"
    title = "Gemini, also on Vertex"
    endpoint = ":generateContent"
    paths = r"/v1\w*/models/\w[\w.-]*:(generateContent|streamGenerateContent|countTokens|embedContent)"
    conversation_key = "contents"
    model_in_url = r"(?<=/models/)[^/:]+(?=:\w*[gG]enerateContent)"
    reading_endpoints = (":countTokens", ":computeTokens", ":embedContent", ":batchEmbedContents")
    tool_call_marks = (b'"functionCall"',)
    servers = (
        Server("GEMINI_API_KEY", _URL, "GOOGLE_GEMINI_BASE_URL", "x-goog-api-key", "", ("GOOGLE_API_KEY",)),
        Server("GOOGLE_API_KEY", _URL, "GOOGLE_GEMINI_BASE_URL", "x-goog-api-key", ""),
        vertex("GOOGLE_VERTEX_BASE_URL"),
    )
    sdk_modules = ("google.genai",)

    def recognises(self, request: ModelRequest) -> bool:
        return "contents" in request.body and request.path.endswith((self.endpoint, _STREAM))

    def only_reads(self, path: str, body: Document) -> bool:
        return path.endswith(self.reading_endpoints) or (path.endswith(":predict") and "embedding" in path)

    def read_system(self, body: Document) -> tuple[Message, ...]:
        return content.system_of(_message(mapping(_field(body, "systemInstruction"))).text)

    def read_item(self, item: Json) -> tuple[Message, ...]:
        if not isinstance(item, dict):
            return content.plain_turn(item)
        results = [mapping(_field(part, "functionResponse")) for part in mappings(item.get("parts"))]
        return content.with_results(_message(item), tuple(map(_result, filter(None, results))))

    def read_tools(self, body: Document) -> tuple[ToolSpec, ...]:
        specs: list[ToolSpec] = []
        for tool in mappings(body.get("tools")):
            functions = mappings(_field(tool, "functionDeclarations"))
            specs += map(_tool, functions) if functions else map(ToolSpec, tool)
        return tuple(specs)

    def read_events(self, body: bytes) -> Iterable[Document] | None:
        """Without `alt=sse`, a stream is one list."""
        is_list = body.lstrip().startswith(b"[")
        return mappings(parsed(body.decode(errors="replace"))) if is_list else super().read_events(body)

    def assemble(self, events: Iterable[Document]) -> Document:
        document: Document = {}
        parts, reason = [], None
        for event in events:
            document |= content.given(**event)
            parts += mappings(mapping(_candidate(event).get("content")).get("parts"))
            reason = _candidate(event).get("finishReason") or reason
        joined = []
        for (is_text, thought), run in itertools.groupby(parts, lambda part: ("text" in part, part.get("thought"))):
            alike = list(run)
            joined += [{"text": content.joined(alike, "text"), "thought": thought}] if is_text else alike
        return document | {"candidates": [{"content": content.given(parts=joined), "finishReason": reason}]}

    def read_document(self, document: Document) -> Reply:
        candidate, used = _candidate(document), mapping(document.get("usageMetadata"))
        said = mapping(candidate.get("content"))

        def tokens(*kinds: str) -> int:
            return sum(count(used.get(f"{kind}TokenCount")) for kind in kinds)

        usage = Usage(tokens("prompt", "toolUsePrompt"), tokens("candidates", "thoughts"), tokens("cachedContent"))
        blocked = mapping(document.get("promptFeedback")).get("blockReason")
        reason = "SAFETY" if blocked else string(candidate.get("finishReason"))
        return Reply(
            _message(said | {"role": "model"}) if said else None,
            usage if used else None,
            "refusal" if reason in ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST") else reason.lower() or None,
        )

    def add_hint(self, body: Document, hint: str) -> Document:
        turns = mappings(body.get("contents"))
        last = turns.pop() if turns and turns[-1].get("role") != "model" else {"role": "user"}
        return body | {"contents": [*turns, last | {"parts": [*mappings(last.get("parts")), {"text": hint}]}]}

    def set_model(self, request: ModelRequest, model: str) -> ModelRequest:
        """From Gemini 3 on, the first call of each turn must be signed."""
        request = super().set_model(request, model.removeprefix("models/"))
        if re.search(r"gemini-[12]\.", model):
            return request
        return request._replace(body=request.body | {"contents": [*map(_signed, mappings(request.body["contents"]))]})

    def require_tool(self, body: Document, name: str) -> Document:
        required = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}}
        return body | {"toolConfig": mapping(body.get("toolConfig")) | required}

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        said = _signed(_write_turn(reply))
        document: Document = {
            "candidates": [{"index": 0, "content": said, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
            "modelVersion": self.model_of(request),
            "responseId": bodies.answer_id(request.body, reply),
        }
        if not request.path.endswith(_STREAM):
            return bodies.write_document(document)
        return bodies.write_events([document]) if "alt=sse" in request.url else bodies.write_document([document])

    def write_request(self, question: Question) -> Document:
        system, turns = content.text_turns(question.prompt)
        contents = [{"role": "user" if role == "user" else "model", "parts": [{"text": text}]} for role, text in turns]
        return {"contents": contents} | content.given(
            systemInstruction=system and {"parts": [{"text": system}]},
            generationConfig=content.given(maxOutputTokens=question.max_tokens),
        )

    def as_served(self, request: ModelRequest) -> ModelRequest:
        return request._replace(url=request.url.partition("?")[0].replace(_STREAM, self.endpoint))


def _field(holder: Document, name: str) -> Json:
    return holder[name] if name in holder else holder.get(re.sub("([A-Z])", r"_\1", name).lower())


def _candidate(document: Document) -> Document:
    return next((each for each in mappings(document.get("candidates")) if not each.get("index")), {})


def _tool(function: Document) -> ToolSpec:
    parameters = _field(function, "parametersJsonSchema") or function.get("parameters")
    return ToolSpec(string(function.get("name")), string(function.get("description")), parameters)


def _message(turn: Document) -> Message:
    parts = mappings(turn.get("parts"))
    calls = filter(None, (mapping(_field(part, "functionCall")) for part in parts))
    return Message(
        content.role_of(turn.get("role")),
        content.lines(_text(part) for part in parts if not part.get("thought")),
        tool_calls=tuple(
            ToolCall(string(call.get("id")), string(call.get("name")), content.arguments_of(call.get("args")))
            for call in calls
        ),
        images=tuple(filter(None, map(_image, parts))),
        thinking=content.lines(string(part.get("text")) for part in parts if part.get("thought")),
    )


def _media(part: Document) -> tuple[str, Document]:
    media = mapping(_field(part, "inlineData") or _field(part, "fileData"))
    return string(_field(media, "mimeType")), media


def _text(part: Document) -> str:
    if "text" in part:
        return string(part["text"])
    if (form := _media(part)[0]) and not form.startswith("image/"):
        return f"[{form}]"
    code, ran = (mapping(_field(part, name)) for name in ("executableCode", "codeExecutionResult"))
    return string(code.get("code")) or string(ran.get("output"))


def _image(part: Document) -> str:
    form, media = _media(part)
    if not form.startswith("image/"):
        return ""
    # Google's SDK writes the URL-safe alphabet, which a `data:` URL does not take.
    data = string(media.get("data")).replace("-", "+").replace("_", "/")
    return f"data:{form};base64,{data}" if data else string(_field(media, "fileUri"))


def _result(result: Document) -> Message:
    """A response must be an object, so SDKs put any other value into one."""
    said = result.get("response")
    key = next((key for key in ("result", "output", "content", "error") if mapping(said).keys() == {key}), None)
    return Message(
        "tool",
        as_text(mapping(said)[key] if key else said),
        name=string(result.get("name")) or None,
        tool_call_id=string(result.get("id")) or None,
        is_error=key == "error",
        images=tuple(filter(None, map(_image, mappings(result.get("parts"))))),
    )


def _write_turn(reply: Message) -> Document:
    calls = [content.given(id=call.id) | {"name": call.name, "args": call.arguments} for call in reply.tool_calls]
    said = [{"text": reply.text}] if reply.text or not calls else []
    return {"role": "model", "parts": [*said, *({"functionCall": call} for call in calls)]}


def _signed(turn: Document) -> Document:
    parts = sequence(turn.get("parts"))
    first = next((at for at, part in enumerate(parts) if _field(mapping(part), "functionCall")), None)
    if first is None or _field(parts[first], "thoughtSignature"):
        return turn
    return turn | {"parts": [*parts[:first], parts[first] | {"thoughtSignature": _UNSIGNED}, *parts[first + 1 :]]}
