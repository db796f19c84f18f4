"""The file: a signature, then checksummed frames that carry one zstd stream."""

import itertools
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import zstandard

from symrepl._base.errors import SymreplError

SUFFIX = ".symrepl"
MAGIC = b"\x89SYMREPL"
VERSION = 1
MAX_FRAME_BYTES = 256 * 2**20
MAX_BUNDLE_BYTES = 2 * 2**30
_ROOM_FOR_LABELS = 2**20

# The length has a checksum of its own, so that a damaged one is not taken for a file that was cut short.
_HEAD = struct.Struct("<IHI")
_NEW_STREAM = 1 << 31
# zstd expands at most about 32,000 times, so small bites keep a hostile frame near the limit.
_BITE = 2048
# On frames this small, level 6 saves 2 to 7% for three times the work, and each run clears and holds its larger tables.
_QUICK = zstandard.ZstdCompressionParameters.from_level(1, hash_log=12)
# Level 19 saves another 4%, for thirty times the work.
_TIGHT_LEVEL = 9
_JOINED_BYTES = 2**19
_PART = b'{"type":"part",'
_JOINT = b"\r\n"
"""Between the writes that share a frame. To JSON it is white space."""


def _length_check(length: int) -> int:
    return zlib.crc32(length.to_bytes(4, "little")) & 0xFFFF


class FrameWriter:
    """Writes frames into a new file, or `after` those that a reader has gone through."""

    def __init__(self, file: BinaryIO, after: "FrameReader | None" = None, parameters: Any = _QUICK) -> None:
        self._file = file
        self._checksum = after.checksum if after else 0
        self._stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
        self._flag = _NEW_STREAM
        self.count = self.total = 0
        self._room = MAX_BUNDLE_BYTES - (after.total if after else _ROOM_FOR_LABELS)
        self._pending = b"" if file.tell() else MAGIC + bytes([VERSION])

    def write(self, content: bytes) -> None:
        if len(content) > MAX_FRAME_BYTES:
            raise ValueError(f"one step holds more than {MAX_FRAME_BYTES // 2**20} MiB")
        self._room -= len(content)
        if self._room < 0:
            raise ValueError(f"the run holds more than {MAX_BUNDLE_BYTES // 2**30} GiB")
        payload = self._stream.compress(content) + self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        length = len(payload) | self._flag
        self._checksum = zlib.crc32(payload, self._checksum)
        frame = self._pending + _HEAD.pack(length, _length_check(length), self._checksum) + payload
        while frame:  # A disk that fills up takes a part, and says so only at the next write.
            frame = frame[self._file.write(frame) :]
        self._file.flush()
        self._flag, self._pending = 0, b""
        self.count += 1
        self.total += len(content)


def write_tightly(file: BinaryIO, contents: list[bytes]) -> None:
    """Write a whole bundle in few frames. The header keeps its own, for readers that want no more.

    Parts are mostly prose and records mostly numbers, which compress better apart.
    """
    parameters = zstandard.ZstdCompressionParameters.from_level(_TIGHT_LEVEL, source_size=sum(map(len, contents)))
    writer, rest = FrameWriter(file, parameters=parameters), contents[1:]
    writer.write(contents[0])
    ends = itertools.accumulate(map(len, rest))
    for _, group in itertools.groupby(rest, lambda _: next(ends) // _JOINED_BYTES):
        parts, records = list[bytes](), list[bytes]()
        for content in group:
            lines = content.split(b"\n")
            parts += [line for line in lines if line.startswith(_PART)]
            records.append(b"\n".join([line for line in lines if not line.startswith(_PART)]))
        for content in filter(None, (b"\n".join(parts), _JOINT.join(records))):
            writer.write(content)


def _writes_in(content: bytes) -> Iterator[bytes]:
    start = 0
    while (end := content.find(_JOINT, start)) >= 0:
        yield content[start:end]
        start = end + len(_JOINT)
    yield content[start:]


class FrameReader:
    """What was written into a file, write by write. A last frame that was cut short is left out."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file = file
        self._path = path
        self._check_signature(file.read(len(MAGIC) + 1))
        self.end = file.tell()
        self.checksum = self.total = 0

    def __iter__(self) -> Iterator[bytes]:
        stream = zstandard.ZstdDecompressor().decompressobj()
        while len(head := self._file.read(_HEAD.size)) == _HEAD.size:
            length, length_check, checksum = _HEAD.unpack(head)
            size = length & ~_NEW_STREAM
            if length_check != _length_check(length) or size > 2 * MAX_FRAME_BYTES:
                raise self.corrupt("a frame's length is damaged")
            if len(payload := self._file.read(size)) < size:
                return
            if checksum != zlib.crc32(payload, self.checksum):
                raise self.corrupt("a checksum does not match")
            if length & _NEW_STREAM:
                stream = zstandard.ZstdDecompressor().decompressobj()
            content = self._decompress(stream, payload, min(MAX_FRAME_BYTES, MAX_BUNDLE_BYTES - self.total))
            self.total += len(content)
            yield from _writes_in(content)
            self.end, self.checksum = self._file.tell(), checksum

    def corrupt(self, cause: str) -> SymreplError:
        return SymreplError(
            f"{self._path} is corrupt after byte {self.end}: {cause}. "
            "Copy it again from its source as a binary file, or record the run again."
        )

    def _decompress(self, stream: "zstandard.ZstdDecompressionObj", payload: bytes, limit: int) -> bytes:
        content = bytearray()
        for start in range(0, len(payload), _BITE):
            try:
                content += stream.decompress(payload[start : start + _BITE])
            except zstandard.ZstdError as error:
                raise self.corrupt(str(error)) from None
            if len(content) > limit:
                raise too_large(self._path)
        return bytes(content)

    def _check_signature(self, start: bytes) -> None:
        if not start:
            raise SymreplError(f"{self._path} is empty. Copy it again from its source, or record the run again.")
        if start[:-1] != MAGIC or not start[-1]:
            raise SymreplError(
                f"{self._path} is not a symrepl bundle. Bundles are the *{SUFFIX} files that "
                "@symrepl.record writes, by default into .symrepl/bundles."
            )
        if start[-1] > VERSION:
            raise newer(self._path, f"format version {start[-1]}, and this one reads up to {VERSION}")


def too_large(path: Path) -> SymreplError:
    return SymreplError(
        f"{path} is too large to read: the limits are {MAX_FRAME_BYTES // 2**20} MiB a step and "
        f"{MAX_BUNDLE_BYTES // 2**30} GiB a bundle, decompressed. Record a smaller part of the run."
    )


def newer(path: Path, detail: str) -> SymreplError:
    return SymreplError(f"{path} was written by a newer symrepl ({detail}). Upgrade symrepl to open it.")


def is_bundle(path: Path) -> bool:
    if path.suffix == SUFFIX:
        return True
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
