"""A whole script as a program, whose result is what it prints."""

import contextlib
import runpy
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from symrepl._bundle.records import Entry


class _Tee:
    """A stream that keeps what is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.written: list[str] = []

    def write(self, text: str) -> int:
        self.written.append(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _joining_threads() -> Iterator[None]:
    """A script ends with the last of its own threads. A library's may wait for the interpreter's exit."""
    earlier = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - earlier:
        target = getattr(thread, "_target", None) or type(thread)
        if not thread.daemon and getattr(target, "__module__", None) == "__main__":
            thread.join()


def run_script(entry: Entry, file: Path, *argv: str) -> str:
    """As `python FILE` or `python -m MODULE` would. An exit status other than 0 is raised."""
    tee = _Tee(sys.stdout)
    sys.argv = [entry.file or str(file), *argv]
    try:
        with contextlib.redirect_stdout(tee), _joining_threads():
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
