"""Everything that the page can ask for, by name."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.frames import SUFFIX, is_bundle
from symrepl._formats import TRACE_SUFFIXES
from symrepl._store.reports import jsonable, reports_folder
from symrepl._store.runs import files_in, path_of
from symrepl._trace import Json
from symrepl._trace.comparison import compare
from symrepl._viewer.catalog import Catalog, Entry, stamp
from symrepl._viewer.reports import Report, Reports, reports_in
from symrepl._viewer.runs import RunView

OPENING = "~opening"
"""After a run's key: only its first steps."""
_LONG_BUNDLE = 256 * 1024
_LOOK_AHEAD = 200
_SECONDS_A_BATCH = 0.25


class Documents:
    def __init__(self, catalog: Catalog, reports: Reports) -> None:
        self.catalog, self.reports = catalog, reports
        self._views = functools.lru_cache(3)(self._view)
        self._rows: dict[tuple[str, int], Json] = {}

    def get(self, name: str) -> Json:
        match name.split("/"):
            case ["start"]:
                return self.start()
            case ["runs", start] if start.isdecimal():
                return self._batch(int(start))
            case ["first", key]:
                return self._first(self.catalog.find(key))
            case ["run", key]:
                return self.view(key).outline()
            case ["steps", key, page] if page.isdecimal():
                return self.view(key).page(int(page))
            case ["forks", key]:
                return self.tree(self.catalog.find(key), self.catalog.bundles())
            case ["diff", a, b]:
                return self.diff(a, b)
            case ["image", image] if self.catalog.screenshots.named_in(f"[image {image}]"):
                return self.catalog.screenshots.url(image)
            case ["reports"]:
                return self.reports.about(self.catalog)
        raise SymreplError(f"The viewer has nothing called {name}.")

    def start(self) -> Json:
        """Where the page opens: at a report that was named, at the only run, or at the list."""
        self.catalog.rescan()
        if self.reports.named:
            return {"home": ["report", self.reports.named[0].key] if len(self.reports.named) == 1 else ["reports"]}
        roots = (entry for entry in itertools.islice(self.catalog.given(), _LOOK_AHEAD) if entry.parent is None)
        few = list(itertools.islice(roots, 2)) or list(itertools.islice(self.catalog.given(), 2))
        return {"home": ["run", few[0].key] if len(few) == 1 else ["runs"]}

    def view(self, key: str) -> RunView:
        entry = self.catalog.find(key.removesuffix(OPENING))
        return self._views(entry, key.endswith(OPENING) and entry.is_bundle, stamp(entry.file))

    def row(self, entry: Entry) -> Json | None:
        """None for a run that cannot be read."""
        version = entry.key, stamp(entry.file)
        if version not in self._rows:
            try:
                self._rows[version] = self.view(entry.key).row()
            except SymreplError as error:
                self.catalog.complain(error)
                return None
        return self._rows[version]

    def tree(self, entry: Entry, bundles: Sequence[Entry]) -> list[Json]:
        """The rows of the run's oldest ancestor here, and of all that descends from it."""
        by_id = {each.id: each for each in bundles}
        while entry.parent and entry.parent.id in by_id:
            entry = by_id.pop(entry.parent.id)
        children: dict[str, list[Entry]] = {}
        for each in bundles:
            if each.parent and each != entry:
                children.setdefault(each.parent.id, []).append(each)
        family = [entry]
        for member in family:
            family += sorted(children.pop(member.id, ()), key=lambda fork: fork.id)
        return list(filter(None, map(self.row, family))) if len(family) > 1 else []

    def diff(self, a: str, b: str) -> Json:
        """Only which steps differ, and in what: the page has their text."""
        found = compare(self.view(a).trace, self.view(b).trace)
        pairs = [
            {"status": pair.status, "a": pair.a, "b": pair.b, "fields": [change.field for change in pair.changes]}
            for pair in found.steps[found.first_difference or 0 :]
        ]
        return {"first_difference": found.first_difference, "pairs": [] if found.first_difference is None else pairs}

    def _first(self, entry: Entry) -> Json:
        """The key to show first: a long bundle's opening stands in while the whole is read and diagnosed."""
        is_new = (entry.key, stamp(entry.file)) not in self._rows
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
        return {"rows": list(filter(None, rows)), "next": following, "problems": jsonable([*self.catalog.problems])}

    def _view(self, entry: Entry, opening: bool, modified: int) -> RunView:
        if opening:
            return RunView(entry.key + OPENING, self.catalog.opening(entry), self.catalog.screenshots, partial=True)
        return RunView(entry.key, self.catalog.trace(entry), self.catalog.screenshots)


@contextlib.contextmanager
def open_documents(paths: Sequence[Path], on_error: Callable[[SymreplError], None]) -> Iterator[Documents]:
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
    catalog = Catalog(runs, folders, on_error)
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
