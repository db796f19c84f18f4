"""The runs that a user has: bundles and other tools' traces, in files and folders."""

import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import ANALYSES_FOLDER, FORKS_FOLDER, load_settings
from symrepl._bundle.frames import SUFFIX, is_bundle
from symrepl._bundle.reader import Bundle, append_label, read_bundle
from symrepl._bundle.records import Label
from symrepl._bundle.secrets import as_stored
from symrepl._bundle.tracing import to_trace
from symrepl._bundle.values import plain
from symrepl._trace import Json, Trace
from symrepl._trace.comparison import Diff, compare
from symrepl._trace.conversations import Conversation, by_conversation, turns_of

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


def file_of(run: Path) -> Path:
    """Without the `#ID` that names one of a file's runs."""
    return run if run.exists() else Path(str(run).partition("#")[0])


def load(path: RunName, *, conversation: bool = False) -> Trace:
    """Read one run from a bundle, or from another tool's trace.

    With `conversation`, `path` is a conversation's id or one of its bundles, and all its turns are read as one run.
    """
    if conversation:
        return one_conversation([path]).as_run()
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


def conversations_in(names: Iterable[RunName]) -> list[Conversation]:
    """A name is a conversation's id, one of its bundles, or a folder to look in. Folders alone give all in them."""
    folders, beside, ids = list[Path](), list[Path](), list[str]()
    # Each id as it was typed, by its redacted form. Bundles from before a redaction pattern hold it as typed.
    typed: dict[str, str] = {}
    for name in names:
        if (path := path_of(name)).is_dir():
            folders.append(path)
        elif not path.is_file():
            ids.append(as_stored(str(name)))
            typed[ids[-1]] = str(name)
        elif (named := read_bundle(path)).header.parent is not None:
            raise SymreplError(f"{path} is a fork. Name a recorded turn, or leave --conversation out.")
        elif named.about.conversation_id is None:
            raise SymreplError(
                f"{path} names no conversation. Give each turn its id as you record, with "
                "symrepl.current_run().describe(conversation_id=…)."
            )
        else:
            ids.append(named.about.conversation_id)
            beside.append(path.parent)
    places = list(dict.fromkeys(folders + beside)) or [load_settings().dir]
    # A bundle that cannot be read is most likely another conversation's. If not, its turn is reported as lost.
    turns = {
        str(bundle.path): bundle
        for bundle in bundles_in(places)
        if isinstance(bundle, Bundle) and bundle.header.parent is None and bundle.about.conversation_id
        if not ids or bundle.about.conversation_id in (*ids, *typed.values())
    }
    conversations = [
        Conversation(
            id=key[0],
            turns=turns_of([(run, arguments_of(turns[run.source])) for run in runs]),
            keeps_failures_only=any(turns[run.source].header.keep == "failures" for run in runs),
        )
        for key, runs in by_conversation(map(to_trace, turns.values())).items()
    ]
    found = {each.id for each in conversations}
    missing = {typed.get(each, each) for each in set(ids) - found} - found
    if missing or not conversations:
        which = f"the conversation {min(missing)}" if missing else "a conversation"
        raise SymreplError(
            f"No bundle in {', '.join(map(str, places))} belongs to {which}. Name one of its bundles, or also the "
            "folder that holds them; `symrepl show --json` gives each run's conversation_id."
        )
    return conversations


def one_conversation(names: Iterable[RunName]) -> Conversation:
    first, *others = conversations_in(names)
    if others:
        raise SymreplError(f"There are {1 + len(others)} conversations here. Name one by its id, such as {first.id}.")
    return first


def arguments_of(bundle: Bundle) -> Json:
    return plain([bundle.header.args, bundle.header.kwargs])


def traces_in(paths: Iterable[Path]) -> Iterator[Trace | SymreplError]:
    """A file that cannot be read gives its error, and the rest are still read."""
    from symrepl._formats.files import TRACE_SUFFIXES, read_traces  # A replay has no use for them.

    for file in files_in(paths, (SUFFIX, *TRACE_SUFFIXES)):
        if isinstance(file, SymreplError):
            yield file
        elif (whole := file_of(file)) != file and whole.is_file():
            yield _pick(whole, str(file).partition("#")[2])
        elif _is_foreign(file):
            yield from read_traces(file)
        else:
            bundle = _bundle_or_error(file)
            yield bundle if isinstance(bundle, SymreplError) else to_trace(bundle)


def _pick(file: Path, run_id: str) -> Trace | SymreplError:
    runs = (found for found in traces_in([file]) if isinstance(found, Trace) and found.id == run_id)
    return next(runs, None) or SymreplError(
        f"{file} has no run with the id {run_id}. `symrepl show {file}` lists them."
    )


def bundles_in(paths: Iterable[Path]) -> Iterator[Bundle | SymreplError]:
    for file in files_in(paths, (SUFFIX,)):
        yield file if isinstance(file, SymreplError) else _bundle_or_error(file)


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


def _bundle_or_error(file: Path) -> Bundle | SymreplError:
    try:
        return read_bundle(file)
    except SymreplError as error:
        return error
