"""Server-sent events that carry JSON."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from symrepl._providers.loose import parsed
from symrepl._providers.protocol import Answer
from symrepl._trace import Json

# Not str.splitlines, which also splits at U+2028 and others that may stand in a JSON string.
_LINE_END = re.compile(r"\r\n|\r|\n")
_FIELDS = ("data:", "event:", "id:", "retry:", ":")


def is_stream(text: str) -> bool:
    """Whether the text starts as a stream does, however early it breaks off."""
    start = text.lstrip()[:6]
    return any(start.startswith(field) or field.startswith(start) for field in _FIELDS)


def read_events(text: str) -> Iterator[dict[str, Json]]:
    """Yield each whole JSON object. One without a `type` takes its event's name."""
    name, data = "", []
    for line in [*_LINE_END.split(text), ""]:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value)
        elif field == "event":
            name = value.strip()
        elif not line:
            event = parsed("\n".join(data)) if data else None
            if isinstance(event, dict):
                yield {"type": name} | event if name else event
            name, data = "", []


def write_events(events: Iterable[Mapping[str, Json]], *, end: tuple[bytes, ...] = ()) -> Answer:
    """A stream with a chunk for each event, named for its `type` where it has one."""
    return Answer("text/event-stream", (*map(_frame, events), *end))


def _frame(event: Mapping[str, Json]) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
