"""A scripted model server that speaks OpenAI chat, OpenAI Responses, Anthropic Messages and the APIs of `cloud_apis`.

    with ModelServer(lambda request: "21 C" if request.tool_results else Call("weather", city="Oslo")) as s:
        openai.OpenAI(base_url=s.env["OPENAI_BASE_URL"], api_key="k").chat.completions.create(...)

It shares no code with `symrepl._providers`, so that each is a check on the other.
"""

import contextlib
import hashlib
import json
import re
import secrets
import socket
import socketserver
import threading
import time
import traceback
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from itertools import groupby, takewhile
from urllib.parse import unquote

from support import cloud_apis

CHAT, RESPONSES, ANTHROPIC = "openai-chat", "openai-responses", "anthropic-messages"


@dataclass(frozen=True, init=False)
class Call:
    name: str
    arguments: dict

    def __init__(self, name, /, **arguments):
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "arguments", arguments)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    """With a status of 400 or more, the error's message."""
    calls: tuple = ()
    thinking: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    encoding: str | None = None
    """Either "gzip" or "br"."""
    delay: float = 0
    """Seconds before the headers."""
    chunk_delay: float = 0
    """Seconds between one delta of a stream and the next."""
    before_delta: Callable[[int], object] = lambda sent: None
    """Called before each delta of a stream, with the number of those that were sent."""
    pieces: int = 3
    drop: str | None = None
    """Close the connection "before" the headers or "midway" through the body."""
    stop_reason: str | None = None
    """In the API's own words: "length", "max_output_tokens", "max_tokens"."""


@dataclass(frozen=True)
class Request:
    api: str
    body: dict
    headers: dict
    """With names in lower case."""
    path: str = ""

    @property
    def model(self):
        in_path = re.search(r"/(?:models|deployments)/([^/:]+)|/model/([^/]+)", self.path)
        return unquote(in_path[in_path.lastindex]) if in_path else self.body["model"]

    @property
    def messages(self):
        if self.api in cloud_apis.APIS:
            return cloud_apis.APIS[self.api].messages(self.body)
        given = self.body.get("input" if self.api == RESPONSES else "messages") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def text(self):
        """Of the system prompt, the messages and the tool results; not of tool calls or thinking."""
        return _words([self.body.get("system"), self.body.get("instructions"), self.messages])

    @property
    def last(self):
        return _words(self.messages[-1:])

    @property
    def tools(self):
        if self.api in cloud_apis.APIS:
            return cloud_apis.APIS[self.api].tools(self.body)
        offered = self.body.get("tools") or self.body.get("functions") or []
        return [tool.get("function", tool).get("name") or tool["type"] for tool in offered]

    @property
    def tool_results(self):
        parts = [part for message in self.messages for part in [message, *_blocks(message.get("content"))]]
        kinds = {"tool", "function", "tool_result", "function_call_output", "custom_tool_call_output"}
        return [_words(part) for part in parts if (part.get("role") or part.get("type")) in kinds]


def echo(request):
    return f"You said: {request.last}"


def _default_site(method, path, body, headers):
    return {"ok": True}


class ModelServer:
    """`script(request)` answers model calls with a str, a `Call` or a `Reply`.

    `site(method, path, body, headers)` answers all else, with JSON data, a str (HTML), bytes, or
    `(status, headers, one of these)`. Its `body`, like those in `other`, is bytes.
    """

    def __init__(self, script=echo):
        self.script = script
        self.site = _default_site
        self.requests = []
        self.other = []
        self.rejected = []
        """Why each request that broke its API's rules got a 400."""
        self._stopped = threading.Event()
        self._connections = set()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "sk-scripted-0123456789abcdefghijklmnop",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "sk-ant-scripted-0123456789abcdefghijklmnop",
        }
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        """Refuse new connections and cut the open ones."""
        if self._stopped.is_set():
            return
        self._stopped.set()
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _reply_to(self, request, raw):
        self.requests.append(request)
        if fault := cloud_apis.signature_fault(request, raw):
            self.rejected.append(fault)
            return Reply(fault, status=403)
        if fault := next(_RULES[request.api](request), None):
            self.rejected.append(fault)
            return Reply(fault, status=400)
        try:
            reply = self.script(request)
        except Exception as error:
            traceback.print_exc()
            return Reply(f"The script raised {error!r}", status=500, headers={"x-should-retry": "false"})
        if isinstance(reply, Call):
            return Reply(calls=(reply,))
        return Reply(reply) if isinstance(reply, str) else reply


