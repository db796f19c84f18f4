"""From a file's bytes to its JSON records, each with its line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.text import decode
from symrepl._formats.blocks import cut_short, read_blocks
from symrepl._formats.values import DECODER, MAX_DEPTH, too_deep, without_half_characters
from symrepl._trace import Json

_BETWEEN_RECORDS = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|```\w*|//.*)*")
"""With the code fence of a text that was copied from a page, and comments."""
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit."


@dataclass(frozen=True, slots=True)
class Record:
    """A top-level JSON value, or one element of a top-level list."""

    value: Json
    line: int
    list_start: int | None
    """The line on which the list that holds it begins."""


@dataclass(frozen=True, slots=True)
class Damage:
    """A record that cannot be read, and why."""

    line: int
    problem: str


def read_text(path: Path) -> str:
    blocks = list(read_blocks(path))
    if blocks[-1].cut:
        raise cut_short(path)
    return decoded(b"".join(block.data for block in blocks), path)


def decoded(data: bytes, path: Path) -> str:
    if (read := decode(data)) is None:
        raise SymreplError(f"{path}: is not text. Save it as plain text in UTF-8, or pack that with gzip.")
    return read.text


def read_records(text: str, line: int = 1) -> Iterator[Record | Damage]:
    """Read JSON, JSON Lines or documents written one after another, and go on after a damaged record."""
    whole = _Scanner(without_half_characters(re.sub(r"\r\n?", "\n", text)), line)
    try:
        yield from whole.records()
    except JSONDecodeError:
        # From here on each record is parsed apart, so that one cut short cannot swallow the next.
        line = whole.line
        indent = whole.text[whole.text.rfind("\n", 0, whole.position) + 1 : whole.position]
        next_record = rf"\n(?={indent if indent.isspace() else ''}[{{\[])"
        pieces = re.split(next_record, " " * len(indent) + whole.text[whole.position :])
        for number, piece in enumerate(pieces, start=1):
            scanner = _Scanner(piece.rstrip(), line, whole.list_start, ends_file=number == len(pieces))
            try:
                yield from scanner.records()
            except JSONDecodeError as error:
                cause = f"{error.msg.removesuffix(' at').removesuffix(' starting')}, column {error.colno}"
                yield Damage(line + error.lineno - 1, f"not valid JSON ({cause}). Mend or remove the record.")
            line += piece.count("\n") + 1


@dataclass(slots=True)
class _Scanner:
    """A position in a text of JSON records."""

    text: str
    line: int
    list_start: int | None = None
    ends_file: bool = True
    position: int = 0

    def records(self) -> Iterator[Record | Damage]:
        """Raises `JSONDecodeError` with `position` at the start of the record that does not parse."""
        while character := self._next_character():
            if character == ("[" if self.list_start is None else "]"):
                self.list_start = self.line if character == "[" else None
                self._move_to(self.position + 1)
                continue
            value, end = self._value()
            yield (Damage(self.line, _TOO_DEEP) if too_deep(value) else Record(value, self.line, self.list_start))
            self._move_to(end)
        if self.list_start is not None and self.ends_file:
            yield Damage(self.line, "the file ends inside a list, so it was cut short. Export it again.")

    def _value(self) -> tuple[Json, int]:
        try:
            return DECODER.raw_decode(self.text, self.position)
        except JSONDecodeError:
            raise
        except RecursionError:
            raise JSONDecodeError(_TOO_DEEP.rstrip("."), self.text, self.position) from None
        except ValueError:
            raise JSONDecodeError("a number has too many digits", self.text, self.position) from None

    def _next_character(self) -> str:
        if gap := _BETWEEN_RECORDS.match(self.text, self.position):
            self._move_to(gap.end())
        return self.text[self.position : self.position + 1]

    def _move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position
