"""The runs that a user has: bundles and other tools' traces, in files and folders."""

import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from symrepl._bundle.frames import SUFFIX, is_bundle
from symrepl._bundle.reader import Bundle, append_label, read_bundle
from symrepl._bundle.records import Label
from symrepl._bundle.tracing import to_trace
from symrepl._errors import SymreplError
from symrepl._settings import ANALYSES_FOLDER, FORKS_FOLDER, load_settings
from symrepl._trace import Trace
from symrepl._trace.comparison import Diff, compare

RunName = str | os.PathLike[str] | Trace
"""A file, the end of a recorded run's id, or a run that was loaded."""
_MIN_ID = 4


def path_of(run: RunName) -> Path:
    if not isinstance(run, str | os.PathLike | Trace):
        raise SymreplError(
            f"A run is named by its file, its id or a Trace, not a {type(run).__name__}. Save it as JSON."
        )
    path = Path(run.source if isinstance(run, Trace) else run)
    if path.exists() or len(path.parts) != 1 or len(path.name) < _MIN_ID:
        return path
    found = sorted(load_settings().dir.rglob(f"*{glob.escape(path.name)}{SUFFIX}"))
    if len(found) > 1:
        raise SymreplError(f"The ids of {len(found)} runs end with {path}. Give more of the id, or the file's path.")
    return found[0] if found else path


def load(path: RunName) -> Trace:
    """Read one run from a bundle, or from another tool's trace."""
    if isinstance(path, Trace):
        return path
    first, *others = itertools.islice(load_all(path), 2)
    if others:
        raise SymreplError(f"{path} holds several runs. Name one as FILE#ID, or use symrepl.load_all.")
    return first


def load_all(*paths: RunName, on_error: Callable[[SymreplError], object] | None = None) -> Iterator[Trace]:
    """Read every run in these files and folders. A bad file or record raises, unless `on_error` takes its error."""
    for found in traces_in(map(path_of, paths)):
        if not isinstance(found, SymreplError):
            yield found
        elif on_error is None:
            raise found
        else:
            on_error(found)


def label(bundle: RunName, *, passed: bool, reason: str | None = None) -> Trace:
    """Add an outcome that was learnt after the run. The last label stands."""
    return to_trace(append_label(path_of(bundle), Label(outcome="passed" if passed else "failed", reason=reason)))


def diff(a: RunName, b: RunName) -> Diff:
    """Compare two runs step by step."""
    return compare(load(a), load(b))


def traces_in(paths: Iterable[Path]) -> Iterator[Trace | SymreplError]:
    """A file that cannot be read gives its error, and the rest are still read."""
    from symrepl._formats import TRACE_SUFFIXES, read_traces  # A replay has no use for them.

    for file in files_in(paths, (SUFFIX, *TRACE_SUFFIXES)):
        if isinstance(file, SymreplError):
            yield file
        elif not file.exists() and (whole := Path(str(file).partition("#")[0])).is_file():
            yield _pick(whole, str(file).partition("#")[2])
        elif _is_foreign(file):
            yield from read_traces(file)
        else:
            bundle = _caught(read_bundle, file)
            yield bundle if isinstance(bundle, SymreplError) else to_trace(bundle)


def _pick(file: Path, run_id: str) -> Trace | SymreplError:
    runs = (found for found in traces_in([file]) if isinstance(found, Trace) and found.id == run_id)
    return next(runs, None) or SymreplError(
        f"{file} has no run with the id {run_id}. `symrepl show {file}` lists them."
    )


def bundles_in(paths: Iterable[Path]) -> Iterator[Bundle | SymreplError]:
    for file in files_in(paths, (SUFFIX,)):
        yield file if isinstance(file, SymreplError) else _caught(read_bundle, file)


def files_in(paths: Iterable[Path], suffixes: tuple[str, ...]) -> Iterator[Path | SymreplError]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif files := sorted(_walk(path, suffixes)):
            yield from files
        else:
            yield SymreplError(
                f"{path} holds no runs. Put @symrepl.record on your program's main function, and run it."
            )


def _walk(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """symrepl's own runs are left out, unless their folder is the one that was named."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _holds_runs(name)]
        yield from (Path(parent, name) for name in names if _has_suffix(name, suffixes))


def _has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    """A rotated log, such as `app.jsonl.1.gz`, counts."""
    return not name.startswith(".") and re.sub(r"[.-][\d-]+(?=$|\.gz$)", "", name.lower()).endswith(suffixes)


def _holds_runs(folder: str) -> bool:
    hidden = folder.startswith(".") and folder != ".symrepl"
    return not hidden and folder not in (FORKS_FOLDER, ANALYSES_FOLDER, "__MACOSX", "node_modules")


def _is_foreign(file: Path) -> bool:
    try:
        return not is_bundle(file)
    except OSError:  # Reading it as a bundle will say what is wrong.
        return False


def _caught(read: Callable[[Path], Bundle], file: Path) -> Bundle | SymreplError:
    try:
        return read(file)
    except SymreplError as error:
        return error
