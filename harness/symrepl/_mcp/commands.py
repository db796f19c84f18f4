"""Running one of symrepl's commands for an agent.

In a process of its own, the command has the limits and the resuming that it has for a person, sees the code as it is
now, and can be interrupted.
"""

import asyncio
import contextlib
import json
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE

from symrepl._base.errors import SymreplError
from symrepl._base.text import shorten
from symrepl._trace import Json

_MAX_TEXT = 2000
_MAX_ITEMS = 10
_LAST_LINES = 8


async def run_command(
    words: Sequence[str], runs: Sequence[Path], on_progress: Callable[[str], Awaitable[None]]
) -> Json:
    command = [sys.executable, "-P", "-m", "symrepl", *words, "--json", "--", *map(str, runs)]
    last_lines = deque[str](maxlen=_LAST_LINES)
    with tempfile.TemporaryFile() as result:
        process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=result, stderr=PIPE)
        assert process.stderr is not None
        try:
            while said := await process.stderr.read(2**16):
                last_lines.extend(lines := said.decode(errors="replace").splitlines())
                await on_progress(shorten(lines[-1], _MAX_TEXT))
            await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(signal.SIGINT if sys.platform != "win32" else signal.SIGTERM)
        result.seek(0)
        if not (line := result.readline()):
            raise SymreplError(shorten("\n".join(last_lines), _MAX_TEXT))
    return _brief(json.loads(line))


def _brief(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _brief(item) for key, item in value.items()}
    if isinstance(value, list):
        rest = [f"… and {len(value) - _MAX_ITEMS} more"] if len(value) > _MAX_ITEMS else []
        return [*map(_brief, value[:_MAX_ITEMS]), *rest]
    return shorten(value, _MAX_TEXT) if isinstance(value, str) else value
