"""Removing the oldest runs from a folder of bundles."""

import contextlib
import functools
import itertools
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.files import is_draft
from symrepl._base.settings import ANALYSES_FOLDER, STATE_FOLDER
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.writer import lock
from symrepl._project.files import TEST_BUNDLES_FOLDER, is_installed, project_files
from symrepl._project.git import git_files
from symrepl._store.reports import PATCHES_FOLDER
from symrepl._store.state import StateFolder

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py|pyproject\.toml|(pytest|tox)\.(ini|toml)|setup\.cfg")
_COLLECTED = re.compile(r"^symrepl_bundles *= *(\[[^]]*|.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_NAME = re.compile(rf"[\w.-]+{re.escape(SUFFIX)}|(?<![0-9A-Za-z])[0-9a-f]{{8}}\b")
_STATE = {"reports": (".json",), "answers": (".answers",), "unfinished": (".answers", ".advice", ".trials")}
"""By folder: what quotes runs, and ages as they do."""
_ABOUT_THE_RUN = re.compile(rb'^\{"type":"(?:header|about)".*', re.MULTILINE)
_ITS_STATE = re.compile(rb'^\{"type":"(?:header|state)".*', re.MULTILINE)
_BUSY_SECONDS = 3600
"""While a run is being recorded, state that is younger than this stays, since no bundle may name it yet.
So does a draft at any time, since it may still be being written."""
_CLOCK_TICK_SECONDS = 0.02
_OPENING_FRAMES = 50
"""A run names its conversation early, and to read every bundle whole would make this slow on a large folder."""


@dataclass(frozen=True, kw_only=True)
class Pruned:
    """What a prune removed and kept."""

    dir: Path
    removed: tuple[Path, ...]
    removed_bytes: int
    kept: int
    kept_bytes: int
    protected: tuple[Path, ...]
    """Kept beyond the limits: a test refers to it, git tracks it, or it is being recorded."""
    dry_run: bool
    state_bytes: int = 0
    """How many of the kept bytes are snapshots of state."""


@dataclass(frozen=True)
class _File:
    """A bundle, a report or a draft of one, with what ties it to others."""

    path: Path
    size: int
    changed: float
    id: str
    parent: str | None = None
    conversation: str | None = None


def prune(folder: Path, max_bytes: int | None, since: float | None, dry_run: bool) -> Pruned:
    """Keeps what changed `since`. A run, its forks and its conversation go or stay together, as old as the newest."""
    if not folder.is_dir():
        raise SymreplError(f"There is no folder of bundles at {folder}.")
    began, families = time.time(), sorted(_families(_files(folder)), key=_changed)
    size, count = sum(file.size for family in families for file in family), sum(map(len, families))
    states, snapshots = _states(folder, began)
    needs = functools.cache(lambda: _Needs(folder))
    removed, protected = list[_File](), list[Path]()
    for family in families:
        if (since is None or _changed(family) > since) and (
            max_bytes is None or size + sum(state.size for state in states) <= max_bytes
        ):
            break
        if any(map(needs().cover, family)):
            protected += (file.path for file in family)
            continue
        for file in family if not dry_run else ():
            file.path.unlink(missing_ok=True)
        for state in states:
            state.release(name for file in family for name in snapshots.get(file.path, ()))
        removed += family
        size -= sum(file.size for file in family)
    for state in states if not dry_run else ():
        state.sweep()
    # A corpus quotes the runs, and is built again when it is needed.
    for corpus in (folder / ANALYSES_FOLDER).glob("corpus-*") if removed and not dry_run else ():
        shutil.rmtree(corpus, ignore_errors=True)
    return Pruned(
        dir=folder,
        removed=tuple(file.path for file in removed),
        removed_bytes=sum(file.size for file in removed) + sum(state.unneeded_bytes for state in states),
        kept=count - len(removed),
        kept_bytes=size + sum(state.size for state in states),
        state_bytes=sum(state.size for state in states),
        protected=tuple(protected),
        dry_run=dry_run,
    )


def _states(folder: Path, began: float) -> tuple[list[StateFolder], dict[Path, set[str]]]:
    """With the snapshots of every bundle below the folder, also of those that are never pruned."""
    places, bundles = list[Path](), list[Path]()
    for parent, folders, names in os.walk(folder):
        places += [Path(parent, STATE_FOLDER)] if STATE_FOLDER in folders else []
        bundles += (Path(parent, name) for name in names if name.endswith(SUFFIX))
        left_out = (STATE_FOLDER, ".git", TEST_BUNDLES_FOLDER)
        folders[:] = [name for name in folders if name not in left_out and not is_installed(Path(parent, name))]
    snapshots: dict[Path, set[str]] = {}
    for path in bundles if places else ():
        with contextlib.suppress(SymreplError):
            snapshots[path] = read_bundle(path, lambda frames: _lines_like(_ITS_STATE, frames)).snapshots
    since = began - (_BUSY_SECONDS if any(map(_is_open, snapshots)) else _CLOCK_TICK_SECONDS)
    return [StateFolder(place, itertools.chain(*snapshots.values()), since) for place in places], snapshots


def _lines_like(pattern: re.Pattern[bytes], frames: Iterable[bytes], most_frames: int | None = None) -> Iterator[bytes]:
    with contextlib.suppress(SymreplError):  # Damage further on leaves it the run that its header names.
        for frame in itertools.islice(frames, most_frames):
            yield from pattern.findall(frame)


def _files(folder: Path) -> Iterator[_File]:
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        # A patch takes up its work from its own runs, and the plugin keeps tests' bundles.
        spared = PATCHES_FOLDER if here.name == ANALYSES_FOLDER else TEST_BUNDLES_FOLDER
        folders[:] = [
            name for name in folders if name not in (spared, ".git", STATE_FOLDER) and not is_installed(here / name)
        ]
        is_own = here.parent.name == ANALYSES_FOLDER or here == folder / "unfinished"
        suffixes = (SUFFIX, *_STATE.get(here.name, ())) if is_own else SUFFIX
        for path in (Path(parent, name) for name in names if name.endswith(suffixes) or is_draft(name)):
            try:
                yield _file(path)
            except FileNotFoundError:  # Its run passed and is not kept, or another prune took it.
                continue


def _file(path: Path) -> _File:
    status = path.lstat()
    alone = _File(path, status.st_size, status.st_mtime, str(path))
    if is_draft(path.name):  # It may read as the run that it was to replace.
        return alone
    try:
        bundle = read_bundle(path, lambda frames: _lines_like(_ABOUT_THE_RUN, frames, _OPENING_FRAMES))
    except SymreplError:  # A report, or a damaged bundle, ages like any other.
        return alone
    parent = bundle.header.parent.id if bundle.header.parent else None
    return _File(path, status.st_size, status.st_mtime, bundle.header.id, parent, bundle.about.conversation_id)


def _families(files: Iterable[_File]) -> Iterable[list[_File]]:
    listed = list(files)
    by_id = {file.id: file for file in listed}
    families = defaultdict[tuple[str, str], list[_File]](list)
    for file in listed:
        line = [file]
        while (parent := by_id.get(line[-1].parent or "")) and parent not in line:
            line.append(parent)
        first = line[-1]
        families[("conversation", first.conversation) if first.conversation else ("run", first.id)].append(file)
    return families.values()


def _changed(family: list[_File]) -> float:
    return max(file.changed for file in family)


class _Needs:
    """What tests name or collect, git tracks, or a run is writing."""

    def __init__(self, folder: Path) -> None:
        self._names, self._collected = set[str](), set[Path]()
        self._tracked = {file.resolve() for file in git_files(folder)}
        for file in (file for project in _projects(folder) for file in _test_files(project)):
            text = file.read_text("utf-8", "replace")
            self._names.update(_NAME.findall(text))
            for quoted, bare in re.findall(r"""["'](.+?)["']|([^][\s,]+)""", " ".join(_COLLECTED.findall(text))):
                self._collected.add((file.parent / (quoted or bare)).resolve())

    def cover(self, file: _File) -> bool:
        path = file.path.resolve()
        if is_draft(file.path.name):
            return path in self._tracked or file.changed > time.time() - _BUSY_SECONDS
        is_test = not self._collected.isdisjoint(path.parents) and ANALYSES_FOLDER not in file.path.parts
        return is_test or bool({path.name, file.id[-8:]} & self._names) or path in self._tracked or _is_open(path)


def _projects(folder: Path) -> set[Path]:
    """The folder's and the working folder's: a scheduled job starts anywhere, even at the root of the disk."""
    here = Path.cwd()
    found = (_project_of(folder.resolve()), _project_of(here) or here)
    return {project for project in found if project and project != project.parent}


def _project_of(place: Path) -> Path | None:
    above = (place, *place.parents)
    return next((each for each in above if (each / "pyproject.toml").exists() or (each / ".git").exists()), None)


def _test_files(project: Path) -> Iterator[Path]:
    return (file for file in project_files(project) if _TEST_FILE.fullmatch(file.name) and file.is_file())


def _is_open(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not lock(file)
    except FileNotFoundError:
        return False
