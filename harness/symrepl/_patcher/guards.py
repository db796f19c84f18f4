"""Reasons to reject an edit that can be read off its text."""

import ast
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from symrepl._patcher.answers import Answers
from symrepl._patcher.outline import Outline
from symrepl._patcher.results import RejectedError

_TESTS = ("tests", "test", "test_*.py", "*_test.py", "conftest.py")
_PROTECTED = (
    *("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini", "noxfile.py", "Makefile"),
    *(".git*", ".circleci", ".env*", "sitecustomize.py", "usercustomize.py", "*.pth"),
    *("symrepl", "symrepl.py", "symrepl_adapters", "*.symrepl", "pytest.py"),
)
_MAX_DIFF = 200_000
_FILE_HEADER = re.compile(r'(?:--- "?a/|\+\+\+ "?b/|(?:---|\+\+\+) /dev/null)')


def is_test(path: Path) -> bool:
    return _matches(path, _TESTS)


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    """A pattern may name the file or a folder above it, by its name or by its path."""
    names = {*path.parts, *(place.as_posix() for place in (path, *path.parents[:-1]))}
    return any(fnmatchcase(name, Path(pattern).as_posix()) for name in names for pattern in patterns)


def guard_paths(paths: Iterable[Path], withheld: Collection[Path], protect: Iterable[str]) -> None:
    for path in paths:
        if path in withheld:
            raise RejectedError(f"it touches {path}, which holds tasks or their answers")
        if is_test(path):
            raise RejectedError(f"it touches the tests, in {path}")
        if _matches(path, (*_PROTECTED, *protect)):
            raise RejectedError(f"it touches {path}, which is protected")


def guard_text(diff: str, answers: Answers, withheld: Collection[Path]) -> None:
    if len(diff) > _MAX_DIFF:
        raise RejectedError(f"its diff has over {_MAX_DIFF:,} characters, which nobody would review")
    lines = [line for line in diff.split("\n") if not _FILE_HEADER.match(line)]
    if any(line.startswith("Binary files") for line in lines):
        raise RejectedError("it changes a binary file, which cannot be reviewed")
    added, removed = ([line[1:] for line in lines if line.startswith(sign)] for sign in "+-")
    if count := answers.pasted(added, removed):
        raise RejectedError(f"it pastes in tasks or their answers ({count} found); a fix must hold for other tasks too")
    for name in {path.name for path in withheld if path.suffix not in ("", ".md")}:
        if "\n".join(added).count(name) > "\n".join(removed).count(name):
            raise RejectedError(f"it refers to {name}, which holds tasks or their answers")


def guard_code(original: Outline, edited: Outline, changed: Collection[Path]) -> None:
    if mistakes := sorted(edited.syntax_errors - original.syntax_errors):
        raise RejectedError(f"it does not import: {mistakes[0]}")
    if _text(original.check and [original.check[1]]) != _text(edited.check and [edited.check[1]]):
        raise RejectedError("it touches the check: `check=` is no longer what it was")
    for (file, name), statements in original.check_code.items():
        if _text(statements) != _text(edited.check_code.get((file, name))):
            raise RejectedError(f"it touches the check: it changes or uses {name} of {file}")
        if file in changed and file not in original.program_files:
            raise RejectedError(f"it touches the check, in {file}")
    for name, effect in original.effects.items():
        if edited.effects.get(name, effect) != effect:
            raise RejectedError(f"it changes the declared effect of {name}, and with that what may run for real")


def _text(nodes: Iterable[ast.AST] | None) -> list[str]:
    return [ast.dump(node) for node in nodes or ()]
