"""Everything that the page can ask for, by name."""

import contextlib
import functools
import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.frames import SUFFIX, is_bundle
from symrepl._diagnose.contrast import Contrast, Peers
from symrepl._formats.files import TRACE_SUFFIXES
from symrepl._store.reports import reports_folder
from symrepl._store.runs import files_in, path_of
from symrepl._trace import Json, Trace
from symrepl._trace.comparison import compare
from symrepl._viewer.catalog import Catalog, Entry, stamp, with_descendants
from symrepl._viewer.reports import Report, Reports, reports_in
from symrepl._viewer.runs import RunView, differences, task_key

OPENING = "~opening"
"""After a run's key: only its first steps."""
_LONG_BUNDLE = 256 * 1024
_LOOK_AHEAD = 200
_PEERS_READ = 1000
_SECONDS_A_BATCH = 0.25


class Documents:
    """The JSON that the page asks for, made from a catalog's runs and the reports."""

    def __init__(self, catalog: Catalog, reports: Reports) -> None:
        self.catalog, self.reports = catalog, reports
        self._views = functools.lru_cache(3)(self._view)
        self._rows: dict[str, Json] = {}
        self._peers = functools.lru_cache(1)(self._read_peers)
        self._version, self._next_look = "", 0.0

    def get(self, name: str) -> Json:
        kind, *parts = name.split("/")
        makers: dict[tuple[str, int], Callable[..., Json]] = {
            ("start", 0): self.start,
            ("runs", 1): lambda start: self._batch(_number(start)),
            ("stamps", 0): self._stamps,
            ("row", 1): lambda key: self.row(self.catalog.find(key)),
            ("first", 1): lambda key: self._first(self.catalog.find(key)),
            ("run", 1): self.outline,
            ("steps", 2): lambda key, page: self.view(key).page(_number(page)),
            ("forks", 1): lambda key: self.tree(self.catalog.find(key), self.catalog.bundles()),
            ("diff", 2): self.diff,
            ("image", 1): self.catalog.screenshots.url,
            ("reports", 0): lambda: self.reports.about(self.catalog),
        }
        if (make := makers.get((kind, len(parts)))) is None:
            raise SymreplError(f"The viewer has nothing called {name}.")
        return make(*parts)

    def start(self) -> Json:
        """Where the page opens: at a report that was named, at the only run, or at the list."""
        if self.reports.named:
            return {"home": ["report", self.reports.named[0].key] if len(self.reports.named) == 1 else ["reports"]}
        roots = (entry for entry in itertools.islice(self.catalog.given(), _LOOK_AHEAD) if entry.parent is None)
        few = list(itertools.islice(roots, 2)) or list(itertools.islice(self.catalog.given(), 2))
        return {"home": ["run", few[0].key] if len(few) == 1 else ["runs"]}

    def version(self, at_once: bool = False) -> str:
        """Changes when a file does. The files are looked at for no more than a twentieth of the time."""
        if at_once or time.monotonic() > self._next_look:
            began = time.monotonic()
            stamps = [(str(file), stamp(file)) for file in (*self.catalog.files(), *sorted(self.reports.kept()))]
            version = hashlib.sha256(ascii(stamps).encode()).hexdigest()[:16]
            self._next_look = began + 20 * (time.monotonic() - began)
            if version != self._version:
                self._version = version
                self.catalog.rescan()
        return self._version

    def outline(self, key: str) -> Json:
        """A failure is contrasted with the passing runs of its task, as `diagnose` does."""
        view = self.view(key)
        if view.trace.outcome == "passed" or view.trace.parent or key.endswith(OPENING):
            return view.outline(Contrast())
        peers, passing = self._peers(self._version)
        contrast, task = peers.contrast(view.trace), task_key(view.trace)
        alike = [row for row in passing if row["task_key"] == task and row["id"] in contrast.passing]
        tools = set(view.tools)
        beside = min(alike, key=lambda row: len(tools ^ set(row["tools"])), default=None)
        return view.outline(contrast) | {"contrast": beside and {"beside": beside["key"], **differences(contrast)}}

    def view(self, key: str) -> RunView:
        entry = self.catalog.find(key.removesuffix(OPENING))
        return self._views(entry, key.endswith(OPENING) and entry.is_bundle, stamp(entry.file))

    def row(self, entry: Entry) -> Json | None:
        """None for a run that cannot be read."""
        version = str(stamp(entry.file))
        if self._rows.get(entry.key, {}).get("stamp") != version:
            try:
                self._rows[entry.key] = self.view(entry.key).row() | {"stamp": version}
            except SymreplError as error:
                self.catalog.complain(error)
                return None
        return self._rows[entry.key]

    def tree(self, entry: Entry, bundles: Sequence[Entry]) -> list[Json]:
        """The rows of the run's oldest ancestor here, and of all that descends from it."""
        by_id = {each.id: each for each in bundles}
        while entry.parent and entry.parent.id in by_id:
            entry = by_id.pop(entry.parent.id)
        family = with_descendants(
            [entry], sorted((each for each in bundles if each != entry), key=lambda fork: fork.id)
        )
        return [unlisted(row) for row in map(self.row, family) if row] if len(family) > 1 else []

    def diff(self, a: str, b: str) -> Json:
        """Only which steps differ, and in what: the page has their text."""
        found = compare(self.view(a).trace, self.view(b).trace)
        pairs = [
            {"status": pair.status, "a": pair.a, "b": pair.b, "fields": [change.field for change in pair.changes]}
            for pair in found.steps[found.first_difference or 0 :]
        ]
        return {"first_difference": found.first_difference, "pairs": [] if found.first_difference is None else pairs}

    def _read_peers(self, version: str) -> tuple[Peers, list[Json]]:
        """With the rows of the runs that passed. A long list is read no further than the page has asked for it."""
        given = list(itertools.islice(self.catalog.given(), max(_PEERS_READ, len(self._rows))))
        passing = list[Json]()

        def traces() -> Iterator[Trace]:
            for entry in given if len(given) > 1 else ():
                if (row := self.row(entry)) and row["outcome"] == "passed" and entry.parent is None:
                    passing.append(row)
                    yield self.catalog.trace(entry)

        return Peers(traces()), passing

    def _stamps(self) -> Json:
        """By which the page tells which of its rows are out of date."""
        stamps = [(entry.key, str(stamp(entry.file))) for entry in self.catalog.given()]
        return {"stamps": stamps, "problems": [*self.catalog.problems]}

    def _first(self, entry: Entry) -> Json:
        """The key to show first: a long bundle's opening stands in while the whole is read and diagnosed."""
        is_new = entry.key not in self._rows
        is_long = entry.is_bundle and entry.file.exists() and entry.file.stat().st_size > _LONG_BUNDLE
        return entry.key + OPENING * (is_new and is_long)

    def _batch(self, start: int) -> Json:
        """As many rows as can be made at once, so that a long list begins to show."""
        rows, deadline = [], time.monotonic() + _SECONDS_A_BATCH
        following = None
        for position, entry in enumerate(self.catalog.given(start), start + 1):
            rows.append(self.row(entry))
            if time.monotonic() > deadline:
                following = position
                break
        return {"rows": list(filter(None, rows)), "next": following, "problems": [*self.catalog.problems]}

    def _view(self, entry: Entry, opening: bool, modified: int) -> RunView:
        if opening:
            return RunView(entry.key + OPENING, self.catalog.opening(entry), self.catalog.screenshots, partial=True)
        return RunView(entry.key, self.catalog.trace(entry), self.catalog.screenshots)


