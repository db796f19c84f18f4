"""The state folders of the user's runs: comparing, copying and sweeping them."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import STATE_FOLDER
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._state.changes import changes
from symrepl._state.objects import CHUNK, TREE, Content, Objects, StateError, found_for
from symrepl._trace import Trace

_OWN_FILE = re.compile(r"(tree-|head-)?[0-9a-f]{32}(-wal|\.[0-9a-f]{8})?")


def final_difference(a: Trace, b: Trace) -> tuple[str, ...] | None:
    """None unless the final state of both runs is at hand."""
    if a.changes is None or b.changes is None:
        return None
    ends = {Path(trace.source): read_bundle(Path(trace.source)).states[-1].snapshots for trace in (a, b)}
    folders = [found.folder for path, end in ends.items() if (found := found_for(path, end.values()))]
    if len(folders) < len(ends):
        return None
    return changes(Objects(*folders), ends[Path(a.source)], ends[Path(b.source)])


def carry_state(bundle: Bundle, folder: Path) -> None:
    """Put the bundle's state beside the bundles of this folder."""
    if bundle.has_state:
        if (found := found_for(bundle.path, bundle.snapshots)) is None:
            raise SymreplError(f"The state of {bundle.path} is no longer in a {STATE_FOLDER} folder beside it.")
        (folder / STATE_FOLDER).mkdir(0o700, exist_ok=True)
        Objects(folder / STATE_FOLDER).take(bundle.snapshots, found)


class StateFolder:
    """One `.state` folder, with how many runs still need each of its files."""

    def __init__(self, folder: Path, snapshots: Iterable[str], spared_since: float) -> None:
        """What was written `spared_since` may belong to a run that is being recorded."""
        self._objects, self._spared_since = Objects(folder), spared_since
        self._files: dict[str, os.stat_result] = {}
        for entry in os.scandir(folder):
            with contextlib.suppress(FileNotFoundError):
                if _OWN_FILE.fullmatch(entry.name):
                    self._files[entry.name] = entry.stat()
        self._users = dict.fromkeys(self._files, 0)
        young = [name for name, status in self._files.items() if status.st_mtime >= spared_since]
        self.size = 0
        """Of the files that are needed."""
        for name in (*snapshots, *(name for name in young if name.startswith(TREE))):
            self._count(name, 1)

    @property
    def unneeded_bytes(self) -> int:
        return sum(status.st_size for status in self._files.values()) - self.size

    def release(self, snapshots: Iterable[str]) -> None:
        for name in snapshots:
            self._count(name, -1)

    def sweep(self) -> None:
        """Trees first: a run takes a tree that is there to be whole."""
        for name in sorted(self._users, reverse=True):
            with contextlib.suppress(FileNotFoundError):
                if (
                    not self._users[name]
                    and (file := self._objects.folder / name).stat().st_mtime >= self._spared_since
                ):
                    self._count(name, 1)
                elif not self._users[name]:
                    file.unlink()

    def _count(self, name: str, step: int, content: Content | None = None, number: int = 0) -> None:
        """With `content`, it is that file's list of chunks. What it names is counted once, while it is needed."""
        if name not in self._users:
            return
        self._users[name] += step
        if self._users[name] != max(step, 0):
            return
        self.size += step * self._files[name].st_size
        with contextlib.suppress(StateError):
            for chunk in self._objects.group(content, number) if content and content.size > CHUNK else ():
                self._count(chunk, step)
            for entry in self._objects.tree(name).values() if name.startswith(TREE) else ():
                for each in (entry.content, entry.wal):
                    for at, part in enumerate(each.parts):
                        self._count(part, step, each, at)