# HTTP


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        self.owner = self.server.owner
        self.owner._connections.add(self.connection)
        with contextlib.suppress(OSError):
            if not self.owner._stopped.is_set():
                super().handle()
        self.owner._connections.discard(self.connection)

    def finish(self):
        with contextlib.suppress(OSError):
            super().finish()

    def log_message(self, *arguments):
        pass

    def answer(self):
        raw, path = self.read_body(), self.path.partition("?")[0]
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = None
        with contextlib.suppress(ValueError):
            body = json.loads(raw)
        names_model = self.command == "POST" and isinstance(body, dict) and "model" in body
        api = next((api for end, api in _ENDPOINTS.items() if path.endswith(end)), None)
        if api and (names_model or (isinstance(body, dict) and re.search("/models?/", path))):
            return self.answer_model(Request(api, body, headers, self.path), raw)
        self.owner.other.append((self.command, self.path, raw))
        if names_model and path.endswith("/messages/count_tokens"):
            return self.answer_site({"input_tokens": _tokens(raw)})
        return self.answer_site(self.owner.site(self.command, self.path, raw, headers))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer  # noqa: N815

    def read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer_site(self, page):
        status, headers, page = page if isinstance(page, tuple) else (200, {}, page)
        if isinstance(page, str):
            kind, page = "text/html; charset=utf-8", page.encode()
        elif isinstance(page, bytes):
            kind = "application/octet-stream"
        else:
            kind, page = "application/json", json.dumps(page).encode()
        self.begin(status, {"content-type": kind, "content-length": len(page)}, headers)
        self.wfile.write(b"" if self.command == "HEAD" else page)

    def answer_model(self, request, raw):
        reply = self.owner._reply_to(request, raw)
        if self.pause(reply.delay) or reply.drop == "before":
            self.close_connection = True
            return
        headers = {"request-id" if request.api == ANTHROPIC else "x-request-id": _fresh("req_")}
        if reply.encoding:
            headers["content-encoding"] = reply.encoding
        if reply.status >= 400:
            self.send_whole(_error(request, reply), reply, headers)
        else:
            whole, events = _WRITERS[request.api]
            written = _tokens(reply.text) + 10 * len(reply.calls)
            document = whole(request, reply, _tokens(raw), written)
            if cloud_apis.framing(request) or request.body.get("stream"):
                self.send_stream(list(events(document, reply.pieces)), reply, headers, cloud_apis.framing(request))
            else:
                self.send_whole(document, reply, headers)
        self.close_connection |= reply.drop == "midway"

    def send_whole(self, document, reply, headers):
        data = b"".join(_encoded([json.dumps(document).encode()], reply.encoding))
        headers |= {"content-type": "application/json", "content-length": len(data)}
        self.begin(reply.status, headers, reply.headers)
        self.wfile.write(data[: len(data) // 2] if reply.drop else data)

    def send_stream(self, events, reply, headers, framing):
        content_type, frame = framing or ("text/event-stream; charset=utf-8", _frame)
        headers |= {"content-type": content_type, "transfer-encoding": "chunked"}
        self.begin(reply.status, headers, reply.headers)
        deltas = [index for index, event in enumerate(events) if isinstance(event, _Delta)]
        cut = deltas[(len(deltas) + 1) // 2 - 1] if deltas else 0
        for index, data in enumerate(_encoded(map(frame, events), reply.encoding)):
            if (reply.drop and index > cut) or (index in deltas[1:] and self.pause(reply.chunk_delay)):
                self.close_connection = True
                return
            if index in deltas:
                reply.before_delta(deltas.index(index))
            if data:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
                self.wfile.flush()
        self.wfile.write(b"0\r\n\r\n")

    def begin(self, status, headers, overrides):
        self.send_response(status)
        for name, value in (headers | {name.lower(): value for name, value in overrides.items()}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def pause(self, seconds):
        """Wait, and say whether the server was stopped meanwhile."""
        return bool(seconds) and self.owner._stopped.wait(seconds)


_Delta, _split = cloud_apis.Delta, cloud_apis.split


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _encoded(chunks, encoding):
    """Each chunk is flushed, so that a reader can decode it on arrival."""
    if encoding == "gzip":
        packer = zlib.compressobj(wbits=31)
        yield from (packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks)
        yield packer.flush()
    elif encoding == "br":
        import brotli

        packer = brotli.Compressor(quality=4)
        yield from (packer.process(chunk) + packer.flush() for chunk in chunks)
        yield packer.finish()
    else:
        yield from chunks


# What the three APIs share


def _words(value):
    if isinstance(value, list):
        return "\n".join(filter(None, map(_words, value)))
    if isinstance(value, dict):
        return _words(value.get("text") or value.get("content") or value.get("output"))
    return value if isinstance(value, str) else ""


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _tokens(text):
    return len(text) // 4 + 1


def _fresh(prefix):
    return prefix + secrets.token_hex(12)


def _error(request, reply):
    kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
    error = {"type": kinds.get(reply.status, "api_error"), "message": reply.text or f"Error {reply.status}"}
    if request.api == ANTHROPIC:
        return {"type": "error", "error": error}
    if request.api in cloud_apis.APIS:
        return cloud_apis.APIS[request.api].error(error["message"], reply.status)
    return {"error": error | {"param": None, "code": None}}


# OpenAI chat


def _chat_faults(request):
    waiting = []
    for index, message in enumerate([*request.messages, {}]):
        if message.get("role") != "tool":
            if waiting:
                yield f"messages.{index}: tool messages must directly follow the calls {waiting}"
            waiting = [call["id"] for call in message.get("tool_calls") or []]
        elif message.get("tool_call_id") in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield f"messages.{index}: a tool message must answer a call of the assistant message before it"


def _chat_whole(request, reply, read, written):
    message = {"role": "assistant", "content": reply.text or (None if reply.calls else ""), "refusal": None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    for call in reply.calls:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        entry = {"id": _fresh("call_"), "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    reason = reply.stop_reason or ("tool_calls" if reply.calls else "stop")
    return {
        "id": _fresh("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason, "logprobs": None}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def _chat_events(document, pieces):
    (choice,) = document["choices"]
    head = document | {"object": "chat.completion.chunk", "usage": None}

    def chunk(finish_reason=None, **delta):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant", content=choice["message"]["content"] and "")
    for key in ("reasoning_content", "content"):
        for piece in _split(choice["message"].get(key) or "", pieces):
            yield _Delta(chunk(**{key: piece}))
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}])
        for piece in _split(call["function"]["arguments"], pieces):
            yield _Delta(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    # Usage rides on the last choice: a chunk with no choices breaks readers that did not ask for one.
    yield chunk(choice["finish_reason"]) | {"usage": document["usage"]}
    yield "[DONE]"


# OpenAI Responses


def _responses_faults(request):
    kinds = ("function_call", "function_call_output")
    calls, outputs = ({m["call_id"] for m in request.messages if m.get("type") == kind} for kind in kinds)
    if calls - outputs:
        yield f"input: no output for the function calls {sorted(calls - outputs)}"
    if outputs - calls and not request.body.keys() & {"previous_response_id", "conversation"}:
        yield f"input: no function call for the outputs {sorted(outputs - calls)}"


def _responses_whole(request, reply, read, written):
    output = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.append({"type": "reasoning", "id": _fresh("rs_"), "summary": summary})
    if reply.text or not reply.calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": _fresh("msg_"), "role": "assistant", "content": content})
    for call in reply.calls:
        ids = {"id": _fresh("fc_"), "call_id": _fresh("call_")}
        output.append(ids | {"type": "function_call", "name": call.name, "arguments": json.dumps(call.arguments)})
    return {
        "id": _fresh("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.body["model"],
        "status": "incomplete" if reply.stop_reason else "completed",
        "incomplete_details": reply.stop_reason and {"reason": reply.stop_reason},
        "error": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": request.body.get("tools") or [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        },
    }


def _responses_events(document, pieces):
    begun = document | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(document["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        events += [(name, place | fields) for name, fields in _item_events(item, pieces)]
    events.append((document["status"], {"response": document}))
    for number, (name, fields) in enumerate(events):
        form = _Delta if name.endswith(".delta") else dict
        yield form(fields, type=f"response.{name}", sequence_number=number)


def _item_events(item, pieces):
    empty = {key: type(item[key])() for key in ("content", "summary", "arguments") if key in item}
    yield "output_item.added", {"item": item | empty | {"status": "in_progress"}}
    if item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {"delta": p}) for p in _split(item["arguments"], pieces))
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    else:
        key, part_name, text_name = {
            "message": ("content", "content_part", "output_text"),
            "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
        }[item["type"]]
        (part,), place = item[key], {f"{key}_index": 0, "logprobs": []}
        yield f"{part_name}.added", place | {"part": part | {"text": ""}}
        yield from ((f"{text_name}.delta", place | {"delta": p}) for p in _split(part["text"], pieces))
        yield f"{text_name}.done", place | {"text": part["text"]}
        yield f"{part_name}.done", place | {"part": part}
    yield "output_item.done", {"item": item}


# Anthropic Messages


def _turns(request):
    """(role, blocks), with neighbours of one role joined as the API joins them."""
    runs = groupby(request.messages, key=lambda message: message["role"])
    return [(role, [block for m in run for block in _blocks(m["content"])]) for role, run in runs]


def _signature(request, turns, thinking):
    """A function of the prompt alone, so that it holds on a later server too."""

    def meaning(block):
        kept = [block.get(key) for key in ("type", "id", "name", "input", "tool_use_id", "source", "thinking")]
        return [*kept, _words(block)]

    prompt = [_words(request.body.get("system")), [(role, [*map(meaning, said)]) for role, said in turns]]
    return hashlib.sha256(json.dumps([prompt, thinking], sort_keys=True).encode()).hexdigest()


def _anthropic_faults(request):
    if not request.messages:
        yield "messages: at least one message is required"
    for index, message in enumerate(request.messages):
        blocks = _blocks(message.get("content"))
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield f"messages.{index}: content must not be empty"
    if request.body.get("thread", {}).get("type") == "continue":
        return  # The turns before these are not kept here.
    turns, asked = _turns(request), []
    for index, (role, blocks) in enumerate([*turns, ("user", [])]):
        leading = list(takewhile(lambda block: block["type"] == "tool_result", blocks))
        if sorted(b["tool_use_id"] for b in leading if role == "user") != sorted(asked):
            yield f"messages.{index}: must start with a tool_result for each tool_use before it: {asked}"
        if any(block["type"] == "tool_result" for block in blocks[len(leading) :]):
            yield f"messages.{index}: tool_result blocks must come first"
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in (block for block in blocks if block["type"] == "thinking"):
            if block.get("signature") != _signature(request, turns[:index], block["thinking"]):
                yield f"messages.{index}: invalid signature in thinking block"


def _anthropic_whole(request, reply, read, written):
    content = []
    if reply.thinking is not None:
        turns = _turns(request)
        before = turns[:-1] if turns[-1][0] == "assistant" else turns
        signature = _signature(request, before, reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        content.append({"type": "tool_use", "id": _fresh("toolu_"), "name": call.name, "input": call.arguments})
    return {
        "id": _fresh("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": reply.stop_reason or ("tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _anthropic_events(document, pieces):
    begun = {"content": [], "stop_reason": None, "usage": document["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": document | begun}
    yield {"type": "ping"}
    for index, block in enumerate(document["content"]):
        empty = {key: type(block[key])() for key in ("text", "thinking", "signature", "input") if key in block}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        if block["type"] == "tool_use":
            kind, key, text = "input_json_delta", "partial_json", json.dumps(block["input"])
        else:
            kind, key, text = f"{block['type']}_delta", block["type"], block[block["type"]]
        for piece in _split(text, pieces):
            yield _Delta(type="content_block_delta", index=index, delta={"type": kind, key: piece})
        if "signature" in block:
            delta = {"type": "signature_delta", "signature": block["signature"]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": document["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": document["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


_ENDPOINTS = {"/chat/completions": CHAT, "/responses": RESPONSES, "/messages": ANTHROPIC}
_RULES = {CHAT: _chat_faults, RESPONSES: _responses_faults, ANTHROPIC: _anthropic_faults}
_WRITERS = {
    CHAT: (_chat_whole, _chat_events),
    RESPONSES: (_responses_whole, _responses_events),
    ANTHROPIC: (_anthropic_whole, _anthropic_events),
}
_ENDPOINTS |= dict.fromkeys((":rawPredict", ":streamRawPredict", "/invoke", "/invoke-with-response-stream"), ANTHROPIC)
for _name, _api in cloud_apis.APIS.items():
    _ENDPOINTS |= dict.fromkeys(_api.endpoints, _name)
    _RULES[_name], _WRITERS[_name] = _api.faults, (_api.whole, _api.events)
