"""What each `read` tool's answers depend on: its code, and the project's files that it opens.

A fork gives such a tool its recorded answers, unless one of these has changed since.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from symrepl._bundle.records import Source
from symrepl._engine.gate import SCOPE, Gate
from symrepl._engine.hooks import audit
from symrepl._project.files import is_library

CODE = ""
"""In a `Source`, in place of a file's name: the tool's own code."""
_MAX_HASHED = 16 * 2**20
_MAX_FILES = 200
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_Stamp = tuple[int, int] | None


class ToolSources:
    """The sources of one run's `read` tools, gathered as they run."""

    def __init__(self, gate: Gate) -> None:
        self._code: dict[str, str] = {}
        self._files: dict[tuple[str, Path], _Stamp] = {}
        self._project = Path()

    def watch(self, tool: str, function: Callable[..., Any] | None) -> None:
        if tool not in self._code and (code := code_of(function)):
            _listen()
            self._project = Path.cwd()
            self._code[tool], named = code
            for file in named:
                self.opened(tool, file)

    def opened(self, tool: str, file: str) -> None:
        if tool in self._code and len(self._files) < _MAX_FILES and not file.endswith((".pyc", ".symrepl")):
            path = Path(os.path.normpath(Path.cwd() / file))
            if (tool, path) not in self._files and path.is_relative_to(self._project) and not is_library(str(path)):
                self._files[tool, path] = _stamp(path)

    def at_end(self) -> tuple[Source, ...]:
        """A file that changed during the run is the run's state, and no source."""
        files = [
            (tool, path.relative_to(self._project).as_posix(), _digest_at(path, stamp))
            for (tool, path), stamp in list(self._files.items())
            if _stamp(path) == stamp
        ]
        return (*((tool, CODE, code) for tool, code in list(self._code.items())), *files)


def digest(file: Path) -> str | None:
    """None where there is no such file. Of a large one, only the size counts."""
    with contextlib.suppress(OSError, ValueError):
        if file.is_file():
            size = file.stat().st_size
            return str(size) if size > _MAX_HASHED else hashlib.sha256(file.read_bytes()).hexdigest()[:16]
    return None


def code_of(function: Callable[..., Any] | None) -> tuple[str, tuple[str, ...]] | None:
    """A digest of the function and of the project's definitions that it uses, and the files that those name.

    Comments, docstrings and the rest of its module, such as a prompt, do not count. None where it has no source.
    """
    inner = function and inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None)
    if code is None or (stamp := _stamp(code.co_filename)) is None:
        return None
    return _code_at(inspect.getmodule(inner), code.co_filename, code.co_firstlineno, stamp)


@functools.lru_cache(maxsize=1024)
def _code_at(module: object, file: str, line: int, stamp: _Stamp) -> tuple[str, tuple[str, ...]]:
    # A method depends on its whole class. A function inside another does not on the one around it.
    around = [node for node in ast.walk(_tree(file, stamp)) if isinstance(node, _DEFINITIONS) and _holds(node, line)]
    classes = [node for node in around if isinstance(node, ast.ClassDef)]
    waiting: list[tuple[object, ast.AST]] = [(module, node) for node in (classes or around)[-1:]]
    seen: set[ast.AST] = set()
    strings: set[str] = set()
    while waiting:
        home, node = waiting.pop()
        if node not in seen:
            seen.add(node)
            parts = list(ast.walk(node))
            strings |= {each.value for each in parts if isinstance(each, ast.Constant) and isinstance(each.value, str)}
            names = {each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
            attributes = {each.attr for each in parts if isinstance(each, ast.Attribute)}
            waiting += _definitions(home, names, attributes)
    text = "\n".join(sorted(map(ast.unparse, seen)))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16], tuple(filter(_is_data, sorted(strings)))


def _definitions(module: object, names: set[str], attributes: set[str]) -> list[tuple[object, ast.AST]]:
    """The top-level statements that bind these names, here or in the project's module that they come from."""
    file = getattr(module, "__file__", None)
    if file is None or is_library(file) or getattr(module, "__name__", "").startswith("symrepl"):
        return []
    found: list[tuple[object, ast.AST]] = []
    for statement in _tree(file, _stamp(file)).body:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            found += [(module, statement)] * bool(names & _bound(statement))
            continue
        for alias in statement.names:
            if (name := alias.asname or alias.name) not in names:
                continue
            if inspect.ismodule(value := vars(module).get(name)):
                found += _definitions(value, attributes, set()) if attributes else []
            elif isinstance(statement, ast.ImportFrom):
                package = str(getattr(module, "__package__", "")).rsplit(".", max(statement.level - 1, 0))[:1]
                origin = ".".join(filter(None, [*(package if statement.level else ()), statement.module]))
                found += _definitions(sys.modules.get(origin), {alias.name}, attributes)
    return found


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        return set()
    stored = (node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store))
    targets = (node.value if isinstance(node, ast.Subscript) else node for node in stored)
    return {target.id for target in targets if isinstance(target, ast.Name)}


def _holds(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, line: int) -> bool:
    return getattr(node, "first_line", node.lineno) <= line <= (node.end_lineno or 0)


@functools.lru_cache(maxsize=64)
def _tree(file: str, stamp: _Stamp) -> ast.Module:
    try:
        tree = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS):
            vars(node)["first_line"] = min(each.lineno for each in (node, *node.decorator_list))
            node.body, node.decorator_list = node.body[ast.get_docstring(node) is not None :], []
    return tree


def _is_data(name: str) -> bool:
    """A file that may have been read on import. A database is the world, and no source."""
    with contextlib.suppress(OSError, ValueError):
        if (path := Path(name).absolute()).is_relative_to(Path.cwd()) and path.is_file():
            with path.open("rb") as file:
                return file.read(6) not in (b"SQLite", b"")
    return False


def _stamp(file: str | Path) -> _Stamp:
    with contextlib.suppress(OSError, ValueError):
        found = Path(file).stat()
        return found.st_mtime_ns, found.st_size
    return None


@functools.lru_cache(maxsize=1024)
def _digest_at(file: Path, stamp: _Stamp) -> str:
    return digest(file) or ""


@functools.cache
def _listen() -> None:
    audit.listen(["open"], _audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if (scope := SCOPE.get()) and isinstance(arguments[0], str | os.PathLike):
        tool = scope.within
        while tool is not None:
            with contextlib.suppress(OSError, ValueError):  # The working folder is gone.
                scope.gate.part(ToolSources).opened(tool.request.name, os.fsdecode(arguments[0]))
            tool = tool.scope.within
