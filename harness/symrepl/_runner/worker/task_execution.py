"""One task's run, inside its process."""

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from symrepl._base.errors import SymreplError
from symrepl._engine.effects.actions import HUMAN
from symrepl._engine.hooks import adapters
from symrepl._engine.plan import Cost
from symrepl._engine.playback.guard import ALLOWANCE, Guard
from symrepl._engine.record.registry import Registry
from symrepl._engine.record.run import Execution, Program
from symrepl._formats.tasks import Mistake
from symrepl._providers import PROVIDERS
from symrepl._runner.jobs import Report, TaskJob
from symrepl._runner.program.arguments import TaskArguments
from symrepl._runner.program.driver import Work, drive, to_end
from symrepl._runner.program.entry import import_entry, load_check, locate
from symrepl._runner.program.files_read import FilesRead
from symrepl._runner.program.parameters import Parameters
from symrepl._runner.rerun import report_of
from symrepl._runner.state import attach, copies_of, surveyed, without_state
from symrepl._runner.worker.execution import after_unwinding, close_input, end_imports
from symrepl._runner.worker.fresh_start import FreshStart


def execute_task(
    job: TaskJob, guard: Guard, deliver: Callable[[Report], NoReturn], spent: Callable[[Cost], object]
) -> NoReturn:
    """`deliver` ends the process, and may be called from any thread. `spent` is told the cost as it grows."""
    files_read = FilesRead()
    guard.network_allowed, guard.effects = not job.strict or ALLOWANCE in job.plan.allow, job.effects
    if HUMAN not in job.plan.allow:
        close_input()
    try:
        copies = copies_of(job.start, guard, job.state, keeps=True)
        program = _load(job)
        if job.survey:
            state = surveyed(program, guard, job.state or job.folder)
            found = Report(mistakes=tuple(_mistakes(job, program)), imports=_imports(), state=state)
            deliver(replace(found, sources=without_state(files_read.digests(), guard)))
        arguments = TaskArguments(program, *Parameters(program.function, program.supply).bind(job.tasks[0]))
    except SymreplError as error:
        deliver(Report(refusal=str(error)))

    def end() -> NoReturn:
        deliver(replace(report_of(execution, playback), sources=without_state(files_read.digests(), guard)))

    def give_up_soon() -> None:
        after_unwinding(end)

    def run() -> Work[None]:
        try:
            args, kwargs = yield from arguments.make()
            guard.playback = playback
            # However the program ended, the execution has noted it.
            with contextlib.suppress(BaseException):
                yield from to_end(execution, args, kwargs)
        finally:
            yield from arguments.close()

    playback = FreshStart(job, give_up_soon, spent)
    execution = Execution(
        replace(program, expected=job.tasks[0].expected, match=job.match), job.folder, job.effects, playback
    )
    end_imports()
    try:
        attach(execution, guard, copies)
        drive(run(), ended=give_up_soon)
    except SymreplError as error:
        deliver(Report(refusal=str(error)))
    end()


def _load(job: TaskJob) -> Program:
    os.environ["SYMREPL_DISABLE"] = "0"
    entry = job.target
    try:
        file = locate(entry)
    except SymreplError:
        raise SymreplError(
            f"There is no module {entry.module} in {Path.cwd()} or its src folder. Run this from the project's folder."
        ) from None
    sys.path += [folder for folder in job.import_path if folder not in sys.path]
    stopped_by = import_entry(entry, file)
    recordable = Registry.functions.get((entry.module, entry.function or ""))
    if recordable is None:
        raise SymreplError(_why_not(job, file, stopped_by))
    entry = replace(entry, file=file.relative_to(Path.cwd()).as_posix(), check=job.plan.check)
    check = load_check(job.plan.check) if job.plan.check else recordable.program.check
    return replace(recordable.program, entry=entry, check=check, keep="all")


def _why_not(job: TaskJob, file: Path, stopped_by: str | None) -> str:
    name = job.target.function or ""
    if stopped_by:
        return f'On import, {file.name} {stopped_by}. Put that call under `if __name__ == "__main__":`.'
    if home := next((module for module, function in Registry.functions if function == name), None):
        return f"{name} is recorded in the module {home}. Name it as {home}:{name}."
    if hasattr(sys.modules.get(job.target.module), name):
        return f"{job.target} has no @symrepl.record. Add it: a replay starts no function without."
    others = ", ".join(f"{module}:{function}" for module, function in Registry.functions)
    return f"{file.name} has no function {name}." + (f" With @symrepl.record there is {others}." if others else "")


def _mistakes(job: TaskJob, program: Program) -> Iterator[Mistake]:
    parameters = Parameters(program.function, program.supply)
    wanted = inspect.signature(program.check).parameters.get("expected") if program.check else None
    needs_answer = program.check is None or (wanted is not None and wanted.default is wanted.empty)
    for task in job.tasks:
        try:
            parameters.bind(task)
        except SymreplError as error:
            yield task.line, str(error)
            continue
        if task.expected is None and needs_answer:
            way_out = "Add it" if program.check else "Add it, or a check: @symrepl.record(check=...) or --check"
            yield task.line, f"the task has no `expected`, so nothing can tell whether a run passed. {way_out}."


def _imports() -> tuple[str, ...]:
    about = adapters.in_use()
    usual = (each.name for each in PROVIDERS.values() if each.prefix and each.sdk in about.packages)
    return tuple(sorted({*about.packages, *about.adapters, *usual}))
