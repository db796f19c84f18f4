"""Scratch copies of a project: of its files as they are now, or as git holds them."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from symrepl._project.files import is_installed
from symrepl._project.git import git

_PREFIX = "symrepl-scratch-"
_NOT_COPIED = (".git", ".symrepl", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".tox")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder that only this user can read. It is removed afterwards or, after a kill, by `clear_abandoned`."""
    # No TemporaryDirectory: its exit handler would run among the program's own, and so through the scratch layer.
    top = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    with _locked(top):
        try:
            (top / "in-use").mkdir()  # Only now, so that whoever sees it finds the lock taken.
            yield top / "in-use"
        finally:
            _remove(top)


def clear_abandoned() -> None:
    """Remove this user's scratch folders whose process has ended."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/in-use"):
        with contextlib.suppress(OSError), _locked(folder.parent) as is_free:
            if is_free and not folder.parent.is_symlink() and folder.parent.stat().st_uid == os.getuid():
                _remove(folder.parent)


def _remove(top: Path) -> None:
    for parent, folders, _ in os.walk(top):  # A run may have made a folder read-only.
        for folder in (Path(parent, name) for name in folders):
            with contextlib.suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Whether the lock was free. The system releases it when the process ends, in whatever way."""
    with contextlib.ExitStack() as stack:
        is_free = False
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_free = True
        yield is_free


@contextlib.contextmanager
def scratch_copy(project: Path) -> Iterator[Path]:
    """A copy of the project as it is now, removed afterwards. See `copy_tree`."""
    with scratch_folder() as folder:
        yield copy_tree(project, folder / (project.resolve().name or "project"))


def copy_tree(project: Path, copy: Path) -> Path:
    """Copy all but git's folder, bundles' folder, caches and environments. A link within the project stays within."""
    project, copy = project.resolve(), copy.resolve()

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if not _is_copied(Path(parent, name), copy)]

    shutil.copytree(project, copy, symlinks=True, ignore=left_out, dirs_exist_ok=True)
    for link in filter(Path.is_symlink, list(copy.rglob("*"))):
        target = Path(os.path.realpath(project / link.relative_to(copy)))
        link.unlink()
        link.symlink_to(copy / target.relative_to(project) if target.is_relative_to(project) else target)
    return copy


def check_out(folder: Path, tree: str, copy: Path, env: Mapping[str, str] | None = None) -> Path:
    """Write a commit or tree of the repository at `folder` as plain files. `copy` stands for the repository's top."""
    copy.mkdir(parents=True, exist_ok=True)
    git_in_copy(folder, tree, copy, ("checkout-index", "--all"), env=env)
    return copy


def git_in_copy(
    folder: Path, tree: str, copy: Path, *commands: tuple[str, ...], env: Mapping[str, str] | None = None
) -> bytes:
    """Run commands with `copy` as the work tree and `tree` in an index of their own. Returns the last one's output."""
    repository = os.fsdecode(git(folder, "rev-parse", "--absolute-git-dir")).rstrip("\r\n")
    with scratch_folder() as scratch:
        places = {"GIT_DIR": repository, "GIT_WORK_TREE": str(copy), "GIT_INDEX_FILE": str(scratch / "index")}
        return [git(copy, *command, env={**(env or {}), **places}) for command in (("read-tree", tree), *commands)][-1]


def _is_copied(path: Path, copy: Path) -> bool:
    is_ordinary = path.is_symlink() or path.is_dir() or path.is_file()
    return is_ordinary and path.name not in _NOT_COPIED and path not in (copy, copy.parent) and not is_installed(path)
