"""AWS's binary event stream. A bundle holds it as server-sent events, in which secrets can be found and hidden.

A frame has a length and checksums, which a placeholder would break, so a replay makes the frames anew.
"""

import base64
import json
import struct
import zlib
from collections.abc import Iterable, Iterator

from symrepl._providers.bodies import Answer
from symrepl._providers.loose import Document, mapping, parsed, string

CONTENT_TYPE = "application/vnd.amazon.eventstream"
INVOKE_STREAM = "/invoke-with-response-stream"
CHUNK = "chunk"
"""InvokeModel's one event, which holds the model's own in base64."""
_PRELUDE = struct.Struct(">III")
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""Of a header's value, by its type. The others begin with their size."""


def write_answer(events: Iterable[tuple[str, Document]]) -> Answer:
    return Answer(CONTENT_TYPE, tuple(_event(name, json.dumps(event).encode()) for name, event in events))


def as_events(frames: bytes) -> Iterator[bytes]:
    """Each whole frame, up to the first that is damaged."""
    start = 0
    while start + _PRELUDE.size <= len(frames):
        size, headers_size, _ = _PRELUDE.unpack_from(frames, start)
        frame = frames[start : start + size]
        if size < _PRELUDE.size or _sealed(frame[:-4]) != frame:
            return
        start += size
        headers, payload = (
            dict(_headers(frame[_PRELUDE.size :][:headers_size])),
            frame[_PRELUDE.size + headers_size : -4],
        )
        name = headers.get(":event-type", "")
        if headers.get(":message-type") != "event":
            said = payload or json.dumps({"message": headers.get(":error-message")}).encode()
            yield _event(f"error\nid: {headers.get(':exception-type') or headers.get(':error-code')}", said)
        elif name == CHUNK:
            yield _event(name, base64.b64decode(string(mapping(parsed(payload.decode(errors="replace"))).get("bytes"))))
        else:
            yield _event(name, payload)


def as_frames(events: bytes) -> Iterator[bytes]:
    for event in filter(None, events.split(b"\n\n")):
        head, _, data = event.partition(b"\ndata: ")
        name, _, exception = head.removeprefix(b"event: ").decode(errors="replace").partition("\nid: ")
        payload = data.replace(b"\ndata: ", b"\n")
        if name == CHUNK:
            payload = b'{"bytes":"%s"}' % base64.b64encode(payload)
        kind = "exception" if exception else "event"
        fields = {f":{kind}-type": exception or name, ":content-type": "application/json", ":message-type": kind}
        headers = b"".join(_header(key.encode(), value.encode()) for key, value in fields.items())
        prelude = _sealed(struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + 4, len(headers)))
        yield _sealed(prelude + headers + payload)


def _event(name: str, payload: bytes) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), payload.replace(b"\n", b"\ndata: "))


def _sealed(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(4)


def _header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value


def _headers(raw: bytes) -> Iterator[tuple[str, str]]:
    while len(raw) > 1 + (raw[0] if raw else 0):
        name, kind, raw = raw[1 : 1 + raw[0]], raw[1 + raw[0]], raw[2 + raw[0] :]
        size = _FIXED_SIZES.get(kind, 2 + int.from_bytes(raw[:2]))
        if kind == _STRING:
            yield name.decode(errors="replace"), raw[2:size].decode(errors="replace")
        raw = raw[size:]
