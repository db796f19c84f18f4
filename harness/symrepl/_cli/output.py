"""Printing. Whatever a user or a model wrote stays text: no markup, and no control characters."""

import io
import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from symrepl._base.errors import SymreplError
from symrepl._base.text import counted as counted
from symrepl._base.text import one_line as one_line
from symrepl._store.reports import jsonable

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MANY_LINES = 5
_GOOD = ("passed", "reproduced", "verified", "confirmed", "accepted", "better", "untouched")
_BAD = ("failed", "diverged", "unrepaired", "refuted", "rejected", "worse")

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")
out = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 120)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
Piece = str | Text
T = TypeVar("T")


def safe(text: object, style: str = "") -> Text:
    shown = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))
    return Text(shown, style)


def ending_of(text: str, width: int = 200) -> str:
    """Of a long result with many lines, such as all that a script printed, the end matters most."""
    if text.strip().count("\n") < _MANY_LINES:
        return one_line(text, width)
    return "… " + one_line(text.strip().rpartition("\n")[2], width)


def verdict(word: str) -> Text:
    return Text(word, "green" if word in _GOOD else "red" if word in _BAD else "yellow")


def say(*pieces: Piece, style: str = "", to: Console = out) -> None:
    """One line, never wrapped, so that a command or path in it can be copied."""
    line = Text.assemble(*(piece if isinstance(piece, Text) else safe(piece) for piece in pieces), style=style)
    to.print(line, soft_wrap=True)


def say_diff(lines: str) -> None:
    for line in lines.split("\n"):
        say(line, style={"  - ": "red", "  + ": "green"}.get(line[:4], "dim"))


def fact(name: str, *pieces: Piece) -> None:
    say(Text(f"  {name:11}", "dim"), *pieces)


def complain(error: Exception) -> None:
    say(Text("symrepl: ", "red"), str(error), to=err)


def table(columns: Iterable[str | Column], rows: Iterable[Iterable[Piece]]) -> None:
    grid = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else safe(cell) for cell in row))
    for line in out.render_lines(grid, pad=False):
        text = Text.assemble(*((piece.text, piece.style or "") for piece in line))
        text.rstrip()
        say(text)


def command(*words: object) -> str:
    return shlex.join(["symrepl", *(short(word) if isinstance(word, Path) else str(word) for word in words)])


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def percent(value: float, interval: tuple[float, float] | None) -> str:
    """A rate as the tables of every `eval` command give it."""
    return f"{value:.1%}" + (f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else "")


def emit(value: object) -> None:
    sys.stdout.write(json.dumps(jsonable(value)) + "\n")
    sys.stdout.flush()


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
