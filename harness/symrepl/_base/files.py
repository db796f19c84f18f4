"""Writing files whole or not at all, and making the folders that hold what quotes a run."""

import codecs
import contextlib
import functools
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import ANALYSES_FOLDER, FORKS_FOLDER, STATE_FOLDER, load_settings

_OWN_FOLDER = ".symrepl"
_OWN_ENTRIES = ("*.symrepl", FORKS_FOLDER, ANALYSES_FOLDER, STATE_FOLDER)
_IGNORE_HEADING = "# Written by symrepl: these files quote recorded runs."


def write_whole(file: Path, content: str | bytes, *, private: bool = False) -> None:
    """Replace `file` in one step, as `replacing` does. Text is written as UTF-8, with its line ends as they are."""
    with replacing(file, private=private) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


@contextlib.contextmanager
def replacing(file: Path, *, private: bool = False) -> Iterator[Path]:
    """An empty draft that becomes `file` when the block ends. If the block raises, `file` stays as it was.

    A link is followed, and a file that exists keeps its mode and owner. A `private` file is for its owner alone.
    Missing folders are made. An `OSError` becomes a `SymreplError` that names the file.
    """
    target = Path(os.path.realpath(file))
    draft = target.with_name(f".symrepl-{os.urandom(6).hex()}.tmp")
    try:
        before = target.stat() if target.exists() else None
        if before and not stat.S_ISREG(before.st_mode):
            raise SymreplError(f"{file} is not a file. Name a file to write.")
        if before and not os.access(target, os.W_OK):
            raise SymreplError(f"{file} is read-only, so it was not written. Change its mode, or name another file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(0o600 if private or before else 0o666, exist_ok=False)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if before and not private:
            with contextlib.suppress(OSError, AttributeError):  # Only root may give a file away.
                os.chown(draft, before.st_uid, before.st_gid)
            draft.chmod(stat.S_IMODE(before.st_mode))
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SymreplError(
            f"Cannot write {file}: {error.strerror or error}. It was left as it was. Check its folder and its disk."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def is_draft(name: str) -> bool:
    """Whether `replacing` made the file of this name. A process that is killed meanwhile leaves it behind."""
    return re.fullmatch(r"\.symrepl-[0-9a-f]{12}\.tmp", name) is not None


def make_private(folder: Path) -> None:
    """Make a folder that only its owner can read, and that git ignores. One that exists keeps its mode."""
    folder = folder.absolute()
    if own := _own_folder_of(folder):
        _make(folder)
        _hide_from_git(own)
        return
    store = load_settings(on_mistake=lambda mistake: None).dir.absolute()
    if folder != store and folder.is_relative_to(store) and not (store / ".gitignore").exists():
        make_private(store)  # While it may still be empty, and so all symrepl's.
    is_new = _make(folder)
    if folder.is_relative_to(store):
        _hide_from_git(store)
        if is_new and folder != store and not _ignores_all(store):
            _hide_from_git(folder)
    elif is_new:
        _hide_from_git(folder)


@functools.lru_cache(maxsize=16)
def _own_folder_of(folder: Path) -> Path | None:
    return Path(*folder.parts[: folder.parts.index(_OWN_FOLDER) + 1]) if _OWN_FOLDER in folder.parts else None


@contextlib.contextmanager
def claimed(lock: Path, when_taken: str) -> Iterator[None]:
    """Make the lock's folder, as `make_private` does, and keep other commands out of it."""
    from filelock import FileLock, Timeout  # Recording has no use for it.

    try:
        make_private(lock.parent)
        held = FileLock(lock, mode=0o600).acquire(blocking=False)
    except Timeout:
        raise SymreplError(when_taken) from None
    except OSError as error:
        raise SymreplError(f"Cannot keep runs in {lock.parent}: {error.strerror}. Name another folder.") from None
    with held:
        yield


def _ignores_all(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        return b"*" in (folder / ".gitignore").read_bytes().split()
    return False


def _make(folder: Path) -> bool:
    """Whether it was missing."""
    if folder.is_dir():
        return False
    if folder.parent != folder and not folder.parent.exists():
        _make(folder.parent)
    folder.mkdir(0o700, exist_ok=True)
    return True


def _hide_from_git(folder: Path) -> None:
    """All of it or, where the user keeps other files there, only symrepl's. The user's own rules follow, and so win."""
    file = folder / ".gitignore"
    with contextlib.suppress(OSError, SymreplError):
        theirs = file.read_bytes().removeprefix(codecs.BOM_UTF8) if file.exists() else b""
        if _IGNORE_HEADING.encode() in theirs or b"*" in theirs.split() or file.is_symlink():
            return
        entries = (entry for entry in folder.iterdir() if theirs or entry != file)  # A full disk leaves it empty.
        is_ours = folder.name == _OWN_FOLDER or all(any(map(entry.match, _OWN_ENTRIES)) for entry in entries)
        rules = ["*"] if is_ours else [f"/{entry}" for entry in _OWN_ENTRIES]
        ours = "\n".join([_IGNORE_HEADING, *rules, ""]).encode()
        if theirs:
            write_whole(file, ours + b"\n" + theirs)
        else:  # Not through a draft, which a process that records beside this one would take for the user's file.
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as ignore:
                ignore.write(ours)
