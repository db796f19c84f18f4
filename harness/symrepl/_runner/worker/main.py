"""A worker's process.

`worker FOLDER` runs the job in that folder, `worker --wait FD` first reads the folder's name from a pipe, and
`worker --serve FD NAME…` forks a process for each job.
"""

import gc

if __name__ == "__main__":
    gc.disable()  # Until the program is imported: collecting meanwhile finds nothing, and is slow.

import contextlib
import importlib
import os
import platform
import select
import signal
import socket
import sys
import threading
from pathlib import Path

from symrepl._bundle.reader import validator
from symrepl._bundle.records import RECORD_TYPES
from symrepl._engine.hooks import adapters, installer
from symrepl._engine.playback import sleeps
from symrepl._engine.playback.guard import Guard
from symrepl._engine.playback.halts import Halt
from symrepl._providers import PROVIDERS
from symrepl._runner.jobs import Job, TaskJob
from symrepl._runner.worker.execution import execute


def main(arguments: list[str]) -> None:
    os.dup2(2, 1)  # The command's stdout is for its own result.
    sleeps.install()
    installer.install()
    guard = Guard()
    guard.install()
    print_error = threading.excepthook
    threading.excepthook = lambda failure: None if isinstance(failure.exc_value, Halt) else print_error(failure)
    if arguments[0] == "--serve":
        _preload(arguments[2:])
        _serve(socket.socket(fileno=int(arguments[1])), guard)
    elif arguments[0] == "--wait":
        _build_validators()
        folder = os.read(int(arguments[1]), 4096)
        _end_with_caller(int(arguments[1]))
        execute(Path(os.fsdecode(folder)), guard)
    else:
        execute(Path(arguments[0]), guard)


def _end_with_caller(descriptor: int) -> None:
    """A run that outlived a killed command would go on spending, with no time limit."""
    if sys.platform != "win32":
        import fcntl

        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
        os.set_inheritable(descriptor, False)
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
        if select.select([descriptor], [], [], 0)[0]:
            os._exit(1)


def _preload(names: list[str]) -> None:
    """A bundle only gives names: which modules they mean is up to symrepl and the installed adapters."""
    for provider in PROVIDERS.values():
        if provider.sdk in names:
            _import(provider.sdk_modules if provider.name in names else (provider.sdk,))
    # Importing a framework makes its adapter wait for further modules.
    wanted = set(names)
    while due := [module for module in adapters.awaited if module in wanted]:
        wanted.remove(due[0])
        _import((due[0],))
        if adapter := adapters.active.get(due[0]):
            _import(adapter.preload)
    _import(("genai_prices.data", "symrepl._runner.worker.task"))
    # Each of these keeps its result, which every fork would otherwise work out for itself.
    installer.install()
    adapters.in_use()
    platform.platform()  # The SDKs send it with each request, and it starts `uname`.
    _build_validators()


def _build_validators() -> None:
    for kind in (Job | TaskJob, *RECORD_TYPES.values()):
        validator(kind)


def _import(modules: tuple[str, ...]) -> None:
    for module in modules:
        # If the program needs it, its own import will say what is wrong.
        with contextlib.suppress(Exception):
            importlib.import_module(module)


def _serve(control: socket.socket, guard: Guard) -> None:
    """This process never runs a program, so that each fork of it is clean."""
    running: set[int] = set()
    while True:
        folder, descriptors, *_ = socket.recv_fds(control, 4096, 1)
        running = {pid for pid in running if not os.waitpid(pid, os.WNOHANG)[0]}
        if not folder:  # The caller has ended, perhaps by being killed.
            for pid in running:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
            os._exit(0)
        if (pid := os.fork()) == 0:
            control.close()
            os.setsid()
            os.set_inheritable(descriptors[0], False)
            os.write(descriptors[0], b"%d\n" % os.getpid())
            if numpy_random := sys.modules.get("numpy.random"):  # Python's own generator reseeds itself.
                numpy_random.seed()
            execute(Path(os.fsdecode(folder)), guard)
        running.add(pid)
        os.close(descriptors[0])


if __name__ == "__main__":
    main(sys.argv[1:])
