"""One replay or fork, inside a worker's process."""

import atexit
import gc
import os
import ssl
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._engine.effects.actions import HUMAN
from symrepl._engine.plan import Cost
from symrepl._engine.playback.guard import ALLOWANCE, Guard
from symrepl._engine.scope import entered
from symrepl._runner.crashes import report_with_crash
from symrepl._runner.jobs import Job, Report
from symrepl._runner.own_functions import with_todays_classes
from symrepl._runner.program.checkouts import move_into
from symrepl._runner.program.driver import drive
from symrepl._runner.program.environment import restore
from symrepl._runner.program.files_read import FilesRead
from symrepl._runner.program.loader import recorded_program
from symrepl._runner.rerun import Rerunning, goes_live
from symrepl._runner.state import copies_of, without_state

# How long a halted program has to unwind, before it is taken to be retrying or stuck.
_UNWIND_SECONDS = 2.0
_MANY_ROOTS_BYTES = 64 * 1024


def execute(job: Job, guard: Guard, deliver: Callable[[Report], NoReturn], spent: Callable[[Cost], object]) -> NoReturn:
    """`deliver` ends the process, and may be called from any thread. `spent` is told the cost as it grows."""

    files_read = FilesRead()

    def end() -> NoReturn:
        deliver(replace(report_with_crash(rerunning, guard), sources=without_state(files_read.digests(), guard)))

    def give_up_soon() -> None:
        if guard.playback is not None:
            after_unwinding(end)

    try:
        sys.path += [folder for folder in job.import_path if folder not in sys.path]
        if job.plan.checkout is not None:
            move_into(job.plan.checkout)
        bundle, plan = read_bundle(job.bundle), job.plan
        guard.network_allowed, guard.effects = ALLOWANCE in plan.allow, job.effects
        restore(bundle, goes_live(plan))
        if not (goes_live(plan) or plan.judged or plan.rereads):
            skip_public_roots()
        os.environ["SYMREPL_DISABLE"] = "0"
        copies = copies_of(bundle.first_state, guard, job.state, keeps=plan.forks)
        program = recorded_program(bundle, plan)
        rerunning = Rerunning(
            with_todays_classes(bundle), program, plan, guard, job.folder, give_up_soon, spent, copies
        )
        if not rerunning.playback.live.allows(HUMAN):
            close_input()
        end_imports()
        drive(rerunning.run(), ended=give_up_soon)
    except SymreplError as error:
        deliver(Report(refusal=str(error)))
    end()


def after_unwinding(end: Callable[[], NoReturn]) -> None:
    with entered(None):
        threading.Timer(_UNWIND_SECONDS, end).start()


def close_input() -> None:
    """Or a program that reads its input would wait for nobody."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def end_imports() -> None:
    gc.freeze()  # Or a collection would go through, and in a forked process copy, all that was imported.
    gc.enable()
    atexit._clear()  # What imports registered flushes telemetry, and belongs to no one run.


def skip_public_roots() -> None:
    """For good, so only in a worker. A connection made after this trusts fewer servers, and never more."""
    load = ssl.SSLContext.load_verify_locations

    def load_unless_many(self: ssl.SSLContext, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        # A file that is missing or mistyped must raise as it did when the run was recorded.
        file = Path(cafile) if isinstance(cafile, str | Path) else None
        if not (file and file.is_file() and file.stat().st_size > _MANY_ROOTS_BYTES):
            load(self, cafile, capath, cadata)

    ssl.SSLContext.load_verify_locations = load_unless_many  # type: ignore[method-assign]
