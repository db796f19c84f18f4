"""Which of the project's files a run depends on: its modules, and the prompts and data that it reads."""

import os
import sys
from pathlib import Path
from typing import Any

from symrepl._engine.hooks import audit
from symrepl._engine.record.sources import digest
from symrepl._project.files import is_library

_WRITING = os.O_WRONLY | os.O_RDWR


class FilesRead:
    """The files opened since it was made. An audit hook cannot be removed, so this is only for a worker's process."""

    def __init__(self) -> None:
        self._project = Path.cwd()
        self._read: set[str] = set()
        self._written: set[str] = set()
        audit.listen(["open"], self._audit)

    def digests(self) -> dict[str, str]:
        """What the run also wrote is its state, and no source."""
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        names = {name for name in (*modules, *self._read - self._written) if isinstance(name, str)}
        files = (Path(name) for name in names if name.startswith(str(self._project)) and not is_library(name))
        inside = (file.relative_to(self._project) for file in files if file.is_relative_to(self._project))
        kept = (file for file in inside if file.suffix != ".pyc" and ".symrepl" not in file.parts)
        return {file.as_posix(): found for file in kept if (found := digest(self._project / file))}

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if isinstance(arguments[0], str | os.PathLike):
            name = os.path.normpath(self._project / os.fsdecode(arguments[0]))
            (self._written if arguments[2] & _WRITING else self._read).add(name)
