"""Two ways to give a job a process: a fresh interpreter, or a fork of one that has imported the frameworks."""

import atexit
import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

# Elsewhere, forking a process that has loaded system libraries is unsafe or impossible.
CAN_FORK = sys.platform == "linux"
LOCAL = "local"
"""As a Ray cluster's address: start one on this machine."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a job's process starts."""

    project: Path
    hash_seed: int = 0
    preload: tuple[str, ...] | None = None
    """The packages, adapters and wire formats to import once for all jobs. With None, each job starts afresh."""
    env: Mapping[str, str] = field(default_factory=dict)


class Launcher(Protocol):
    """Where jobs run: on this machine, on a Ray cluster or in containers."""

    def run(self, recipe: Recipe, folder: Path, timeout: float) -> None:
        """Run the job in this folder and end all that it started, or raise TimeoutError. Safe for threads."""

    def close(self) -> None:
        """End every process that is left, and start no more."""


class Processes:
    """Processes of this machine. Jobs with the same hash seed and imports share a warm one."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[int, tuple[str, ...] | None], _Warm | _Cold] = {}
        self._closed = False
        self._lock = threading.Lock()

    def run(self, recipe: Recipe, folder: Path, timeout: float) -> None:
        with self._lock:
            if self._closed:
                return
            if (key := (recipe.hash_seed, recipe.preload)) not in self._kinds:
                self._kinds[key] = _Warm(recipe) if recipe.preload is not None and CAN_FORK else _Cold(recipe)
        self._kinds[key].run(folder, timeout)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for kind in self._kinds.values():
                kind.close()


def _start(arguments: Iterable[str], recipe: Recipe, descriptors: Iterable[int]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "symrepl._runner.worker.main", *arguments],
        cwd=recipe.project,
        env={**os.environ, **recipe.env, "PYTHONHASHSEED": str(recipe.hash_seed)},
        start_new_session=True,
        pass_fds=tuple(descriptors),
    )


def _end_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


class _Waiting:
    """A fresh process that reads its job's folder from a pipe, and ends itself when this one's end of it closes."""

    def __init__(self, recipe: Recipe) -> None:
        self.origin = (recipe, dict(os.environ))
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb", buffering=0)
        with os.fdopen(theirs):
            self.process = _start(["--wait", str(theirs)], recipe, [theirs])

    def send(self, folder: Path) -> None:
        with contextlib.suppress(BrokenPipeError):  # It has died, which the missing report will tell.
            self._lifeline.write(os.fsencode(folder))

    def close(self) -> None:
        _end_group(self.process.pid)
        self.process.wait()
        self._lifeline.close()


class HeadStart:
    """A worker that does its imports while the command does its own. It is used if it turns out to be the right one."""

    _spare: list[_Waiting] = []  # noqa: RUF012

    @classmethod
    def give(cls) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # The command will meet the same error, and can explain it.
                cls._spare.append(_Waiting(Recipe(project=Path.cwd())))
            atexit.register(cls.take, None)

    @classmethod
    def take(cls, recipe: Recipe | None) -> _Waiting | None:
        with contextlib.suppress(IndexError):
            if (spare := cls._spare.pop()).origin == (recipe, dict(os.environ)):
                return spare
            spare.close()
        return None


class _Cold:
    """A fresh interpreter for each job."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._running: set[int] = set()
        self._closed = False

    def run(self, folder: Path, timeout: float) -> None:
        with contextlib.ExitStack() as stack:
            if sys.platform == "win32":  # It cannot hand a pipe on.
                process = stack.enter_context(_start([str(folder)], self._recipe, []))
                stack.callback(_end_group, process.pid)
            else:
                waiting = HeadStart.take(self._recipe) or _Waiting(self._recipe)
                stack.callback(waiting.close)
                waiting.send(folder)
                process = waiting.process
            self._running.add(process.pid)
            stack.callback(self._running.discard, process.pid)
            if self._closed:  # While its process was starting.
                return
            # Not `wait(timeout)`, which polls, and so comes back up to 50 ms late.
            ending = threading.Thread(target=process.wait, daemon=True)
            ending.start()
            ending.join(min(timeout, threading.TIMEOUT_MAX))
            if ending.is_alive():
                raise TimeoutError

    def close(self) -> None:
        self._closed = True
        for pid in list(self._running):
            _end_group(pid)


class _Warm:
    """One process that has imported the frameworks, and forks for each job."""

    def __init__(self, recipe: Recipe) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = _start(["--serve", str(theirs.fileno()), *(recipe.preload or ())], recipe, [theirs.fileno()])
        self._running: set[int] = set()
        self._closed = False

    def run(self, folder: Path, timeout: float) -> None:
        # The job's process writes its id into a pipe, and holds the pipe open for as long as it lives.
        ours, theirs = os.pipe()
        with os.fdopen(ours, "rb", buffering=0) as lifeline:
            try:
                socket.send_fds(self._control, [os.fsencode(folder)], [theirs])
            except OSError:  # The server has died, which the missing report will tell.
                return
            finally:
                os.close(theirs)
            if not (line := lifeline.readline()):
                return
            self._running.add(pid := int(line))
            try:
                if not self._closed and not select.select([lifeline], [], [], timeout)[0]:
                    raise TimeoutError
            finally:
                self._running.discard(pid)
                _end_group(pid)

    def close(self) -> None:
        self._closed = True
        _end_group(self._server.pid)
        self._server.wait()
        self._control.close()
        for pid in list(self._running):
            _end_group(pid)
