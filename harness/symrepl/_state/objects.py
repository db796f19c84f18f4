"""The `.state` folder beside the bundles: compressed pieces of files, each stored once under its digest."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import zstandard

from symrepl._base.errors import SymreplError
from symrepl._base.settings import STATE_FOLDER, load_settings

CHUNK = 1 << 16
"""SQLite's largest page, so that no page lies in two chunks."""
GROUP = 128
"""Chunks to a list. A small change to a large file rewrites one list, and not the whole table of contents."""
TREE = "tree-"
NAME = re.compile(rf"({TREE})?[0-9a-f]{{32}}")
_MAX_OBJECT = 1 << 26


class StateError(SymreplError):
    """State that cannot be saved or restored."""


class Content(NamedTuple):
    """A file's bytes: its only chunk, or the lists of its chunks."""

    size: int = 0
    parts: tuple[str, ...] = ()


class Entry(NamedTuple):
    """One path of a snapshot. What is `left-out`, such as a virtual environment, is always today's."""

    kind: Literal["file", "database", "folder", "link", "left-out"]
    mode: int = 0
    content: Content = Content()
    wal: Content = Content()
    target: str = ""


Tree = Mapping[str, Entry]
"""A snapshot, by relative path. The declared path itself is "", and is absent where nothing was there."""


class Objects:
    """A content-addressed store. It writes to `folder`, and also reads from `others`."""

    def __init__(self, folder: Path, *others: Path) -> None:
        self.folder = folder
        self._places = [os.path.join(each, "") for each in (folder, *others)]

    def put(self, data: bytes, prefix: str = "") -> str:
        if not self.claim(name := prefix + digest(data)):
            self._write(name, zstandard.ZstdCompressor(1, write_checksum=True).compress(data))
        return name

    def claim(self, name: str) -> bool:
        """Whether it is here. If so, it counts as new to a `prune` that is under way."""
        try:
            os.utime(self._places[0] + name)
        except FileNotFoundError:
            return False
        return True

    def has(self, name: str) -> bool:
        return bool(NAME.fullmatch(name)) and any(os.path.exists(place + name) for place in self._places)

    def get(self, name: str) -> bytes:
        return self._unpacked(self._packed(name))

    def put_tree(self, tree: Tree) -> str:
        return self.put(json.dumps(tree, sort_keys=True).encode(), TREE)

    def tree(self, name: str) -> Tree:
        try:
            return {
                path: Entry(kind, int(mode), Content(content[0], (*content[1],)), Content(wal[0], (*wal[1],)), target)
                for path, (kind, mode, content, wal, target) in json.loads(self.get(name)).items()
            }
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise self._damaged() from None

    def group(self, content: Content, number: int) -> list[str]:
        """The names of the chunks in one list."""
        if number >= len(content.parts):
            return []
        part = content.parts[number]
        return [part] if content.size <= CHUNK else self.get(part).decode("latin-1").split()

    def chunks(self, content: Content) -> Iterator[str]:
        return (name for number in range(len(content.parts)) for name in self.group(content, number))

    def read(self, content: Content) -> bytes:
        return b"".join(map(self.get, self.chunks(content)))

    def differing(self, old: Content, new: Content) -> Iterator[tuple[int, str]]:
        """The number and name of each chunk of `new` that `old` does not have in that place."""
        for number, part in enumerate(new.parts):
            if old.parts[number : number + 1] != (part,):
                before = self.group(old, number)
                for at, name in enumerate(self.group(new, number)):
                    if before[at : at + 1] != [name]:
                        yield number * GROUP + at, name

    def needed_by(self, trees: Iterable[str]) -> list[str]:
        """Every object of these snapshots, each after those that it names."""
        names: dict[str, None] = {}
        for tree in dict.fromkeys(trees):
            for content in (each for entry in self.tree(tree).values() for each in (entry.content, entry.wal)):
                for number, part in enumerate(content.parts):
                    if part not in names:
                        names |= dict.fromkeys([*self.group(content, number), part])
            names[tree] = None
        return list(names)

    def take(self, trees: Iterable[str], source: "Objects") -> int:
        """Copy the snapshots that are not here yet, and return how many bytes that took."""
        missing = source.needed_by(tree for tree in trees if not self.has(tree))
        return sum(self._write(name, source._packed(name)) for name in missing if not self.has(name))

    def receive(self, file: Path) -> None:
        """An object from a worker that is not trusted, which must not pass for another."""
        with contextlib.suppress(StateError):
            self.put(self._unpacked(file.read_bytes()), TREE * file.name.startswith(TREE))

    def _write(self, name: str, packed: bytes) -> int:
        write_private(self._places[0] + name, packed)
        return len(packed)

    def _packed(self, name: str) -> bytes:
        for place in self._places if NAME.fullmatch(name) else ():
            with contextlib.suppress(FileNotFoundError), open(place + name, "rb", buffering=0) as file:
                return file.read()
        raise self._damaged()

    def _unpacked(self, packed: bytes) -> bytes:
        with contextlib.suppress(zstandard.ZstdError):
            if 0 <= zstandard.frame_content_size(packed) <= _MAX_OBJECT:
                return zstandard.decompress(packed)
        raise self._damaged()

    def _damaged(self) -> StateError:
        return StateError(f"A part of the state in {self._places[-1]} is missing or damaged. Record the run again.")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def write_private(file: str, data: bytes) -> None:
    """Whole or not at all, and without waiting for the disk."""
    draft = f"{file}.{os.urandom(4).hex()}"
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as written:
        written.write(data)
    os.replace(draft, file)


def home_of(bundles: Path) -> Path:
    """The state folder for new bundles in this folder. All of a project's share one."""
    project, bundles = _projects_folder(), bundles.absolute()
    return (project if bundles.is_relative_to(project) else bundles) / STATE_FOLDER


def found_for(bundle: Path, trees: Iterable[str]) -> Objects | None:
    """The state folder that has these snapshots: beside the bundle, above it, or the project's."""
    stores = (Objects(folder / STATE_FOLDER) for folder in (*bundle.absolute().parents, _projects_folder()))
    wanted = set(trees)
    return next((store for store in stores if wanted and all(map(store.has, wanted))), None)


def _projects_folder() -> Path:
    return load_settings(on_mistake=lambda mistake: None).dir.absolute()
