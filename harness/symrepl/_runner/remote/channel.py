"""Messages between a container and its host, a line of JSON each, over the container's standard streams."""

import base64
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

Message = dict[str, Any]
MAX_MESSAGE_BYTES = 512 * 2**20


class Sender:
    """Safe for threads."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._lock = threading.Lock()

    def __call__(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, **fields}, default=_spelt).encode() + b"\n"
        with self._lock:
            self._write(line)


def messages(chunks: Iterable[bytes]) -> Iterator[Message]:
    """Raises `ValueError` for what is no message."""
    line = bytearray()
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield json.loads(line + end, object_hook=_unspelt)
            line.clear()
        line += rest
        if len(line) > MAX_MESSAGE_BYTES:
            raise ValueError("a message is too long")


def _spelt(content: bytes) -> dict[str, str]:
    return {"$bytes": base64.b64encode(content).decode()}


def _unspelt(fields: Mapping[str, Any]) -> Any:
    return base64.b64decode(fields["$bytes"]) if "$bytes" in fields else fields
