"""A run's images, kept in a temporary file so that memory does not grow with them."""

import hashlib
import os
import re
import tempfile
import threading
from collections.abc import Iterable, Iterator

from symrepl._base.errors import SymreplError

_KINDS = {"iVBORw0KGgo": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
_BASE64 = rf"(?:{'|'.join(_KINDS)})[A-Za-z0-9+/]{{32,}}+={{0,2}}"
_IN_JSON = re.compile(rf'([",])({_BASE64})(?=")'.encode())
_IN_URL = re.compile(rf"data:image/[\w.+-]+;base64,({_BASE64})")
_MARK = re.compile(r"\[image ([0-9a-f]{16})\]")


class Screenshots:
    """Each image gives way to a mark, `[image NAME]`, which is the same for the same image."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self._file.close()

    def sieve(self, frames: Iterable[bytes]) -> Iterator[bytes]:
        """Takes the images out of a bundle while it is read."""
        for frame in frames:
            yield _IN_JSON.sub(lambda found: found[1] + self._keep(found[2]).encode(), frame)

    def marked(self, text: str) -> str:
        """Takes them out of a text of another tool's trace."""
        return _IN_URL.sub(lambda found: self._keep(found[1].encode()), text)

    def named_in(self, text: str) -> list[str]:
        return [name for name in dict.fromkeys(_MARK.findall(text)) if name in self._places]

    def url(self, name: str) -> str:
        if name not in self._places:
            raise SymreplError(f"The viewer has no image called {name}.")
        with self._lock:
            start, size = self._places[name]
            self._file.seek(start)
            data = self._file.read(size).decode()
        kind = next(kind for opening, kind in _KINDS.items() if data.startswith(opening))
        return f"data:image/{kind};base64,{data}"

    def _keep(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()[:16]
        with self._lock:
            if name not in self._places:
                self._places[name] = self._file.seek(0, os.SEEK_END), len(data)
                self._file.write(data)
        return f"[image {name}]"
