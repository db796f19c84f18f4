"""Scratch copies of the repository: to run, to test, and for a proposer to edit."""

import contextlib
import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._formats.tasks import Task
from symrepl._patcher import guards
from symrepl._patcher.answers import Answers
from symrepl._patcher.outline import outline
from symrepl._patcher.repository import OWN_IDENTITY, Store, git
from symrepl._patcher.results import Options, RejectedError
from symrepl._patcher.withholding import Masks, files_under, find_withheld, mask, unmask

_SCRATCH = (".log", ".bak", ".orig", ".rej", ".swp")
"""A new file with such an ending is left over from the proposer's work."""


@dataclass(frozen=True)
class Draft:
    """A proposer's checkout, as it was handed over."""

    folder: Path
    tree: str
    masks: Masks
    digests: dict[Path, str]


class Workspace:
    """Every copy is a temporary folder whose name begins with `label`, so that those of a crash can be found."""

    def __init__(self, store: Store, options: Options, tasks: Sequence[Task], label: str) -> None:
        self.store = store
        self.base = store.tree_of(store.repository.head)
        self._options = options
        self._label = f"symrepl-patch-{label}-"
        for leftover in Path(tempfile.gettempdir()).glob(f"{self._label}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        self._answers = Answers(tasks)
        with self.copy(self.base) as folder:
            self.code = outline(folder, options.target, options.limits.check)
            self.withheld = find_withheld(folder, self.code, self._answers, options.tasks.read_bytes())
            files = list(files_under(folder))
        has_tests = any(path.match("test_*.py") or path.match("*_test.py") for path in files)
        python = "python" if options.sandbox else shlex.quote(sys.executable)
        found = f"{python} -m pytest -q -x" if has_tests else ""
        self.test_command = found if options.test is None else options.test
        of_tests = [str(path) for path in files if {str(path), f"./{path}"} & set(self.test_command.split())]
        self._protect = (*options.protect, *(path for path in of_tests if Path(path) not in self.code.program_files))
        folder = store.repository.folder
        task_file = {options.tasks.relative_to(folder)} if options.tasks.is_relative_to(folder) else set()
        self._untouchable = self.withheld.files | task_file

    @contextlib.contextmanager
    def copy(self, tree: str) -> Iterator[Path]:
        """The program's folder in a whole copy of the repository."""
        with self._scratch() as scratch:
            yield self.store.export(tree, scratch / "checkout")

    @contextlib.contextmanager
    def to_run(self, tree: str) -> Iterator[Path]:
        with self.copy(tree) as folder:
            for path in self.withheld.unused:
                (folder / path).unlink()
            yield folder

    @contextlib.contextmanager
    def draft(self, tree: str) -> Iterator[Draft]:
        """Only the program's folder, without what is withheld, as a new repository that has no history."""
        with self._scratch() as scratch:
            folder = scratch / "checkout"
            with self.copy(tree) as whole:
                whole.rename(folder)
            code = outline(folder, self._options.target, self._options.limits.check)
            # Bytecode that was committed by mistake holds the check.
            for path in (*self._untouchable, *folder.rglob("__pycache__/*.pyc")):
                (folder / path).unlink(missing_ok=True)
            masks = mask(folder, code)
            git(folder, "init", "-q", "--template=")
            git(folder, "add", "--all")
            git(folder, "commit", "-q", "--no-gpg-sign", "--allow-empty", "-m", "Start", env=OWN_IDENTITY)
            yield Draft(folder, tree, masks, _digests(folder))

    def take(self, draft: Draft) -> str:
        """The tree that has the proposer's changes, with all that was withheld back in place."""
        now = _digests(draft.folder)
        now = {path: digest for path, digest in now.items() if path in draft.digests or path.suffix not in _SCRATCH}
        changed = [path for path in draft.digests | now if draft.digests.get(path) != now.get(path)]
        with self._scratch() as scratch:
            folder = self.store.export(draft.tree, scratch / "checkout")
            for path in sorted(changed, key=now.__contains__):
                theirs, ours = draft.folder / path, folder / path
                if theirs.is_symlink() or ours.is_symlink():
                    raise RejectedError(f"it changes the link {path}")
                content = unmask(path, theirs.read_bytes() if path in now else None, draft.masks)
                if content is None:
                    ours.unlink()
                elif ".symrepl" not in path.parts:  # The proposer has tried the program.
                    shutil.rmtree(ours, ignore_errors=True)
                    ours.parent.mkdir(parents=True, exist_ok=True)
                    ours.write_bytes(content)
                    shutil.copymode(theirs, ours)
            return self.store.snapshot(draft.tree, scratch / "checkout")

    def guard(self, old: str, new: str) -> None:
        """Raise where the step from one tree to the other breaks a rule."""
        changed = [Path(name) for name in self.store.changed(old, new)]
        guards.guard_paths(changed, self._untouchable, self._protect)
        # From the start, so that answers cannot come in a few each round.
        guards.guard_text(self.store.diff(self.base, new), self._answers, self._untouchable | {self._options.tasks})
        with self.copy(new) as folder:
            edited = outline(folder, self._options.target, self._options.limits.check)
        guards.guard_code(self.code, edited, changed)

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix=self._label, ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()


def _digests(folder: Path) -> dict[Path, str]:
    def digest(file: Path) -> str:
        if file.is_symlink():
            return str(file.readlink())
        return f"{hashlib.sha256(file.read_bytes()).hexdigest()} {os.access(file, os.X_OK)}"

    files = (path for path in files_under(folder) if (folder / path).is_file() or (folder / path).is_symlink())
    return {path: digest(folder / path) for path in files}
