"""A copy of the project's files, such as those of a commit, and importing from it in place of the original."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._engine.plan import Checkout
from symrepl._engine.record.setting import COMMIT_VARIABLE
from symrepl._project.files import OWN_PACKAGES, is_library
from symrepl._project.git import git_line, git_names
from symrepl._project.scratch import check_out, scratch_folder


def full_commit(name: str) -> str | None:
    """None where this repository does not have it. The name comes from a bundle, so it must not pass for an option."""
    if not re.fullmatch(r"\w[\w./+-]*", name):
        return None
    return git_line(Path(), "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")


def changed_files(commit: str) -> list[str]:
    return git_names(Path(), "diff", "--name-only", "-z", commit, "--")


@contextlib.contextmanager
def recorded_code(bundle: Bundle) -> Iterator[Checkout]:
    recorded, repository = bundle.header.setting.commit, git_line(Path(), "rev-parse", "--show-toplevel")
    if recorded is None:
        raise SymreplError(
            f"{bundle.path} names no commit, as it was recorded outside a git repository. Check out that code "
            f"yourself; for later runs, set {COMMIT_VARIABLE} where you record."
        )
    if repository is None:
        raise SymreplError(f"--recorded-code needs git and the project's repository, and {Path.cwd()} is in none.")
    if (commit := full_commit(recorded)) is None:
        raise SymreplError(
            f"{bundle.path} was recorded at the commit {recorded}, which is not in this repository. Fetch it "
            "(`git fetch`, with --unshallow in a shallow clone), or leave --recorded-code out to run today's code."
        )
    with code_at(commit) as checkout:
        yield checkout


@contextlib.contextmanager
def code_at(commit: str) -> Iterator[Checkout]:
    """Written through an index of its own, so the repository is not touched and none of its hooks runs."""
    with scratch_folder() as scratch:
        root = Path(git_line(Path(), "rev-parse", "--show-toplevel") or "").resolve()
        copy = check_out(root, commit, scratch / root.name)
        folder = Path.cwd().relative_to(root)
        if not (copy / folder).is_dir():
            raise SymreplError(f"The commit {commit[:12]} has no folder {folder}. Run this from the program's folder.")
        for place in (folder, *folder.parents):  # A fork takes its secrets from there.
            if (root / place / ".env").is_file() and not os.path.lexists(copy / place / ".env"):
                (copy / place / ".env").symlink_to(root / place / ".env")
        yield Checkout(repository=str(root), copy=str(copy), commit=commit)


def move_into(checkout: Checkout) -> None:
    """For good: this process imports nothing more from the repository itself."""
    folder = Path.cwd().relative_to(checkout.repository)
    os.chdir(checkout.copy)
    shadow(Path(checkout.repository), ())
    os.chdir(folder)
    os.environ[COMMIT_VARIABLE] = checkout.commit


def shadow(original: Path, import_path: Sequence[str]) -> tuple[str, ...]:
    """From now on the working folder stands in for `original`. Returns `import_path` as it applies there."""
    finder = _Copy(original, Path.cwd())
    # The original's folders stay on the path, since symrepl itself may lie in one; the finder leads away from them.
    sys.path[:] = finder.with_copies(sys.path)
    sys.meta_path.insert(0, finder)
    return finder.with_copies(import_path)


class _Copy:
    """An import finder that leads from the original project to its copy."""

    def __init__(self, original: Path, copy: Path) -> None:
        self._original = original
        self._copy = copy
        self._finders = list(sys.meta_path)

    def with_copies(self, places: Sequence[str]) -> tuple[str, ...]:
        return tuple(str(each) for place in places for each in (self._copy_of(place), place) if each)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] in OWN_PACKAGES:
            return None
        # Only the finders of files: the others hook into imports, and expect to be asked once.
        finders = (finder for finder in self._finders if not type(finder).__module__.startswith("wrapt"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        file = self._copy_of(spec.origin) if spec and spec.has_location and spec.origin else None
        if spec is None or file is None:
            return None
        folder = file.parents[1] if spec.submodule_search_locations else file.parent
        if copied := PathFinder.find_spec(name, [str(folder)]):
            return copied
        raise ModuleNotFoundError(f"No module named {name!r} in this copy of {self._original}", name=name)

    def _copy_of(self, place: str) -> Path | None:
        path = Path(place).resolve()
        if is_library(str(path)) or path.is_relative_to(self._copy) or not path.is_relative_to(self._original):
            return None
        return self._copy / path.relative_to(self._original)
