"""Files that gain a line of JSON for each finished piece of work, and so outlive a killed command."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from symrepl._base.files import make_private
from symrepl._runner.jobs import dump, load

T = TypeVar("T")


def append_line(file: Path, record: object) -> None:
    make_private(file.parent)
    file.touch(0o600)
    with file.open("a") as ledger:
        ledger.write("\n" + dump(record))  # The line before it may have been cut short.


def read_lines(kind: type[T], file: Path) -> Iterator[T]:
    for line in file.read_text(errors="replace").splitlines() if file.is_file() else ():
        with contextlib.suppress(ValueError):  # The line that was being written when the process was killed.
            yield load(kind, line)
