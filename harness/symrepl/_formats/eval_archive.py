"""Inspect's `.eval` file: a zip archive of a header and a member for each sample."""

import copy
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import zstandard

from symrepl._base.errors import SymreplError

MAGIC = b"PK\x03\x04"
_MAX_RATIO = 300
_ALWAYS_ALLOWED = 128 * 2**20
_ZSTANDARD = 93
# The journal stands for the header until the evaluation ends.
_HEADERS = ("header.json", "_journal/start.json")


def logs_in(path: Path, max_bytes: int) -> Iterator[bytes]:
    """For each sample, the JSON of a log that holds it alone. Nothing is unpacked beyond its stated size."""
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is appended under the same name.
            members = {member.filename: member for member in archive.infolist()}
            header = next((members[name] for name in _HEADERS if name in members), None)
            if header is None:
                raise SymreplError(f"{path}: is a zip file, and no log of Inspect's. Unpack it, and name the folder.")
            samples = [member for name, member in members.items() if name.startswith("samples/") and name[-1] != "/"]
            _check(path, header, samples, max_bytes)
            opening = _unpacked(archive, header).rstrip().removesuffix(b"}")
            for sample in (_unpacked(archive, each) for each in samples) if samples else [b""]:
                yield b'%b, "samples": [%b]}\n' % (opening, sample)
    except (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, RuntimeError, ValueError) as error:
        raise SymreplError(f"{path}: the zip data is damaged or cut short ({error}). Copy it again.") from None


def _check(path: Path, header: zipfile.ZipInfo, samples: list[zipfile.ZipInfo], max_bytes: int) -> None:
    sizes = [header.file_size + sample.file_size for sample in samples] or [header.file_size]
    if max(sizes) > max_bytes or sum(sizes) > max(_ALWAYS_ALLOWED, _MAX_RATIO * path.stat().st_size):
        raise SymreplError(
            f"{path}: would unpack to {sum(sizes) // 2**20:,} MiB. The limits are {max_bytes // 2**20} MiB a sample "
            f"and {_MAX_RATIO} times the file's size. If you trust it, use `inspect log convert --to json`."
        )
    if any(sample.filename.endswith("/sample.json") for sample in samples):
        raise SymreplError(f"{path}: its samples are in chunks. Convert it with `inspect log convert --to json`.")


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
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
