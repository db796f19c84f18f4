"""A file's bytes. JSON Lines come in blocks of whole records, so that a file of any size fits in memory."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase, BufferedReader, RawIOBase
from json import loads
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._formats import eval_archive
from symrepl._trace import Json

MAX_BYTES = 512 * 2**20
BLOCK_BYTES = 2 * 2**20


@dataclass(frozen=True, slots=True)
class Block:
    data: bytes = field(repr=False)
    line: int = 1
    cut: bool = False
    """It is empty, and stands where gzip data ends too early: the file is still being written, or a copy broke off."""


def read_blocks(path: Path) -> Iterator[Block]:
    """Adding to the end of a file changes only its last block."""
    try:
        with path.open("rb") as file, _Unpacked(file) as unpacked:
            if file.peek(4).startswith(eval_archive.MAGIC):
                yield from map(Block, eval_archive.logs_in(path, MAX_BYTES))
                return
            yield from _blocks(BufferedReader(unpacked) if file.peek(2).startswith(b"\x1f\x8b") else file, path)
            if unpacked.cut:
                yield Block(b"", cut=True)
    except (gzip.BadGzipFile, zlib.error) as error:
        raise SymreplError(f"{path}: the gzip data is damaged ({error}). Copy or export it again.") from None
    except OSError as error:
        raise SymreplError(f"{path}: cannot be read ({error.strerror}).") from None


def cut_short(path: Path) -> SymreplError:
    return SymreplError(f"{path}: the gzip data is cut short, so its end is missing. Copy or export it again.")


def opening_record(data: bytes) -> Json:
    """The object that is the first line of UTF-8 JSON Lines; None for any other text."""
    end = data.find(b"\n", len(data[:99]) - len(data[:99].lstrip()))
    try:
        value = loads(data[: max(end, 0)].decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


class _Unpacked(RawIOBase):
    """gzip data up to where it is cut. `GzipFile.read` would raise there, and lose what it has unpacked."""

    def __init__(self, file: BufferedReader) -> None:
        self._gzip = gzip.GzipFile(fileobj=file)
        self.cut = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._gzip.readinto1(buffer)
        except EOFError:
            self.cut = True
            return 0


def _blocks(stream: BufferedIOBase, path: Path) -> Iterator[Block]:
    start = stream.read(BLOCK_BYTES) + stream.readline(MAX_BYTES)
    in_lines = len(start) >= BLOCK_BYTES and opening_record(start) is not None
    data, line = bytearray(start), 1
    while len(data) <= MAX_BYTES and (more := stream.read(BLOCK_BYTES)):
        if in_lines and (end := data.rfind(b"\n{") + 1):
            yield Block(bytes(data[:end]), line)
            data, line = data[end:], line + data.count(b"\n", 0, end)
        data += more
    if len(data) > MAX_BYTES:
        raise SymreplError(
            f"{path}: holds more than the limit of {MAX_BYTES // 2**20} MiB. Split it into several files, or save it "
            "as JSON Lines in UTF-8, which may have any size."
        )
    yield Block(bytes(data), line)
