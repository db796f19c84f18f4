"""Running a user's command, and leaving none of its processes behind."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

_KEPT_BYTES = 64_000


@dataclass(frozen=True)
class Ended:
    status: int | None
    """None where it ran out of time."""
    output: str
    errors: str = ""

    def last_words(self, lines: int) -> str:
        return " | ".join((self.errors.strip() or self.output.strip()).splitlines()[-lines:])[-600:]


def run_shell(command: str, folder: Path, timeout: float, env: Mapping[str, str], stdin: str = "") -> Ended:
    # Files, not pipes: a process that the command leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        status = None
        with subprocess.Popen(
            command, shell=True, cwd=folder, env=env, stdin=given, stdout=output, stderr=errors, start_new_session=True
        ) as process:
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(timeout)
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
        for file in (output, errors):
            file.seek(max(0, file.seek(0, os.SEEK_END) - _KEPT_BYTES))
        return Ended(status, output.read().decode(errors="replace"), errors.read().decode(errors="replace"))
