"""From a file's bytes to its JSON records, each with its line."""

import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path

from charset_normalizer import from_bytes

from symrepl._errors import SymreplError
from symrepl._formats.values import DECODER, MAX_DEPTH, too_deep, without_half_characters
from symrepl._trace import Json

MAX_BYTES = 512 * 2**20

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff\x1a\x1e]*")
_RECORD_START = re.compile(r"\n(?=[{\[])")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit."


@dataclass(frozen=True, slots=True)
class Record:
    """A top-level JSON value, or one element of a top-level list."""

    value: Json
    line: int
    list_line: int | None
    """Where the list that holds it begins."""


@dataclass(frozen=True, slots=True)
class Damage:
    line: int
    problem: str


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = (gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file).read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise SymreplError(f"{path}: the gzip data is damaged ({error}). Copy or export it again.") from None
    except OSError as error:
        raise SymreplError(f"{path}: cannot be read ({error.strerror}).") from None
    if len(data) > MAX_BYTES:
        raise SymreplError(
            f"{path}: holds more than the limit of {MAX_BYTES // 2**20} MiB. Split it into several files."
        )
    # A trace may quote a web page's `charset=`, and its text may look like noise: neither is a clue.
    text = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=100).best()
    if text is None:
        raise SymreplError(f"{path}: is not text. Traces are read from JSON or JSON Lines, plain or gzip.")
    return str(text)


def read_records(text: str) -> Iterator[Record | Damage]:
    """Read JSON, JSON Lines or documents written one after another, and go on after a damaged record."""
    whole = _Scanner(without_half_characters(re.sub(r"\r\n?", "\n", text)), line=1)
    try:
        yield from whole.records()
    except JSONDecodeError:
        # From here on each record is parsed apart, so that one cut short cannot swallow the next.
        line = whole.line
        pieces = _RECORD_START.split(whole.text[whole.position :])
        for number, piece in enumerate(pieces, start=1):
            scanner = _Scanner(piece.rstrip(), line, whole.list_line, ends_file=number == len(pieces))
            try:
                yield from scanner.records()
            except JSONDecodeError as error:
                cause = f"{error.msg.removesuffix(' at').removesuffix(' starting')}, column {error.colno}"
                yield Damage(line + error.lineno - 1, f"not valid JSON ({cause}). Mend or remove the record.")
            line += piece.count("\n") + 1


@dataclass(slots=True)
class _Scanner:
    text: str
    line: int
    list_line: int | None = None
    ends_file: bool = True
    position: int = 0

    def records(self) -> Iterator[Record | Damage]:
        """Raises `JSONDecodeError` with `position` at the start of the record that does not parse."""
        while character := self._next_character():
            if character == ("[" if self.list_line is None else "]"):
                self.list_line = self.line if character == "[" else None
                self._move_to(self.position + 1)
                continue
            value, end = self._value()
            yield (
                Damage(self.line, _TOO_DEEP) if too_deep(value) else Record(value, self.line, self.list_line)
            )
            self._move_to(end)
        if self.list_line is not None and self.ends_file:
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
