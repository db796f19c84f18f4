"""The scripted server's side of Gemini, Bedrock's Converse and Ollama, with the rules that those servers enforce."""

import base64
import hashlib
import hmac
import itertools
import json
import re
import secrets
import struct
import zlib
from urllib.parse import quote

GEMINI, BEDROCK, OLLAMA = "gemini", "bedrock-converse", "ollama-chat"
AWS = {
    "AWS_ACCESS_KEY_ID": "ASIASCRIPTED00000001",
    "AWS_SECRET_ACCESS_KEY": "scripted/secret/0123456789abcdefghijklmn",
    "AWS_SESSION_TOKEN": "scripted-session-0123456789abcdefghijklmn",
}
GOOGLE_TOKEN = "scripted-google-0123456789abcdefghijklmn"


class Delta(dict):
    """An event that carries a piece of text, thinking or arguments."""


def split(text, pieces):
    cuts = [len(text) * n // pieces for n in range(pieces + 1)]
    return [text[start:end] for start, end in itertools.pairwise(cuts) if start < end]


def _digest(*values):
    return base64.b64encode(hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()[:30]).decode()


def _held(blocks, name):
    return [block[name] for block in blocks if name in block]


def signature_fault(request, raw):
    """SigV4, worked out here without botocore. A request to Vertex must have the one token."""
    given = request.headers.get("authorization", "")
    if "/projects/" in request.path and given != f"Bearer {GOOGLE_TOKEN}":
        return "Request had invalid authentication credentials."
    if "/model/" not in request.path:
        return None
    found = re.fullmatch(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)", given)
    if not found:
        return "Missing Authentication Token"
    key_id, scope, names, signature = found.groups()
    if (key_id, request.headers.get("x-amz-security-token")) != (AWS["AWS_ACCESS_KEY_ID"], AWS["AWS_SESSION_TOKEN"]):
        return "The security token included in the request is invalid."
    headers = "".join(f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", quote(request.path), "", headers, names, hashlib.sha256(raw).hexdigest()])
    text = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{AWS['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in (*scope.split("/"), "\n".join(text)):
        key = hmac.digest(key, part.encode(), "sha256")
    return None if key.hex() == signature else "The request signature we calculated does not match."


def _aws_frame(name, payload):
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(b"%c%s\7\0%c%s" % (len(k), k.encode(), len(v), v.encode()) for k, v in fields.items())
    data = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame += zlib.crc32(frame).to_bytes(4) + headers + data
    return frame + zlib.crc32(frame).to_bytes(4)


def framing(request):
    """The content type and the writer of a stream that these APIs' requests ask for, if any."""
    if request.path.endswith("/converse-stream"):
        return "application/vnd.amazon.eventstream", lambda event: _aws_frame(*next(iter(event.items())))
    if request.path.endswith("/invoke-with-response-stream"):
        return "application/vnd.amazon.eventstream", lambda event: _aws_frame(
            "chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode(), "p": "abcd"}
        )
    if ":streamGenerateContent" in request.path:
        return "text/event-stream", lambda event: f"data: {json.dumps(event)}\r\n\r\n".encode()
    if request.api == OLLAMA and request.body.get("stream", True):
        return "application/x-ndjson", lambda event: json.dumps(event).encode() + b"\n"
    return None


class _Gemini:
    endpoints = (":generateContent", ":streamGenerateContent")

    def messages(self, body):
        """In the form of OpenAI's, for scripts."""
        found = []
        for turn in [*filter(None, [body.get("systemInstruction")]), *body["contents"]]:
            results = _held(turn["parts"], "functionResponse")
            found += [{"role": "tool", "content": json.dumps(result["response"])} for result in results]
            found += [{"role": turn.get("role"), "content": text} for text in _held(turn["parts"], "text")]
        return found

    def tools(self, body):
        return [each["name"] for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [])]

    def error(self, message, status):
        return {"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}

    def faults(self, request):
        asked, turns = [], request.body["contents"]
        if turns[-1].get("role") == "model":
            yield "Please ensure that multiturn requests end with a user role or a function response."
        for turn in turns:
            if turn.get("role") == "model" and asked:  # A stream's chunks come back as turns of their own.
                continue
            if [result["name"] for result in _held(turn["parts"], "functionResponse")] != asked:
                yield "The number of function response parts must equal the number of function call parts."
            calls = [part for part in turn["parts"] if "functionCall" in part]
            asked = [part["functionCall"]["name"] for part in calls]
            valid = ("skip_thought_signature_validator", _digest(asked[:1]))
            given = calls[0].get("thoughtSignature", "").replace("-", "+").replace("_", "/") if calls else ""
            if calls and "gemini-3" in request.model and given not in (valid[0].replace("_", "/"), valid[1]):
                yield "Function call is missing a valid thought_signature."

    def whole(self, request, reply, read, written):
        parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        parts += [{"text": reply.text}] if reply.text else []
        calls = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]
        if calls and "gemini-3" in request.model:
            calls[0]["thoughtSignature"] = _digest([reply.calls[0].name])
        candidate = {"content": {"role": "model", "parts": parts + calls}, "finishReason": reply.stop_reason or "STOP"}
        usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": secrets.token_hex(8)}

    def events(self, document, pieces):
        (candidate,) = document["candidates"]
        parts = candidate["content"]["parts"]
        chunks = [[part | {"text": piece}] for part in parts for piece in split(part.get("text", ""), pieces)]
        calls = [part for part in parts if "text" not in part]
        *first, last = [*chunks, calls] if calls else chunks
        yield from (Delta(candidates=[{"content": {"role": "model", "parts": each}}]) for each in first)
        yield Delta(document, candidates=[candidate | {"content": {"role": "model", "parts": last}}])


class _Bedrock:
    endpoints = ("/converse", "/converse-stream")

    def messages(self, body):
        found = []
        for turn in body["messages"]:
            for result in _held(turn["content"], "toolResult"):
                texts = [block.get("text") or json.dumps(block.get("json")) for block in result["content"]]
                found.append({"role": "tool", "content": "\n".join(texts)})
            found += [{"role": turn["role"], "content": text} for text in _held(turn["content"], "text")]
        return found

    def tools(self, body):
        return [spec["name"] for spec in _held(body.get("toolConfig", {}).get("tools", []), "toolSpec")]

    def error(self, message, status):
        return {"message": message}

    def faults(self, request):
        asked, turns = [], request.body["messages"]
        for index, turn in enumerate(turns):
            if turn["role"] != ("user", "assistant")[index % 2]:
                yield "A conversation must start with a user message, and alternate between user and assistant."
            if [result["toolUseId"] for result in _held(turn["content"][: len(asked) or None], "toolResult")] != asked:
                yield f"Expected toolResult blocks at messages.{index}.content for the ids {asked}"
            asked = [use["toolUseId"] for use in _held(turn["content"], "toolUse")]
            for thought in _held(_held(turn["content"], "reasoningContent"), "reasoningText"):
                if thought.get("signature") != _digest(turns[:index], thought["text"]):
                    yield f"messages.{index}: invalid signature in thinking block"

    def whole(self, request, reply, read, written):
        thought = {"text": reply.thinking, "signature": _digest(request.body["messages"], reply.thinking)}
        blocks = [{"reasoningContent": {"reasoningText": thought}}] if reply.thinking else []
        blocks += [{"text": reply.text}] if reply.text else []
        for call in reply.calls:
            use = {"toolUseId": f"tooluse_{secrets.token_hex(8)}", "name": call.name, "input": call.arguments}
            blocks.append({"toolUse": use})
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": reply.stop_reason or ("tool_use" if reply.calls else "end_turn"),
            "usage": {"inputTokens": read, "outputTokens": written, "totalTokens": read + written},
            "metrics": {"latencyMs": 1},
        }

    def events(self, document, pieces):
        yield {"messageStart": {"role": "assistant"}}
        for index, block in enumerate(document["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
                yield {"contentBlockStart": place | {"start": start}}
                deltas = [{"toolUse": {"input": piece}} for piece in split(json.dumps(use["input"]), pieces)]
            elif "text" in block:
                deltas = [{"text": piece} for piece in split(block["text"], pieces)]
            else:
                deltas = [{"reasoningContent": {k: v}} for k, v in block["reasoningContent"]["reasoningText"].items()]
            yield from (Delta(contentBlockDelta=place | {"delta": delta}) for delta in deltas)
            yield {"contentBlockStop": place}
        yield {"messageStop": {"stopReason": document["stopReason"]}}
        yield {"metadata": {"usage": document["usage"], "metrics": document["metrics"]}}


class _Ollama:
    endpoints = ("/api/chat",)

    def messages(self, body):
        return body["messages"]

    def tools(self, body):
        return [tool["function"]["name"] for tool in body.get("tools") or []]

    def error(self, message, status):
        return {"error": message}

    def faults(self, request):
        if not all(isinstance(message.get("content", ""), str) for message in request.messages):
            yield "json: cannot unmarshal into Go struct field ChatRequest.messages.content of type string"

    def whole(self, request, reply, read, written):
        message = {"role": "assistant", "content": reply.text, "thinking": reply.thinking or ""}
        if reply.calls:
            message["tool_calls"] = [{"function": {"name": c.name, "arguments": c.arguments}} for c in reply.calls]
        counts = {"prompt_eval_count": read, "eval_count": written}
        return {"model": request.model, "message": message, "done": True, "done_reason": "stop", **counts}

    def events(self, document, pieces):
        message, blank = document["message"], {"role": "assistant", "content": ""}
        deltas = [{key: piece} for key in ("thinking", "content") for piece in split(message.get(key, ""), pieces)]
        deltas += [{"tool_calls": [call]} for call in message.get("tool_calls", [])]
        yield from (Delta(model=document["model"], message=blank | delta, done=False) for delta in deltas)
        yield document | {"message": blank}


APIS = {GEMINI: _Gemini(), BEDROCK: _Bedrock(), OLLAMA: _Ollama()}
