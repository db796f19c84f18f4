"""`Provider`: all that symrepl knows of one model API."""

import functools
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from symrepl._base.errors import SymreplError
from symrepl._base.http import Headers, HttpRequest
from symrepl._providers import bodies, content, event_stream
from symrepl._providers.bodies import Answer
from symrepl._providers.event_stream import INVOKE_STREAM
from symrepl._providers.loose import Document, kind, mapping, mappings, string
from symrepl._providers.servers import Server
from symrepl._trace import Json, Message, ToolCall, ToolSpec, Usage

Fault = Literal["outage", "refusal"]
"""Why a call failed. An outage (also a bad key, or no credit) would have met any request; a refusal is of this one."""

_OUTAGE_STATUSES = {401, 402, 403, 404, 408, 409, 429}
# Providers report these with status 400 and the code of any invalid request, so only their words tell.
_ACCOUNT_TROUBLE = re.compile(r"credit|billing|quota|usage limit|insufficient (balance|funds)|api[ _]key", re.I)
_OWN_PATH = re.compile(r"/(?:deployments|models?)/.*|/[^/]*$")
_VENDORS = {
    "azure.com": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "aiplatform.": "gcp.vertex_ai",
    "generativelanguage.": "gcp.gemini",
    "mistral.ai": "mistral_ai",
    "api.x.ai": "x_ai",
    **{name: name for name in ("anthropic", "cohere", "deepseek", "groq", "perplexity")},
}
_OF_THE_BODY = ("content-length", "x-amz-content-sha256")
_INSTRUCTING = ("system", "developer")


@functools.lru_cache(maxsize=128)
def _path_of(url: str) -> str:
    """Each provider in turn asks for it, on every request that is recorded."""
    return urlsplit(url).path.rstrip("/")


class ModelRequest(NamedTuple):
    """A model call's address and parsed body. Some APIs name the model, or ask for a stream, in the address."""

    url: str
    body: Document

    @property
    def path(self) -> str:
        return _path_of(self.url)

    @property
    def is_invoke(self) -> bool:
        """Whether it goes to Bedrock's InvokeModel, which takes each maker's own body."""
        return "/model/" in self.url and self.path.endswith(("/invoke", INVOKE_STREAM))

    @property
    def streams(self) -> bool:
        """For an API whose body asks for a stream, unless Bedrock serves it."""
        return bool(self.body.get("stream")) or self.path.endswith(INVOKE_STREAM)

    def answer_in(self, events: Iterable[Document], end: tuple[bytes, ...] = ()) -> Answer:
        """Server-sent events and then `end`, or from InvokeModel the same events in its own frames."""
        if self.path.endswith(INVOKE_STREAM):
            return event_stream.write_answer((event_stream.CHUNK, event) for event in events)
        return bodies.write_events(events, end=end)


class Question(NamedTuple):
    """A model call that symrepl makes itself. Only an API with a `prefix` is asked more than plain text."""

    model: str
    prompt: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    max_tokens: int | None = None


class Reply(NamedTuple):
    """What a response says."""

    message: Message | None
    usage: Usage | None = None
    stop_reason: str | None = None
    error: str | None = None
    """The provider's own words, from an error body or an error event in a stream."""
    signatures: frozenset[str] = frozenset()
    """Of the thinking blocks that the provider bound to the prompt."""
    pending: str | None = None
    """Where the answer is still to come: how the address ends from which the program fetches it."""


class Turn(NamedTuple):
    """A reply as a later request would hold it."""

    id: str = ""
    items: Sequence[Json] = ()


class UnsupportedError(SymreplError):
    """A provider was asked for something that symrepl cannot do in its API."""


