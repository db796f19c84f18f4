"""A whole script or module as the recorded program. Its result is what it prints."""

import contextlib
import runpy
import sys
from pathlib import Path
from typing import Any, TextIO

from symrepl._bundle.records import Entry


class _Tee:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.written: list[str] = []

    def write(self, text: str) -> int:
        self.written.append(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def run_script(entry: Entry, file: Path, *argv: str) -> str:
    """As `python FILE` or `python -m MODULE` would. An exit status other than 0 is raised."""
    tee = _Tee(sys.stdout)
    sys.argv = [entry.file or str(file), *argv]
    try:
        with contextlib.redirect_stdout(tee):
            if entry.as_module:
                sys.path.insert(0, str(Path.cwd()))
                runpy.run_module(entry.module, run_name="__main__", alter_sys=True)
            else:
                sys.path.insert(0, str(file.parent))
                runpy.run_path(str(file), run_name="__main__")
    except SystemExit as exit:
        if exit.code not in (None, 0):
            raise
    return "".join(tee.written)
