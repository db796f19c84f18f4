"""The files of a folder that can hold an agent's context."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from symrepl._base.errors import SymreplError
from symrepl._base.text import decode
from symrepl._project.files import is_installed

Syntax = Literal["text", "yaml", "json", "python"]
MAX_BYTES = 2_000_000

_TEXT = ".md .markdown .mdx .mdc .txt .text .rst .prompt .jinja .jinja2 .j2 .tmpl"
_SYNTAXES: dict[str, Syntax] = dict.fromkeys(["", *_TEXT.split()], "text")
_SYNTAXES |= {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".jsonl": "json", ".py": "python"}
_AGENT_FOLDERS = (".claude", ".agents", ".cursor")
"""Hidden folders that hold prompts and skills."""
_PYTHON_STRING = re.compile(
    r"""\#[^\r\n]*|"{3}((?:\\.|[^\\])*?)"{3}|'{3}((?:\\.|[^\\])*?)'{3}|"((?:\\.|[^\\"\n])*)"|'((?:\\.|[^\\'\n])*)'""",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A prompt, page or module, as text."""

    path: str
    """Relative to the folder, with forward slashes."""
    syntax: Syntax
    data: bytes = field(repr=False)
    text: str = field(repr=False)
    """With its line ends, and its byte order mark if it has one."""
    encoding: str

    @property
    def newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    @property
    def prose(self) -> str:
        """`text`, with spaces in place of all that a model is never shown: in Python, all but the strings."""
        if self.syntax != "python":
            return self.text
        pieces, at = [], 0
        for start, end in self.strings():
            pieces += [" " * (start - at), self.text[start:end]]
            at = end
        return "".join(pieces).ljust(len(self.text))

    def strings(self) -> list[tuple[int, int]]:
        """Where the contents of a Python or JSON file's strings begin and end."""
        return [found.span(found.lastindex) for found in _PYTHON_STRING.finditer(self.text) if found.lastindex]

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that was not read, and why."""

    path: str
    reason: str


def read_folder(folder: Path) -> Iterator[SourceFile | Skipped]:
    """Hidden files, environments and installed packages are passed over in silence."""
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise SymreplError(f"{folder} {problem}. Name the folder that holds the prompts, skills and knowledge files.")
    root = folder.resolve()
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(root, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if _may_hold_sources(Path(parent, name)))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in sorted(names + links) if not name.startswith(".")):
            relative = path.relative_to(root).as_posix()
            if not path.is_symlink():
                yield _read(path, relative)
            elif not Path(os.path.realpath(path)).is_relative_to(root):
                yield Skipped(relative, "a link that leaves the folder")
    yield from (Skipped(os.path.relpath(error.filename, root), str(error.strerror)) for error in unreadable)


def _may_hold_sources(folder: Path) -> bool:
    is_hidden = folder.name.startswith(".") or folder.name == "__MACOSX"
    return (folder.name in _AGENT_FOLDERS or not is_hidden) and not is_installed(folder)


def _read(path: Path, relative: str) -> SourceFile | Skipped:
    syntax = _SYNTAXES.get(path.suffix.lower())
    try:
        if syntax is None or not path.is_file():
            return Skipped(relative, "not Markdown, text, YAML, JSON or Python")
        if path.stat().st_size > MAX_BYTES:
            return Skipped(relative, f"larger than {MAX_BYTES // 1_000_000} MB")
        data = path.read_bytes()
    except OSError as error:
        return Skipped(relative, str(error.strerror))
    if (decoded := decode(data)) is None:
        return Skipped(relative, "binary" if b"\0" in data else "not in UTF-8, UTF-16, UTF-32 or Windows-1252")
    # With its byte order spelt out, an encoding writes the text back to the same bytes, and the mark stays in it.
    encoding = decoded.encoding
    if encoding in ("utf_16", "utf_32"):
        encoding += "_le" if data[0] == 0xFF else "_be"
    return SourceFile(relative, syntax, data, data.decode(encoding, "replace"), encoding)