class Provider:
    """One model API. To add one, put a subclass with a `name` into a module of `apis/`.

    Only `name` and `endpoint` are needed for its calls to be steps that replay and resample. Until a subclass overrides
    them, readers find nothing and writers raise `UnsupportedError`.

    Readers take whatever crossed the wire: they skip what they do not know, and never raise. Writers return a new
    value and leave theirs unchanged.
    """

    name: ClassVar[str] = "unknown"
    """Stored in bundles, so it never changes."""
    title: ClassVar[str] = ""
    """For people."""
    endpoint: ClassVar[str] = ""
    """What follows the base URL, such as `/chat/completions`."""
    paths: ClassVar[str] = ""
    """A pattern for what may follow the base URL in a request that leaves a sandbox with the user's key."""
    reply_cap: ClassVar[str | None] = None
    """The request's field for the most tokens of a reply, where it may be left out: `name`, or `group.name`."""
    conversation_key: ClassVar[str] = "messages"
    """The body's field that holds the conversation."""
    model_in_url: ClassVar[str] = ""
    """A pattern that matches the model's name, and no more, in an address that has it."""
    reading_endpoints: ClassVar[tuple[str, ...]] = ()
    """Where a POST is no model call and changes nothing, such as one that counts tokens."""
    tool_call_marks: ClassVar[tuple[bytes, ...]] = (b"",)
    """A response that holds none of these calls no tool, and recording need not parse it."""
    can_branch: ClassVar[bool] = True
    """Whether several requests may continue from one reply that the server has stored, also days later."""
    servers: ClassVar[tuple[Server, ...]] = ()
    """The first is the provider's own."""
    headers: ClassVar[Headers] = ()
    """What each request must carry, beside its key."""
    sdk_headers: ClassVar[tuple[str, ...]] = ()
    """How the names of the headers begin that may leave a sandbox."""
    prefix: ClassVar[str] = ""
    """What stands for this API in `--model PREFIX:NAME`."""
    sdk_modules: ClassVar[tuple[str, ...]] = ()
    """What its SDK imports at the first call, which a worker imports ahead."""

    @property
    def sdk(self) -> str:
        """The top-level package of its SDK."""
        return self.sdk_modules[0].partition(".")[0] if self.sdk_modules else ""

    # Reading a request

    def recognises(self, request: ModelRequest) -> bool:
        """Whether this POST asks for a model's answer. Recording asks it of each, so it must be quick."""
        return request.path.endswith(self.endpoint) and self.conversation_key in request.body

    def only_reads(self, path: str, body: Document) -> bool:
        """Whether this POST is no model call and changes nothing."""
        return "model" in body and path.endswith(self.reading_endpoints)

    def own_path(self, path: str) -> str:
        """The part that names the model or the job. The rest says where the API is served, which may change."""
        return "".join(_OWN_PATH.findall(path))

    def vendor_at(self, url: str) -> str:
        """As OpenTelemetry names it. Any other server goes by the API that it speaks, as in the SDKs' own spans."""
        host = url.partition("://")[2].partition("/")[0]
        return next((name for part, name in _VENDORS.items() if part in host), self.name.partition("-")[0])

    def model_of(self, request: ModelRequest) -> str:
        found = self.model_in_url and re.search(self.model_in_url, request.url)
        return string(request.body.get("model")) or (unquote(found[0]) if found else "")

    def read_system(self, body: Document) -> tuple[Message, ...]:
        """The instructions that stand outside the conversation field."""
        return ()

    def read_item(self, item: Json) -> tuple[Message, ...]:
        """One entry of the conversation field, or the whole field where it is a string."""
        return ()

    def read_tools(self, body: Document) -> tuple[ToolSpec, ...]:
        return tuple(content.tool_specs(body.get("tools")))

    def keeps_history(self, body: Document) -> bool:
        """Whether the earlier turns are on the provider's server, and not in this body."""
        return bool(self.continued_reply(body))

    def continued_reply(self, body: Document) -> str:
        """The id of the stored reply that this request goes on from, if any."""
        return ""

    def side_effects(self, body: Document) -> dict[str, str]:
        """What this call does beyond answering, under the name with which `--allow` lets it."""
        items = mappings(body.get(self.conversation_key))
        tools = [tool for holder in (body, *items) for tool in mappings(holder.get("tools"))]
        hosts_mcp = body.get("mcp_servers") or any(kind(tool) == "mcp" for tool in tools)
        effects = {
            "conversation": body.get("conversation") and "would add to a conversation that the provider stores",
            "hosted-mcp": hosts_mcp and "lets the provider call MCP tools, which symrepl cannot hold back",
        }
        return content.given(**effects)

    # Reading a response

    def read_reply(self, body: bytes | str) -> Reply:
        """A whole response body: a document, an error, or a stream that may break off anywhere."""
        document = self.unstreamed(body)
        return self.read_document(document)._replace(error=bodies.error_of(document))

    def unstreamed(self, body: bytes | str) -> Document:
        body = body.encode(errors="replace") if isinstance(body, str) else body
        events = self.read_events(body)
        return bodies.read_document(body) if events is None else self.assemble(events)

    def read_turn(self, document: Document) -> Turn:
        """Needed only with `continued_reply`."""
        return Turn()

    def read_events(self, body: bytes) -> Iterable[Document] | None:
        """The events of a stream, or None if the body is not one. An API with other framing overrides this."""
        return bodies.server_sent_events(body)

    def assemble(self, events: Iterable[Document]) -> Document:
        """The document that the call would have returned unstreamed, with any error event's words as `error`."""
        return {}

    def read_document(self, document: Document) -> Reply:
        return Reply(None)

    def tool_calls(self, body: bytes) -> tuple[ToolCall, ...]:
        """As in `read_reply`, but next to free where the model called no tool."""
        message = self.read_reply(body).message if any(mark in body for mark in self.tool_call_marks) else None
        return message.tool_calls if message else ()

    def fault(self, status: int, reply: Reply) -> Fault | None:
        """None where the model answered, if only to decline."""
        if status < 400:
            return "outage" if reply.error else None
        if status in _OUTAGE_STATUSES or status >= 500 or _ACCOUNT_TROUBLE.search(reply.error or ""):
            return "outage"
        return "refusal"

    # Changing a request

    def add_hint(self, body: Document, hint: str) -> Document:
        """Put the hint last in the conversation, in a form that the API accepts."""
        raise self.unsupported("add a hint to")

    def require_tool(self, body: Document, name: str) -> Document:
        """Make the model answer with a call of this tool, which the request offers."""
        raise self.unsupported("require a tool in")

    def set_model(self, request: ModelRequest, model: str) -> ModelRequest:
        url, found = request.url, 0
        if self.model_in_url:
            url, found = re.subn(self.model_in_url, quote(model, safe="@:"), url, count=1)
        if not found and not self.prefix and "model" not in request.body:
            raise self.unsupported("choose the model of")
        return ModelRequest(url, request.body | ({"model": model} if "model" in request.body or not found else {}))

    def set_history(self, body: Document, history: Sequence[Json]) -> Document:
        """The request keeps its own instructions, and all from the user's last message in `history` on.

        One that does not hold that message is about something else, and stays as it is.
        """
        items = body.get(self.conversation_key)
        said = max((at for at, item in enumerate(history) if mapping(item).get("role") == "user"), default=None)
        if said is None or not isinstance(items, list) or history[said] not in items:
            return body
        start = max(at for at, item in enumerate(items) if item == history[said])
        instructions = [item for item in items[:start] if mapping(item).get("role") in _INSTRUCTING]
        earlier = [item for item in history[:said] if mapping(item).get("role") not in _INSTRUCTING]
        return body | {self.conversation_key: [*instructions, *earlier, *items[start:]]}

    def with_earlier(self, body: Document, earlier: Document, turn: Turn) -> Document:
        """Hold the request `earlier` and its reply in this body, which until now only named that reply."""
        raise self.unsupported("restore the history of")

    def drop_thinking(self, body: Document, signatures: Collection[str]) -> Document:
        """Leave out the thinking blocks with these signatures, keeping the request valid."""
        return body

    def rewrite(self, original: HttpRequest, changed: ModelRequest) -> HttpRequest:
        """What to send in place of the program's own request."""
        headers = [each for each in original.headers if each[0].lower() not in _OF_THE_BODY]
        return HttpRequest(original.method, changed.url, headers, json.dumps(changed.body).encode())

    # Writing

    def write_answer(self, request: ModelRequest, reply: Message) -> Answer:
        """A response to this request with the reply's text and tool calls; a stream if the request asked for one."""
        raise self.unsupported("replace the answer of")

    def write_request(self, question: Question) -> Document:
        """The body of a call that no program made."""
        raise self.unsupported("write")

    def as_served(self, request: ModelRequest) -> ModelRequest:
        """A body of `write_request` and a recorded call's address, made to fit each other, and with no stream."""
        return request._replace(
            url=request.url.replace(INVOKE_STREAM, "/invoke").replace("/converse-stream", "/converse")
        )

    def servers_for(self, url: str) -> list[Server]:
        """Those that serve such a path, wherever the address leads."""
        clouds = [server for server in self.servers if server.paths and server.paths in url]
        return clouds or [server for server in self.servers if not server.paths]

    def server_of(self, url: str, environ: Mapping[str, str]) -> Server | None:
        """The server at this address, if the user's environment or this class names it. No other gets a key."""
        found = [server for server in self.servers_for(url) if server.is_at(url, environ)]
        return max(found, key=lambda server: server.key_variable in environ, default=None)

    def address(self, body: Document, environ: Mapping[str, str], url: str | None = None) -> HttpRequest:
        """A request of `write_request`, ready to send: to `url`, or to the provider's own server."""
        if not (url or self.servers):
            raise self.unsupported("find the server for")
        url, body = self.as_served(ModelRequest(url or self.servers[0].base_url(environ) + self.endpoint, body))
        request = HttpRequest(
            "POST", url, [("content-type", "application/json"), *self.headers], json.dumps(body).encode()
        )
        server = self.server_of(url, environ)
        return server.with_credentials(request, environ) if server else request

    def unsupported(self, action: str) -> UnsupportedError:
        form = "a format that it does not know" if self.name == Provider.name else f"the {self.name} format"
        return UnsupportedError(f"symrepl cannot {action} a model call in {form}.")
