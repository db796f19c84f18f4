"""Whatever cost something, kept as it finishes. A loop that starts again finds its own steps here, and goes on."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from symrepl._base.errors import SymreplError
from symrepl._runner.jobs import load
from symrepl._store.reports import jsonable

VERSION = 1
T = TypeVar("T")


class Ledger:
    def __init__(self, file: Path) -> None:
        self.folder = file.parent
        self._file = file
        self._entries: dict[str, object] = {}
        for line in file.read_text().splitlines() if file.exists() else ():
            with contextlib.suppress(ValueError):  # The line that was being written when the process was killed.
                self._entries.update(json.loads(line))
        self.resumed = bool(self._entries)
        if self.once("version", int, lambda: VERSION) != VERSION:
            raise SymreplError(f"Another version of symrepl began this patch. Delete {file.parent} to start afresh.")

    def get(self, key: str, kind: type[T]) -> T | None:
        return load(kind, json.dumps(self._entries[key])) if key in self._entries else None

    def all(self, prefix: str, kind: type[T]) -> list[T]:
        return [load(kind, json.dumps(value)) for key, value in self._entries.items() if key.startswith(prefix)]

    def put(self, key: str, value: T) -> T:
        self._entries[key] = jsonable(value)
        self._file.touch(0o600)
        with self._file.open("a") as file:
            file.write("\n" + json.dumps({key: self._entries[key]}))
        return value

    def once(self, key: str, kind: type[T], make: Callable[[], T]) -> T:
        found = self.get(key, kind)
        return self.put(key, make()) if found is None else found
