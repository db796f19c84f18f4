"""The runs that a command was given."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from symrepl._bundle.frames import SUFFIX
from symrepl._cli.output import complain
from symrepl._errors import SymreplError
from symrepl._settings import load_settings

T = TypeVar("T")
_MIN_ID = 4


def named(path: Path) -> Path:
    """The path itself or, where there is none such, the recorded run whose id ends with it."""
    if path.exists() or len(path.parts) != 1 or len(path.name) < _MIN_ID:
        return path
    found = sorted(load_settings().dir.rglob(f"*{glob.escape(path.name)}{SUFFIX}"))
    if len(found) > 1:
        raise SymreplError(f"The ids of {len(found)} runs end with {path}. Give more of the id, or the file's path.")
    return found[0] if found else path


class Errors:
    """Reports each bad input and lets the command go on with the rest; its exit status is then 2."""

    def __init__(self) -> None:
        self._seen = False

    def report(self, error: SymreplError) -> None:
        complain(error)
        self._seen = True

    def skip(self, results: Iterable[T | SymreplError]) -> Iterator[T]:
        for result in results:
            if isinstance(result, SymreplError):
                self.report(result)
            else:
                yield result

    def status(self, worked: bool = True) -> int:
        return 2 if self._seen else 0 if worked else 1
