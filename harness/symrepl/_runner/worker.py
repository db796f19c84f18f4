"""A worker's process: `worker FOLDER` runs the job in that folder; `worker --serve FD NAME…` forks one per job."""

import atexit
import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path
from typing import NoReturn

from symrepl._bundle.reader import validator
from symrepl._bundle.records import RECORD_TYPES
from symrepl._engine import adapters, hooks
from symrepl._engine.playback import sleeps
from symrepl._engine.playback.guard import Guard
from symrepl._engine.playback.halts import Halt
from symrepl._engine.scope import muted
from symrepl._runner.execution import execute
from symrepl._runner.jobs import COST_FILE, JOB_FILE, OUTPUT_FILE, REPORT_FILE, Job, Report, dump, load

_CLEAN_UP_SECONDS = 15
# What an SDK imports only at its first request, by its package and the wire format in use.
_SDK_MODULES = {
    ("openai", "openai-chat"): ("openai.resources.chat.completions",),
    ("openai", "openai-responses"): ("openai.resources.responses.responses",),
    ("anthropic", "anthropic-messages"): ("anthropic.resources.messages.messages",),
}


def main(arguments: list[str]) -> None:
    os.dup2(2, 1)  # The command's stdout is for its own result.
    gc.disable()  # Until the program is imported: collecting meanwhile finds nothing, and is slow.
    sleeps.install()
    hooks.install()
    guard = Guard()
    guard.install()
    print_error = threading.excepthook
    threading.excepthook = lambda failure: None if isinstance(failure.exc_value, Halt) else print_error(failure)
    if arguments[0] == "--serve":
        _preload(arguments[2:])
        _serve(socket.socket(fileno=int(arguments[1])), guard)
    else:
        _run(Path(arguments[0]), guard)


def _preload(names: list[str]) -> None:
    """A bundle only gives names: which modules they mean is up to symrepl and the installed adapters."""
    for (package, wire), modules in _SDK_MODULES.items():
        if package in names:
            _import(modules if wire in names else (package,))
    # Importing a framework makes its adapter wait for further modules.
    wanted = set(names)
    while due := [module for module in adapters.awaited if module in wanted]:
        wanted.remove(due[0])
        _import((due[0],))
        if adapter := adapters.active.get(due[0]):
            _import(adapter.preload)
    for kind in (Job, *RECORD_TYPES.values()):
        validator(kind)


def _import(modules: tuple[str, ...]) -> None:
    for module in modules:
        # If the program needs it, its own import will say what is wrong.
        with contextlib.suppress(Exception):
            importlib.import_module(module)


def _serve(control: socket.socket, guard: Guard) -> None:
    """This process never runs a program, so that each fork of it is clean."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        folder, descriptors, *_ = socket.recv_fds(control, 4096, 1)
        if not folder:
            os._exit(0)
        if os.fork() == 0:
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            os.set_inheritable(descriptors[0], False)
            os.write(descriptors[0], b"%d\n" % os.getpid())
            _run(Path(os.fsdecode(folder)), guard)
        os.close(descriptors[0])


def _clean_up() -> None:
    """A fork that went live may have started what only an exit handler stops, such as a container."""
    with muted():
        handlers = threading.Thread(target=atexit._run_exitfuncs, daemon=True)
        handlers.start()
    handlers.join(_CLEAN_UP_SECONDS)


def _run(folder: Path, guard: Guard) -> NoReturn:
    once = threading.Lock()

    def deliver(report: Report) -> NoReturn:
        once.acquire()
        try:
            (folder / REPORT_FILE).write_text(dump(report))
            if report.bundle is not None:
                _clean_up()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(0)

    try:
        job = load(Job, (folder / JOB_FILE).read_text())
        if job.quiet:
            output = os.open(folder / OUTPUT_FILE, os.O_WRONLY | os.O_CREAT, 0o600)
            os.dup2(output, 1)
            os.dup2(output, 2)
        execute(job, guard, deliver, lambda cost: (folder / COST_FILE).write_text(dump(cost)))
    except BaseException:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
