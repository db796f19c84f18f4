"""The Parquet copy of a user's traces. A file is read once, and again only where it has changed."""

import functools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private, write_whole
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._bundle.frames import SUFFIX, is_bundle
from symrepl._formats.blocks import BLOCK_BYTES, Block
from symrepl._formats.files import TRACE_SUFFIXES, separate_blocks
from symrepl._formats.tables import TABLE_SUFFIXES
from symrepl._insights.shards import TABLES, Kind, Part, Shard, digest, read_shard
from symrepl._runner.parallel_map import map_items
from symrepl._store.runs import files_in

_LAYOUT = 3
_FILES_IN_SHARD = 250


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How new traces are read."""

    jobs: int = 1
    ray: str | None = None
    on_error: Callable[[SymreplError], object] | None = None
    """Takes a bad file's or record's error, which is otherwise raised."""
    on_read: Callable[[int], None] = lambda runs: None

    def fail(self, error: SymreplError) -> None:
        if self.on_error is None:
            raise error
        self.on_error(error)


@dataclass(frozen=True)
class Stored:
    """Where the copy of some files lies."""

    folder: Path
    parts: tuple[str, ...]
    shards: tuple[Path, ...]


def store(paths: Sequence[Path], reading: Reading) -> Stored:
    settings = load_settings()
    folder = (settings.dir / ANALYSES_FOLDER / "corpus-1").absolute()
    redaction = [digest(name, pattern.pattern) for name, pattern in settings.redact.items()]
    ray = None if redaction else reading.ray  # A node has no settings, and would hide nothing.
    make_private(folder)
    with FileLock(folder / "lock"):
        index, files = _Index(folder, redaction), trace_files(paths)
        changed = [file for file in files if not index.is_current(file)]
        if changed:
            try:
                batches = _batches(part for file in changed for part in index.new_parts(file, reading))
                for shard in map_items(read_shard, batches, workers=reading.jobs, ray=ray):
                    index.add(shard)
                    reading.on_read(shard.runs)
            finally:
                index.save()
    parts = tuple(part for file in files for part in index.parts_of(file))
    for error in (error for part in parts for error in index.parts[part][1]):
        reading.fail(SymreplError(error))
    return Stored(folder, parts, tuple(folder / name for name in dict.fromkeys(index.parts[part][0] for part in parts)))


def trace_files(paths: Iterable[Path]) -> list[str]:
    """Each once, by its full name. A folder that holds none is no fault."""
    found = files_in((path.resolve() for path in paths), (SUFFIX, *TRACE_SUFFIXES))
    return list(dict.fromkeys(str(file) for file in found if isinstance(file, Path)))


class _Index:
    """Which shard holds each part of each file. What was read under other `redaction` patterns is deleted."""

    def __init__(self, folder: Path, redaction: list[str]) -> None:
        self._file = folder / "index.json"
        self._redaction = redaction
        try:
            saved = json.loads(self._file.read_text())
        except (FileNotFoundError, ValueError):  # All can be read again.
            saved = None
        if saved is None or saved.get("redaction", []) != redaction:
            saved = {"files": {}, "parts": {}}
            for result in folder.glob("result-*"):
                result.unlink(missing_ok=True)
            for shard in folder.glob("shard-*"):
                shutil.rmtree(shard)
        self._files: dict[str, tuple[str, list[str]]] = saved["files"]
        """Each file's stamp and parts."""
        self._shards = {entry.name for entry in folder.glob("shard-*")}
        self.parts: dict[str, tuple[str, list[str]]] = {
            key: part for key, part in saved["parts"].items() if part[0] in self._shards
        }
        """Each part's shard and errors."""

    def parts_of(self, file: str) -> list[str]:
        return self._files[file][1] if file in self._files else []

    def is_current(self, file: str) -> bool:
        stamp, parts = self._files.get(file, (None, []))
        return stamp == _stamp(file) and all(part in self.parts for part in parts)

    def new_parts(self, file: str, reading: Reading) -> Iterator[Part]:
        stamp, keys, path = _stamp(file), [], Path(file)
        self._files.pop(file, None)
        try:
            kind: Kind = "bundle" if is_bundle(path) else "table" if path.suffix.lower() in TABLE_SUFFIXES else "text"
            for blocks in separate_blocks(path) if kind == "text" else [(Block(path.read_bytes()),)]:
                keys.append(digest(_release(), file, str(blocks[0].line), *(block.data for block in blocks)))
                if keys[-1] not in self.parts:
                    yield Part(keys[-1], file, blocks, kind)
        except OSError as error:
            reading.fail(SymreplError(f"{file}: cannot be read ({error.strerror})."))
        except SymreplError as error:
            reading.fail(error)
        else:
            self._files[file] = stamp, keys

    def add(self, shard: Shard) -> None:
        name = f"shard-{os.urandom(8).hex()}"
        self._file.with_name(name).mkdir()
        self._shards.add(name)
        for table in TABLES:
            (self._file.with_name(name) / f"{table}.parquet").write_bytes(shard.tables[table])
        self.parts.update({key: (name, errors) for key, errors in shard.errors.items()})

    def save(self) -> None:
        """Shards that hold nothing of any file that is still there are deleted."""
        files = {file: entry for file, entry in self._files.items() if Path(file).exists()}
        used = {self.parts[key][0] for _, keys in files.values() for key in keys if key in self.parts}
        parts = {key: part for key, part in self.parts.items() if part[0] in used}
        write_whole(self._file, json.dumps({"files": files, "parts": parts, "redaction": self._redaction}))
        for name in self._shards - used:
            shutil.rmtree(self._file.with_name(name))


@functools.cache
def _release() -> str:
    """Another release may find other facts and symptoms, so it reads each file again."""
    return f"{version('symrepl')} {_LAYOUT}"


def _stamp(file: str) -> str:
    try:
        found = Path(file).stat()
    except OSError:
        return ""
    return f"{_release()} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _batches(parts: Iterable[Part]) -> Iterator[list[Part]]:
    batch: list[Part] = []
    size = 0
    for part in parts:
        batch.append(part)
        size += sum(len(block.data) for block in part.blocks)
        if size >= BLOCK_BYTES // 2 or len(batch) == _FILES_IN_SHARD:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
