"""A file's bytes, out of gzip or zip. JSON Lines come in blocks of whole records, so that any size fits in memory."""

import copy
import gzip
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase, BufferedReader, RawIOBase
from json import loads
from pathlib import Path
from typing import Any

import zstandard

from symrepl._base.errors import SymreplError
from symrepl._trace import Json

MAX_BYTES = 512 * 2**20
BLOCK_BYTES = 2 * 2**20
_ZIP = b"PK\x03\x04"
_MAX_RATIO = 300
_ALWAYS_ALLOWED = 128 * 2**20
_ZSTANDARD = 93
# The journal stands for the header until the evaluation ends.
_HEADERS = ("header.json", "_journal/start.json")


@dataclass(frozen=True, slots=True)
class Block:
    """A stretch of a file that holds whole records, and the line on which it begins."""

    data: bytes = field(repr=False)
    line: int = 1
    cut: bool = False
    """It is empty, and stands where gzip data ends too early: the file is still being written, or a copy broke off."""


def read_blocks(path: Path) -> Iterator[Block]:
    """Adding to the end of a file changes only its last block."""
    try:
        with path.open("rb") as file, _Unpacked(file) as unpacked:
            if file.peek(4).startswith(_ZIP):
                yield from map(Block, _inspects_logs(path))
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


def _inspects_logs(path: Path) -> Iterator[bytes]:
    """An `.eval` file is a zip archive of a header and samples. For each sample, the JSON of a log of it alone."""
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is appended under the same name.
            members = {member.filename: member for member in archive.infolist()}
            header = next((members[name] for name in _HEADERS if name in members), None)
            if header is None:
                raise SymreplError(f"{path}: is a zip file, and no log of Inspect's. Unpack it, and name the folder.")
            samples = [member for name, member in members.items() if name.startswith("samples/") and name[-1] != "/"]
            _check_archive(path, header, samples)
            opening = _member(archive, header).rstrip().removesuffix(b"}")
            for sample in (_member(archive, each) for each in samples) if samples else [b""]:
                yield b'%b, "samples": [%b]}\n' % (opening, sample)
    except (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, RuntimeError, ValueError) as error:
        raise SymreplError(f"{path}: the zip data is damaged or cut short ({error}). Copy it again.") from None


def _check_archive(path: Path, header: zipfile.ZipInfo, samples: list[zipfile.ZipInfo]) -> None:
    sizes = [header.file_size + sample.file_size for sample in samples] or [header.file_size]
    if max(sizes) > MAX_BYTES or sum(sizes) > max(_ALWAYS_ALLOWED, _MAX_RATIO * path.stat().st_size):
        raise SymreplError(
            f"{path}: would unpack to {sum(sizes) // 2**20:,} MiB. The limits are {MAX_BYTES // 2**20} MiB a sample "
            f"and {_MAX_RATIO} times the file's size. If you trust it, use `inspect log convert --to json`."
        )
    if any(sample.filename.endswith("/sample.json") for sample in samples):
        raise SymreplError(f"{path}: its samples are in chunks. Convert it with `inspect log convert --to json`.")


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Nothing is unpacked beyond its stated size."""
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as file:
            return file.read(member.file_size)
    if member.compress_type != _ZSTANDARD:
        raise ValueError(f"Inspect does not write compression method {member.compress_type}")
    # Before Python 3.14, `zipfile` hands this method's bytes over only as if they were not packed.
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    with archive.open(packed) as file:
        data = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read(member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise ValueError(f"the checksum of {member.filename} is wrong")
    return data
