"""Response bodies in any format: a document, a stream or an error."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping

from symrepl._providers import sse
from symrepl._providers.loose import count, kind, mapping, mappings, parsed, string
from symrepl._providers.protocol import Answer
from symrepl._trace import Json, Usage, as_text

Assembler = Callable[[Iterable[dict[str, Json]]], dict[str, Json]]
"""Makes of a stream's events the document that an unstreamed call would have returned."""

_ERROR_PAGE_LENGTH = 500


def read_document(text: str, assemble: Assembler) -> dict[str, Json]:
    text = text.removeprefix("\ufeff")
    if sse.is_stream(text):
        return assemble(sse.read_events(text))
    if text.lstrip().startswith(("{", "[")):
        # Google's endpoints wrap an error in a list.
        return next(iter(mappings(parsed(text))), {})
    # A proxy's error, in plain text or HTML.
    return {"error": text.strip()[:_ERROR_PAGE_LENGTH]}


def error_of(document: Mapping[str, Json]) -> str | None:
    """The words of an error body or event."""
    if error := document.get("error"):
        return string(mapping(error).get("message")) or as_text(error)
    if kind(document) in {"", "error"}:
        return string(document.get("message")) or as_text(document.get("detail")) or None
    return None


def openai_usage(usage: Json, read: str, written: str) -> Usage | None:
    """OpenAI's two APIs differ only in the names of the counts."""
    if not mapping(usage):
        return None
    cached = mapping(usage.get(f"{read}_details")).get("cached_tokens")
    return Usage(count(usage.get(read)), count(usage.get(written)), count(cached))


def write_document(document: Mapping[str, Json]) -> Answer:
    return Answer("application/json", (json.dumps(document).encode(),))


def answer_id(body: Mapping[str, Json], text: str) -> str:
    """The same for the same answer to the same request, so that trials are alike."""
    return "symrepl" + hashlib.sha256(json.dumps([dict(body), text]).encode()).hexdigest()[:24]
