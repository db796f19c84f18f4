"""The runs that the viewer was given. They are found as the page asks for them, and few stay in memory."""

import functools
import hashlib
import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import FORKS_FOLDER
from symrepl._bundle.frames import SUFFIX, is_bundle
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.records import Header
from symrepl._bundle.tracing import to_trace
from symrepl._export.secrets import ThoroughSecrets, without_secrets
from symrepl._formats.files import TRACE_SUFFIXES
from symrepl._store.runs import files_in, traces_in
from symrepl._trace import Parent, Trace
from symrepl._viewer.screenshots import Screenshots

BUNDLE_NAME = re.compile(rf"(\d{{8}}-\d{{6}}-[0-9a-f]+){re.escape(SUFFIX)}$")
_OPENING_FRAMES = 200
_FILES_IN_MEMORY = 3


@dataclass(frozen=True)
class Entry:
    """What is known of a run before it is read."""

    key: str
    """Its name in a link: its id, with a digest where that is taken or would not do."""
    id: str
    file: Path
    is_bundle: bool
    parent: Parent | None = None


class Catalog:
    """The runs that the page can show, each under a key.

    `folders` may hold forks of the runs. `loaded` are runs that are in memory already.
    `for_sharing`, bundles lose their secrets as in an export: an earlier release knew fewer of them.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        folders: Sequence[Path] = (),
        on_error: Callable[[SymreplError], None] = lambda error: None,
        loaded: Sequence[Trace] = (),
        for_sharing: bool = False,
    ) -> None:
        self.screenshots = Screenshots()
        self.problems: dict[str, None] = {}
        self._paths, self._on_error, self._for_sharing = paths, on_error, for_sharing
        self._folders = [*folders, *(path if path.is_dir() else path.parent for path in paths)]
        self._lock = threading.RLock()
        self._read = functools.lru_cache(_FILES_IN_MEMORY)(self._read_file)
        self._entries: dict[str, Entry] = {}
        self._bundles: dict[Path, Entry] = {}
        self._in_file: dict[Path, tuple[int, list[str | SymreplError]]] = {}
        self._reported: set[str] = set()
        self._loaded = {self._enter(trace.id, Path(trace.source), False).key: trace for trace in loaded}
        self.rescan()

    def rescan(self) -> None:
        """Look again for runs: some may have been recorded since."""
        with self._lock:
            self._given = {key: self._entries[key] for key in self._loaded}
            self._listed = list(self._given.values())
            self._unseen = self._discover()
            self.problems = {}

    def files(self) -> Iterator[Path]:
        """All from which a run or a fork may come."""
        found = files_in(self._paths, (SUFFIX, *TRACE_SUFFIXES))
        return itertools.chain((file for file in found if isinstance(file, Path)), self._places_of_forks())

    def given(self, start: int = 0) -> Iterator[Entry]:
        """The runs of the paths; in a folder, the newest bundle first."""
        for position in itertools.count(start):
            with self._lock:
                while position >= len(self._listed):
                    if (entry := next(self._unseen, None)) is None:
                        return
                    if entry.key not in self._given:
                        self._given[entry.key] = entry
                        self._listed.append(entry)
                entry = self._listed[position]
            yield entry

    def family(self) -> list[Entry]:
        """The given runs, all forks that descend from them, and the runs that they were forked from."""
        given = list(self.given())
        keys = {entry.key for entry in given}
        return self._with_ancestors(with_descendants(given, (fork for fork in self._forks() if fork.key not in keys)))

    def bundles(self) -> list[Entry]:
        """Every bundle among the given runs and the forks, for which no other tool's trace need be read."""
        files = (file for file in self._files(self._paths) if _is_bundle(file))
        entries = [*self._with_ancestors(list(filter(None, map(self.add, files)))), *self._forks()]
        return list({entry.key: entry for entry in entries}.values())

    def find(self, key: str) -> Entry:
        if key in self._entries:
            return self._entries[key]
        for listing in (self.given, self.bundles):
            if entry := next((entry for entry in listing() if entry.key == key), None):
                return entry
        raise SymreplError(f"There is no run {key} here. Give its file to `symrepl view`.")

    def add(self, file: Path) -> Entry | None:
        """A bundle, of which only the header is read."""
        with self._lock:
            if file not in self._bundles:
                try:
                    header = _header(file)
                except SymreplError as error:
                    self.complain(error)
                    return None
                self._bundles[file] = self._enter(header.id, file, True, header.parent)
            return self._bundles[file]

    def trace(self, entry: Entry) -> Trace:
        if entry.key in self._loaded:
            return self._loaded[entry.key]
        if trace := self._read(entry.file, entry.is_bundle, stamp(entry.file)).get(entry.id):
            return trace
        raise SymreplError(f"{entry.file} no longer holds the run {entry.id}. Load the page again.")

    def opening(self, entry: Entry) -> Trace:
        """A bundle's first steps, in a time that does not depend on its length."""
        sieve = self.screenshots.sieve
        return to_trace(read_bundle(entry.file, lambda frames: sieve(itertools.islice(frames, _OPENING_FRAMES))))

    def complain(self, error: SymreplError) -> None:
        self.problems[str(error)] = None
        if str(error) not in self._reported:
            self._reported.add(str(error))
            self._on_error(error)

    def _discover(self) -> Iterator[Entry]:
        for file in self._files(self._paths):
            if _is_bundle(file):
                yield from filter(None, [self.add(file)])
                continue
            if self._in_file.get(file, [None])[0] != stamp(file):
                self._read(file, False, stamp(file))
            for found in self._in_file[file][1]:
                if isinstance(found, SymreplError):
                    self.complain(found)
                else:
                    yield self._enter(found, file, False)

    def _files(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            files = []
            for file in files_in([path], (SUFFIX, *TRACE_SUFFIXES)):
                if isinstance(file, SymreplError):
                    self.complain(file)
                else:
                    files.append(file)
            yield from sorted(files, key=lambda file: -stamp(file) if file.suffix == SUFFIX else 0)

    def _forks(self) -> Iterator[Entry]:
        for file in self._places_of_forks():
            # What else lies beside a run is none of its business, also where it is damaged.
            if file in self._bundles or file.parent.name == FORKS_FOLDER or _id_of(file):
                yield from (entry for entry in [self.add(file)] if entry and entry.parent)

    def _places_of_forks(self) -> Iterator[Path]:
        """`forks`, and any other folder into which they were sorted."""
        return (file for folder in dict.fromkeys(self._folders) for file in sorted(folder.glob(f"*/*{SUFFIX}")))

    def _with_ancestors(self, entries: list[Entry]) -> list[Entry]:
        seen = {entry.id for entry in entries}
        for entry in entries:
            if entry.parent and entry.parent.id not in seen:
                seen.add(entry.parent.id)
                entries += filter(None, [self._parent(entry.parent.id, entry.file.parent)])
        return entries

    def _parent(self, run_id: str, beside: Path) -> Entry | None:
        """A file whose name ends with another run's id is not opened."""
        for folder in dict.fromkeys([beside, beside / "..", *self._folders]):
            for file in folder.resolve().glob(f"*{SUFFIX}"):
                named = BUNDLE_NAME.search(file.name)
                if (named is None or named[1] == run_id) and _id_of(file) == run_id:
                    return self.add(file)
        return None

    def _read_file(self, file: Path, as_bundle: bool, modified: int) -> dict[str, Trace]:
        if as_bundle:
            bundle = read_bundle(file, self.screenshots.sieve)
            trace = to_trace(without_secrets(bundle, ThoroughSecrets()) if self._for_sharing else bundle)
            return {trace.id: trace}
        found = list(traces_in([file]))
        self._in_file[file] = modified, [each.id if isinstance(each, Trace) else each for each in found]
        return {each.id: each for each in found if isinstance(each, Trace)}

    def _enter(self, run_id: str, file: Path, as_bundle: bool, parent: Parent | None = None) -> Entry:
        """Two logs may each have a run "1", whereas two bundles with one id are copies."""
        key = re.sub(r"[^\w-]", "_", run_id[:100], flags=re.ASCII)
        taken = self._entries.get(key)
        if key != run_id or not key or (taken and taken.file != file and not (as_bundle and taken.is_bundle)):
            key += "-" + hashlib.sha256(ascii((run_id, as_bundle or str(file))).encode()).hexdigest()[:8]
        return self._entries.setdefault(key, Entry(key, run_id, file, as_bundle, parent))


def with_descendants(runs: Iterable[Entry], forks: Iterable[Entry]) -> list[Entry]:
    """The runs, then those of the forks that descend from them, generation by generation."""
    children: dict[str, list[Entry]] = {}
    for fork in forks:
        if fork.parent:
            children.setdefault(fork.parent.id, []).append(fork)
    family = list(runs)
    for entry in family:
        family += children.pop(entry.id, ())
    return family


def stamp(file: Path) -> int:
    """Changes when the file does. One that cannot be read has none: reading it will say why."""
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0


def _header(file: Path) -> Header:
    return read_bundle(file, lambda frames: itertools.islice(frames, 1)).header


def _id_of(file: Path) -> str | None:
    try:
        return _header(file).id
    except SymreplError:
        return None


def _is_bundle(file: Path) -> bool:
    try:
        return is_bundle(file)
    except OSError:
        return False
