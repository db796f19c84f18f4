"""From the paths that a user names to the documents of their page."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.frames import SUFFIX, is_bundle
from symrepl._formats import TRACE_SUFFIXES
from symrepl._store.reports import reports_folder
from symrepl._store.runs import files_in, path_of
from symrepl._viewer.catalog import Catalog
from symrepl._viewer.documents import Documents
from symrepl._viewer.reports import Report, Reports, reports_in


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
