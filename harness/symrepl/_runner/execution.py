"""One job, inside its process."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.values import NotRebuildableError, decode, plain
from symrepl._engine.decorators import is_async
from symrepl._engine.entropy import ImportClock, real_time
from symrepl._engine.playback.halts import CannotGoLive, OverBudget, RecordingEnded
from symrepl._engine.playback.network import ALLOWANCE, NetworkGuard
from symrepl._engine.playback.playback import Playback
from symrepl._engine.run import Execution, Program
from symrepl._engine.scope import entered
from symrepl._errors import SymreplError
from symrepl._runner.jobs import Job, Report, Rerun
from symrepl._runner.programs import load_program
from symrepl._runner.restoring import restore
from symrepl._trace import as_text

# How long a halted program has to unwind, before it is taken to be retrying or stuck.
_UNWIND_SECONDS = 2.0


def execute(job: Job, guard: NetworkGuard, deliver: Callable[[Report], NoReturn]) -> NoReturn:
    """`deliver` ends the process, and may be called from any thread."""
    try:
        bundle = read_bundle(job.bundle)
        guard.allowed = ALLOWANCE in job.plan.allow
        program = _prepare(job, bundle)
    except SymreplError as error:
        deliver(Report(refusal=str(error)))

    def give_up_soon() -> None:
        with entered(None):
            threading.Timer(_UNWIND_SECONDS, lambda: deliver(_report(execution, playback))).start()

    playback = Playback(bundle, job.plan, give_up_soon)
    execution = Execution(program, job.folder if job.plan.forks else None, job.effects, playback)
    try:
        args, kwargs = _arguments(bundle, playback)
    except SymreplError as error:
        deliver(Report(refusal=str(error)))
    guard.playback = playback
    # However the program ended, the execution has noted it.
    with contextlib.suppress(BaseException):
        if is_async(program.function):
            asyncio.run(_until_finished(execution, args, kwargs, give_up_soon))
        else:
            execution.call(args, kwargs)
    deliver(_report(execution, playback))


async def _until_finished(execution: Execution, args: Any, kwargs: Any, give_up_soon: Callable[[], None]) -> None:
    try:
        await execution.acall(args, kwargs)
    finally:
        give_up_soon()  # Closing the loop waits for tasks and threads that the program left behind.


def _prepare(job: Job, bundle: Bundle) -> Program:
    header = bundle.header
    restore(header.setting, goes_live=job.plan.forks or ALLOWANCE in job.plan.allow)
    os.environ["SYMREPL_DISABLE"] = "0"
    sys.path += [folder for folder in job.import_path if folder not in sys.path]
    ImportClock.shift = header.setting.clock - real_time()
    program = load_program(header.entry, job.plan.check)
    ImportClock.shift = 0.0
    if job.needs_check and program.check is None:
        raise SymreplError(
            f"{header.entry} has no check, so nothing can tell whether a trial passed. Give it one with "
            "@symrepl.record(check=...), or name one with --check MODULE:FUNCTION. It is called as "
            "check(result, *args, **kwargs) and returns whether the run passed."
        )
    return replace(program, keep="all", tags=())


def _arguments(bundle: Bundle, playback: Playback) -> tuple[list[Any], dict[str, Any]]:
    header = bundle.header
    try:
        kwargs = {name: decode(playback.as_now(value)) for name, value in header.kwargs.items()}
        return decode(playback.as_now(header.args)), kwargs
    except NotRebuildableError as error:
        raise SymreplError(
            f"The arguments of {header.entry} cannot be rebuilt: {error}. A recorded function must take plain "
            "data, dataclasses or pydantic models; open files and connections inside it."
        ) from None


def _report(execution: Execution, playback: Playback) -> Report:
    gate, finish, halted = execution.gate, execution.finish, playback.halted
    if isinstance(halted, CannotGoLive):
        gate.recorder.discard()
        return Report(refusal=str(halted), rerun=Rerun(cost=playback.live.cost))
    repeated = not playback.is_live and playback.divergence is None
    if not playback.is_live:
        gate.recorder.discard()
    outcome = finish.outcome if finish else "incomplete"
    if repeated and (not playback.plan.check or isinstance(halted, RecordingEnded)):
        outcome = playback.bundle.outcome
    held_back, over_budget = tuple(playback.live.held_back), isinstance(halted, OverBudget)
    outage = playback.live.outage if outcome == "incomplete" else None
    rerun = Rerun(
        outcome=outcome,
        result=plain(gate.recorder.secrets.redact(finish.result)) if finish else None,
        error=gate.recorder.secrets.redact(as_text(plain(finish.raised))) or None if finish else None,
        replayed=gate.steps["replayed"],
        live=gate.steps.total() - gate.steps["replayed"],
        divergence=playback.divergence,
        excused=playback.excused,
        held_back=held_back,
        simulated=playback.simulated,
        cost=playback.live.cost,
        problem=str(halted)
        if over_budget
        else outage and f"a model call failed ({gate.recorder.secrets.redact(outage)})",
    )
    return Report(rerun=rerun, bundle=gate.recorder.path if playback.is_live else None, over_budget=over_budget)
