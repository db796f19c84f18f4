"""One job, inside a worker's process."""

import atexit
import gc
import os
import ssl
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._engine.containment.containment import FILES
from symrepl._engine.effects.actions import HUMAN
from symrepl._engine.plan import Cost
from symrepl._engine.playback.guard import ALLOWANCE, SUBPROCESS, Guard
from symrepl._engine.scope import entered, muted
from symrepl._runner.jobs import COST_FILE, OUTPUT_FILE, REPORT_FILE, Job, Report, TaskJob, dump, load_job
from symrepl._runner.program.checkouts import move_into, shadow
from symrepl._runner.program.driver import drive
from symrepl._runner.program.environment import restore
from symrepl._runner.rerun import Rerunning, goes_live
from symrepl._runner.state import FilesRead

# How long a halted program has to unwind, before it is taken to be retrying or stuck.
_UNWIND_SECONDS = 2.0
_CLEAN_UP_SECONDS = 15
_MANY_ROOTS_BYTES = 64 * 1024
_reporting = threading.Lock()


def execute(folder: Path, guard: Guard) -> NoReturn:
    """Run the job in this folder, leave its report there, and end the process."""
    try:
        _execute(load_job(folder), folder, guard)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _execute(job: Job | TaskJob, folder: Path, guard: Guard) -> NoReturn:
    def end() -> NoReturn:
        report = work if isinstance(work, Report) else work.report()
        _deliver(replace(report, sources=files_read.digests()), folder, guard)

    def give_up_soon() -> None:
        if guard.playback is not None:
            with entered(None):
                threading.Timer(_UNWIND_SECONDS, end).start()

    _enter(job, folder, guard)
    files_read = FilesRead(guard)
    try:
        work = _prepared(job, guard, give_up_soon, lambda cost: (folder / COST_FILE).write_text(dump(cost)))
        if isinstance(work, Rerunning):
            gc.freeze()  # Or a collection would go through, and in a forked process copy, all that was imported.
            gc.enable()
            atexit._clear()  # What imports registered flushes telemetry, and belongs to no one run.
            drive(work.run(), ended=give_up_soon)
    except SymreplError as error:
        _deliver(Report(refusal=str(error)), folder, guard)
    end()


def _prepared(
    job: Job | TaskJob, guard: Guard, on_halt: Callable[[], None], on_spend: Callable[[Cost], object]
) -> Rerunning | Report:
    """The program, imported and ready to run; or the report of a job that only looks at it."""
    if isinstance(job, TaskJob):
        from symrepl._runner.worker import task  # A replay need not wait for what it imports.

        return task.survey(job, guard) if job.survey else task.new_run(job, guard, on_halt, on_spend)
    if job.plan.checkout is not None:
        move_into(job.plan.checkout)
    bundle, plan = read_bundle(job.bundle), job.plan
    restore(bundle, goes_live(plan))
    if plan.only_check:
        from symrepl._runner.worker import check

        return check.judge(job, bundle, guard)
    if not (goes_live(plan) or plan.judged or plan.rereads):
        _skip_public_roots()
    rerunning = Rerunning.of(bundle, plan, guard, job.folder, job.state, on_halt, on_spend)
    if not rerunning.playback.live.allows(HUMAN):
        _close_input()
    return rerunning


def _enter(job: Job | TaskJob, folder: Path, guard: Guard) -> None:
    """Give this process the job's output, import path and guard."""
    if job.quiet:
        output = os.open(folder / OUTPUT_FILE, os.O_WRONLY | os.O_CREAT, 0o600)
        os.dup2(output, 1)
        os.dup2(output, 2)
    if isinstance(job, TaskJob) and HUMAN not in job.plan.allow:
        _close_input()
    places = job.import_path if job.instead_of is None else shadow(job.instead_of, job.import_path)
    sys.path += [place for place in places if place not in sys.path]
    os.environ["SYMREPL_DISABLE"] = "0"
    # A survey imports the program before it knows what is state, so it writes nothing for real.
    freely = () if isinstance(job, Job) or job.strict else (SUBPROCESS,) if job.survey else (SUBPROCESS, FILES)
    guard.contain(job.plan.allow, unless_state=freely)
    guard.network_allowed, guard.effects = bool(freely) or ALLOWANCE in job.plan.allow, job.effects


def _deliver(report: Report, folder: Path, guard: Guard) -> NoReturn:
    """From any thread. The first to come ends the process."""
    _reporting.acquire()
    try:
        (folder / REPORT_FILE).write_text(dump(report))
        if report.bundle is not None:
            # A fork that went live may have started what only an exit handler stops, such as a container.
            with muted():
                handlers = threading.Thread(target=atexit._run_exitfuncs, daemon=True)
                handlers.start()
            handlers.join(_CLEAN_UP_SECONDS)
        guard.clear()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(0)


def _close_input() -> None:
    """Or a program that reads its input would wait for nobody."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def _skip_public_roots() -> None:
    """For good, so only in a worker. A connection made after this trusts fewer servers, and never more."""
    load = ssl.SSLContext.load_verify_locations

    def load_unless_many(self: ssl.SSLContext, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        # A file that is missing or mistyped must raise as it did when the run was recorded.
        file = Path(cafile) if isinstance(cafile, str | Path) else None
        if not (file and file.is_file() and file.stat().st_size > _MANY_ROOTS_BYTES):
            load(self, cafile, capath, cadata)

    ssl.SSLContext.load_verify_locations = load_unless_many  # type: ignore[method-assign]