def _number(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise SymreplError(f"{text} is no position in a list.")
    return int(text)


def unlisted(row: Json) -> Json:
    """The row of a run that the list does not show, and so does not search."""
    return {name: value for name, value in row.items() if name != "words"} | {"unlisted": True}


@contextlib.contextmanager
def open_documents(
    paths: Sequence[Path], on_error: Callable[[SymreplError], None], for_sharing: bool = False
) -> Iterator[Documents]:
    """With no paths, all that was recorded and reported. With only reports, the runs that they name."""
    home = load_settings().dir
    if not paths and not home.is_dir():
        raise SymreplError(
            f"Nothing has been recorded in {home}. Put @symrepl.record on your program's main function and run it, "
            "or try `symrepl demo --out symrepl-demo && symrepl view symrepl-demo`."
        )
    named, runs = list[Report](), list[Path]()
    for path in map(path_of, paths or [home]):
        try:
            found = _as_reports(path)
        except (SymreplError, OSError) as error:
            on_error(SymreplError(str(error)))
            continue
        named += found
        runs += [] if found else [path]
    runs = runs or [file for report in named for file in report.files]
    folders = [home, *(path for path in runs if path.is_dir())]
    # A folder may be a project, or the place of its bundles.
    folders += [folder / ".symrepl" / "bundles" for folder in folders[1:]]
    reports = Reports(named, list(map(reports_folder, folders)), show_all=not paths)
    catalog = Catalog(runs, folders, on_error, for_sharing=for_sharing)
    with contextlib.closing(catalog.screenshots):
        if not named and next(catalog.given(), None) is None and not reports.about(catalog):
            raise SymreplError("There is no run to show.")
        yield Documents(catalog, reports)


def _as_reports(path: Path) -> list[Report]:
    """A folder with no runs of its own, as `patch` leaves one, stands for the reports that are kept in it."""
    if not path.is_dir():
        return reports_in(path) if path.is_file() and not is_bundle(path) else []
    kept = [file for home in (path, path / ".symrepl" / "bundles") for file in reports_folder(home).glob("*.json")]
    if not kept or isinstance(next(files_in([path], (SUFFIX, *TRACE_SUFFIXES))), Path):
        return []
    return [report for file in sorted(kept, reverse=True) for report in reports_in(file)]
