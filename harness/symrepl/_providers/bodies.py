"""Response bodies: a JSON document, an error, or server-sent events that carry JSON."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from symrepl._providers.loose import Document, kind, mapping, mappings, parsed, string
from symrepl._trace import Message, as_text

_EVENT_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BOM = "\ufeff".encode()
_ERROR_PAGE_LENGTH = 500
DONE = (b"data: [DONE]\n\n",)
"""How OpenAI's completions end a stream."""
MADE_UP = "symrepl"
"""Part of the id of each answer that symrepl wrote."""


class Answer(NamedTuple):
    """A response that symrepl wrote."""

    content_type: str
    chunks: tuple[bytes, ...]


def read_document(body: bytes) -> Document:
    text = body.decode("utf-8-sig", "replace").strip()
    if text.startswith(("{", "[")):
        # Google's endpoints wrap an error in a list.
        return next(iter(mappings(parsed(text))), {})
    # A proxy's error, in plain text or HTML.
    return {"error": text[:_ERROR_PAGE_LENGTH]}


def server_sent_events(body: bytes) -> Iterator[Document] | None:
    """None unless the body starts as a stream does, however early it breaks off."""
    body = body.removeprefix(_BOM).lstrip()
    is_stream = any(body.startswith(field) or field.startswith(body[:6]) for field in _EVENT_FIELDS)
    return _events(body) if is_stream else None


def _events(body: bytes) -> Iterator[Document]:
    """Each whole JSON object. One without a `type` takes its event's name."""
    name, data = "", []
    for line in [*body.splitlines(), b""]:
        field, _, value = line.decode(errors="replace").partition(":")
        if field == "data":
            data.append(value)
        elif field == "event":
            name = value.strip()
        elif not line:
            if data and isinstance(event := parsed("\n".join(data)), dict):
                yield {"type": name} | event if name else event
            name, data = "", []


def json_lines(body: bytes) -> list[Document] | None:
    """None unless the body's first line is a whole object."""
    lines = [parsed(line.decode(errors="replace")) for line in body.splitlines()]
    return mappings(lines) if lines and isinstance(lines[0], dict) else None


def error_of(document: Document) -> str | None:
    """The words of an error body or event."""
    if error := document.get("error"):
        return string(mapping(error).get("message")) or as_text(error)
    if kind(document) in {"", "error"}:
        return string(document.get("message") or document.get("Message")) or as_text(document.get("detail")) or None
    return None


def write_document(document: Document | list[Document]) -> Answer:
    return Answer("application/json", (json.dumps(document).encode(),))


def write_lines(said: Document, streams: bool) -> Answer:
    """As Ollama answers. Its last line has no words, so programs stop at it."""
    start = said | {"created_at": "1970-01-01T00:00:00Z", "done": False}
    end = start | {"done": True, "done_reason": "stop", "prompt_eval_count": 0, "eval_count": 0}
    if not streams:
        return write_document(end)
    end |= {"message": {"role": "assistant", "content": ""}} if "message" in said else {"response": ""}
    return Answer("application/x-ndjson", tuple(json.dumps(line).encode() + b"\n" for line in (start, end)))


def write_events(events: Iterable[Document], *, end: tuple[bytes, ...] = ()) -> Answer:
    """A stream with a chunk for each event, named for its `type` where it has one."""
    return Answer("text/event-stream", (*map(_frame, events), *end))


def _frame(event: Document) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def answer_id(body: Document, reply: Message) -> str:
    """The same for the same answer to the same request, so that trials are alike."""
    return MADE_UP + hashlib.sha256(json.dumps([body, str(reply)]).encode()).hexdigest()[:24]
