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
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

# Elsewhere, forking a process that has loaded system libraries is unsafe or impossible.
CAN_FORK = sys.platform == "linux"
LOCAL = "local"
"""As a Ray cluster's address: start one on this machine."""
_Started = tuple[int, Callable[[float], bool]] | None
"""A job's process: its id, and the wait for its end. None if the server has died, which the missing report tells."""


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
    """The launcher for this machine. Jobs with the same hash seed and imports are forked from one warm process."""

    def __init__(self) -> None:
        self._servers: dict[tuple[int, tuple[str, ...]], _ForkServer] = {}
        self._running: set[int] = set()
        self._closed = False
        self._lock = threading.Lock()

    def run(self, recipe: Recipe, folder: Path, timeout: float) -> None:
        with self._lock:
            if self._closed:
                return
            if recipe.preload is None or not CAN_FORK:
                start = _fresh_process(recipe, folder)
            else:
                if (key := (recipe.hash_seed, recipe.preload)) not in self._servers:
                    self._servers[key] = _ForkServer(recipe)
                start = self._servers[key].fork(folder)
        with start as started:
            if started is not None:
                pid, ends_within = started
                self._running.add(pid)
                try:
                    if not self._closed and not ends_within(min(timeout, threading.TIMEOUT_MAX)):
                        raise TimeoutError
                finally:
                    self._running.discard(pid)
                    _end_group(pid)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for server in self._servers.values():
                server.close()
            for pid in list(self._running):
                _end_group(pid)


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


@contextlib.contextmanager
def _fresh_process(recipe: Recipe, folder: Path) -> Iterator[_Started]:
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":  # It cannot hand a pipe on.
            process = stack.enter_context(_start([str(folder)], recipe, []))
        else:
            waiting = stack.enter_context(contextlib.closing(HeadStart.take(recipe) or _Waiting(recipe)))
            waiting.send(folder)
            process = waiting.process

        def ends_within(seconds: float) -> bool:
            # Not `wait(timeout)`, which polls, and so comes back up to 50 ms late.
            (ending := threading.Thread(target=process.wait, daemon=True)).start()
            ending.join(seconds)
            return not ending.is_alive()

        yield process.pid, ends_within


class _ForkServer:
    """One process that has imported the frameworks, and forks for each job."""

    def __init__(self, recipe: Recipe) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = _start(["--serve", str(theirs.fileno()), *(recipe.preload or ())], recipe, [theirs.fileno()])

    @contextlib.contextmanager
    def fork(self, folder: Path) -> Iterator[_Started]:
        # The job's process writes its id into a pipe, and holds the pipe open for as long as it lives.
        ours, theirs = os.pipe()
        with os.fdopen(ours, "rb", buffering=0) as lifeline:
            with os.fdopen(theirs, "wb"), contextlib.suppress(OSError):
                socket.send_fds(self._control, [os.fsencode(folder)], [theirs])
            line = lifeline.readline()
            yield (int(line), lambda seconds: bool(select.select([lifeline], [], [], seconds)[0])) if line else None

    def close(self) -> None:
        _end_group(self._server.pid)
        self._server.wait()
        self._control.close()
