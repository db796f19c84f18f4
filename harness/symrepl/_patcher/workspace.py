"""Scratch copies of the repository: to run, to test, and for a proposer to edit, less the tasks and the check."""

import ast
import contextlib
import hashlib
import itertools
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.frames import SUFFIX
from symrepl._formats.tasks import Task
from symrepl._patcher import guards
from symrepl._patcher.outline import Outline, defined_by, outline
from symrepl._patcher.repository import OWN_IDENTITY, Store
from symrepl._patcher.results import Options, RejectedError
from symrepl._project.git import git, git_environment
from symrepl._project.shell import Ended, run_shell
from symrepl._runner.remote.containers import run_command

_SCRATCH = (".log", ".bak", ".orig", ".rej", ".swp")
"""A new file with such an ending is left over from the proposer's work."""
_LITTER = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv", "node_modules", ".DS_Store")
_HIDDEN_CHECK = b"lambda *withheld, **by_symrepl: None"
Masks = Mapping[Path, Mapping[bytes, bytes]]
"""By file, each placeholder and the code that it stands for."""


@dataclass(frozen=True)
class Draft:
    """A proposer's checkout, as it was handed over."""

    folder: Path
    tree: str
    masks: Masks
    digests: dict[Path, str]


class Workspace:
    """The versions of a program as folders. Their names begin with `label`, so that those of a crash can be found."""

    def __init__(self, store: Store, options: Options, tasks: Sequence[Task], label: str) -> None:
        self.store = store
        self.base = store.tree_of(store.repository.head)
        self._options = options
        self._label = f"symrepl-patch-{label}-"
        for leftover in Path(tempfile.gettempdir()).glob(f"{self._label}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        self.answers = guards.Answers(tasks)
        with self.copy(self.base) as folder:
            self.code = outline(folder, options.target, options.limits.check)
            self.withheld = find_withheld(folder, self.code, self.answers, options.tasks.read_bytes())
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

    def masked_diff(self, old: str, new: str) -> str:
        """As a proposer may read it: with placeholders for the check's code."""

        def masked(tree: str) -> str:
            with self._scratch() as scratch:
                folder = self.store.export(tree, scratch / "checkout")
                mask(folder, outline(folder, self._options.target, self._options.limits.check))
                return self.store.snapshot(tree, scratch / "checkout")

        return self.store.diff(masked(old), masked(new))

    def guard(self, old: str, new: str) -> None:
        """Raise where the step from one tree to the other breaks a rule."""
        changed = [Path(name) for name in self.store.changed(old, new)]
        guards.guard_paths(changed, self._untouchable, self._protect)
        # From the start, so that answers cannot come in a few each round.
        guards.guard_text(self.store.diff(self.base, new), self.answers, self._untouchable | {self._options.tasks})
        with self.copy(new) as folder:
            edited = outline(folder, self._options.target, self._options.limits.check)
        guards.guard_code(self.code, edited, changed)

    def try_tests(self, env: Mapping[str, str]) -> str | None:
        """Tests that fail already can reject no edit. Returns a note where those that were found are dropped."""
        if (ended := self._test(self.base, env)).status == 0:
            return None
        problem = f"`{self.test_command}` {_how(ended)} before any edit ({_said(ended) or 'with no output'})"
        if self._options.test is not None:
            raise SymreplError(f"{problem}. Mend that, or give another --test.")
        self.test_command = ""
        return f"{problem}, so edits are not tested with it; name a command with --test"

    def require_tests(self, tree: str, env: Mapping[str, str]) -> None:
        if (ended := self._test(tree, env)).status != 0:
            may_hold_answers = any(map(guards.is_test, self.withheld.files))
            said = "" if may_hold_answers or not _said(ended) else f": {_said(ended)}"
            raise RejectedError(f"it breaks the repository's tests: the test command {_how(ended)}{said}")

    def _test(self, tree: str, env: Mapping[str, str]) -> Ended:
        command, sandbox, timeout = self.test_command, self._options.sandbox, self._options.limits.timeout
        if not command:
            return Ended(0, "")
        with self.copy(tree) as folder:
            if sandbox is not None:
                return Ended(**vars(run_command(sandbox, folder, command, timeout)))
            # First on the path, or an editable install would lead to the user's checkout.
            places = [str(folder), str(folder / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
            own = {"PYTHONPATH": os.pathsep.join(places), "SYMREPL_DIR": str(folder / ".symrepl" / "bundles")}
            return run_shell(command, folder, timeout, {**git_environment(), **env, **own})

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix=self._label, ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()


def _how(ended: Ended) -> str:
    return "runs past --timeout" if ended.status is None else f"fails with exit status {ended.status}"


def _said(ended: Ended) -> str:
    """pytest reports on stdout and warns on stderr; unittest reports on stderr."""
    failures = [line for line in ended.output.splitlines() if line.startswith(("FAILED ", "ERROR "))]
    return Ended(ended.status, "\n".join(failures)).last_words(3) or ended.last_words(3)


def _digests(folder: Path) -> dict[Path, str]:
    def digest(file: Path) -> str:
        if file.is_symlink():
            return str(file.readlink())
        return f"{hashlib.sha256(file.read_bytes()).hexdigest()} {os.access(file, os.X_OK)}"

    files = (path for path in files_under(folder) if (folder / path).is_file() or (folder / path).is_symlink())
    return {path: digest(folder / path) for path in files}


@dataclass(frozen=True)
class Withheld:
    """What a proposer's checkout leaves out: the tasks, and whatever repeats their answers."""

    files: frozenset[Path]
    unused: frozenset[Path]
    """Those of `files` that a run can do without: the task file, unless the code names it."""
    exposed: frozenset[str]
    """The ids of tasks whose answers stand in the program's own files, which cannot be withheld."""


def files_under(folder: Path) -> Iterator[Path]:
    """Relative paths of files and links, without what tools leave lying about."""
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name not in _LITTER]
        yield from (Path(parent, name).relative_to(folder) for name in names + links if name not in _LITTER)


def find_withheld(folder: Path, code: Outline, answers: guards.Answers, task_file: bytes) -> Withheld:
    files, unused, exposed = set[Path](), set[Path](), set[str]()
    for path in files_under(folder):
        file = folder / path
        if file.is_symlink():
            if not file.resolve().is_relative_to(folder.resolve()):
                files.add(path)
            continue
        content = file.read_bytes()
        of_program = path in code.program_files or _is_named(path, code.program_strings)
        of_check = _is_named(path, code.check_strings)
        given_away = answers.given_away_by(_masked(path, content, code)[0].decode(errors="replace"), of_program)
        is_run = path.suffix == SUFFIX or ".symrepl" in path.parts
        is_tasks = content.split() == task_file.split()
        if is_tasks or is_run or (not of_program and (of_check or given_away)):
            files.add(path)
            unused |= {path} if is_tasks and not (of_program or of_check) else set()
        else:
            exposed |= given_away
    return Withheld(frozenset(files), frozenset(unused), frozenset(exposed))


def _is_named(path: Path, strings: Collection[str]) -> bool:
    return bool(path.suffix) and any(text == path.name or text.endswith(f"/{path.name}") for text in strings)


def mask(folder: Path, code: Outline) -> Masks:
    """Put placeholders where the check's own code stands."""
    masks = {}
    for path in {file for file, _ in code.check_only} | ({code.check[0]} if code.check else set()):
        if (file := folder / path).is_file():
            masked, masks[path] = _masked(path, file.read_bytes(), code)
            file.write_bytes(masked)
    return masks


def unmask(path: Path, content: bytes | None, masks: Masks) -> bytes | None:
    """An edited file with the check's code back in its place. None is a deleted file.

    A proposer may write a whole file anew. Whether its check is still the same is then for the guards to say.
    """
    for placeholder, original in masks.get(path, {}).items():
        if content is None:
            raise RejectedError(f"it touches the check, in {path}")
        content = content.replace(placeholder, original)
    return content


def _masked(path: Path, source: bytes, code: Outline) -> tuple[bytes, dict[bytes, bytes]]:
    statements = {each for (file, _), found in code.check_only.items() if file == path for each in found}
    written = code.check[1] if code.check and code.check[0] == path else None
    if not statements and written is None:
        return source, {}
    starts = [0, 0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]

    def span(node: ast.stmt | ast.expr) -> tuple[int, int]:
        decorators = getattr(node, "decorator_list", ())
        start = starts[decorators[0].lineno] if decorators else starts[node.lineno] + node.col_offset
        return start, starts[node.end_lineno or 0] + (node.end_col_offset or 0)

    spans = dict[tuple[int, int], bytes]()
    for number, statement in enumerate(sorted(statements, key=span), 1):
        # A name that the statement only fills is bound by another, and None does no harm there.
        spans[span(statement)] = (
            f"{' = '.join(defined_by(statement))} = None  # Withheld by symrepl ({number}).".encode()
        )
    if written is not None and not isinstance(written, ast.Name | ast.Attribute):
        spans[span(written)] = _HIDDEN_CHECK
    originals = {}
    for (start, end), placeholder in sorted(spans.items(), reverse=True):
        originals[placeholder] = source[start:end]
        source = source[:start] + placeholder + source[end:]
    return source, originals
