"""Recording, replaying and forking in the calling process, which is left as it was.

Nothing can be killed here: there is no time limit, and a program that catches every halt and tries again goes on.
"""

import asyncio
import bdb
import contextlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._base.settings import FORKS_FOLDER, load_settings
from symrepl._bundle.reader import Bundle
from symrepl._engine.hooks import installer
from symrepl._engine.plan import Plan, Stops
from symrepl._engine.playback.guard import ALLOWANCE, Guard
from symrepl._engine.playback.halts import QUIT, Halt
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record.decorators import is_async
from symrepl._engine.record.registry import stop_import
from symrepl._engine.record.run import Execution, Program
from symrepl._engine.record.setting import entry_of
from symrepl._engine.scope import entered
from symrepl._engine.waits import running_loop
from symrepl._runner.jobs import Job, Report
from symrepl._runner.program.checkouts import move_into
from symrepl._runner.program.debugger import Debugger
from symrepl._runner.program.driver import Work, adrive, drive
from symrepl._runner.program.environment import borrowed
from symrepl._runner.program.loader import supplied
from symrepl._runner.rerun import Rerunning, goes_live
from symrepl._runner.state import folder_for
from symrepl._runner.trust import refusal_of


@dataclass(frozen=True, kw_only=True)
class Replaying:
    """A bundle, and how to run it again."""

    bundle: Bundle
    function: Callable[..., Any] | None = None
    """With none, the plan's or the bundle's entry is imported."""
    given: Mapping[str, object] | None = None
    """Live arguments by name, in place of recorded ones or of those that were left out."""
    plan: Plan = field(default_factory=Plan)
    job: Job | None = None
    """Gives the effects and the forks' folder, in place of the settings."""
    stops: Stops = field(default_factory=Stops)


@dataclass(frozen=True, kw_only=True)
class Ended:
    """How a run in this process ended."""

    report: Report
    value: object = None
    """What the program returned; for a stream, its chunks."""
    error: BaseException | None = None
    """What the program itself raised, with its traceback."""


def record_here(function: Callable[..., Any], given: Mapping[str, object], path: Path) -> Any:
    """Call `function(**given)` as `@record` would, into `path`, where no file may be. No argument is stored."""
    installer.install()
    entry = entry_of(function.__module__, function.__qualname__)
    program = supplied(Program(function=function, entry=entry, state=load_settings().state), given)
    return Execution(program, path.parent, load_settings().effects, name=path.name).call((), given)


def rerun_here(replaying: Replaying) -> Ended:
    """An async program gets a loop of its own, in another thread if this one runs a loop."""
    function = replaying.function and inspect.unwrap(replaying.function)
    if running_loop() and function and (is_async(function) or inspect.isasyncgenfunction(function)):
        with entered(None), ThreadPoolExecutor(1) as aside:
            return aside.submit(rerun_here, replaying).result()
    return drive(_rerun(replaying))


async def arerun_here(replaying: Replaying) -> Ended:
    """On the caller's loop, and in the caller's task."""
    return await adrive(_rerun(replaying))


def _rerun(replaying: Replaying) -> Work[Ended]:
    bundle, plan, settings = replaying.bundle, replaying.plan, load_settings()
    if replaying.function is None and (refusal := refusal_of(bundle, plan)):
        return Ended(report=Report(refusal=refusal))
    installer.install()
    guard = Guard()
    guard.network_allowed = ALLOWANCE in plan.allow
    guard.effects = replaying.job.effects if replaying.job else settings.effects
    forks = replaying.job.folder if replaying.job else settings.dir / FORKS_FOLDER
    with entered(None), borrowed(bundle, goes_live(plan)), guard.watching(plan.allow), _importing_apart():
        try:
            with guard.contain_state().working() if bundle.has_state else contextlib.nullcontext():
                state = folder_for(bundle, plan, forks)
            function, given = replaying.function, replaying.given
            rerunning = Rerunning.of(
                bundle, plan, guard, forks, state, lambda: debugger.at_halt(), function=function, given=given
            )
            debugger = Debugger(rerunning.playback, replaying.stops)
            rerunning.playback.on_step = debugger.at_step
            _share_process(rerunning.playback)
            yield from rerunning.run()
        except SymreplError as error:
            return Ended(report=Report(refusal=str(error)))
        raised, this_task = rerunning.error, running_loop() and asyncio.current_task()
        if isinstance(raised, KeyboardInterrupt) or (raised and this_task and this_task.cancelling()):
            raise raised
        debugger.after(raised)
        report = rerunning.report()
    if isinstance(raised, bdb.BdbQuit):
        report = replace(report, refusal=QUIT)
    return Ended(report=report, value=rerunning.value, error=None if isinstance(raised, Halt) else raised)


@contextlib.contextmanager
def _importing_apart() -> Iterator[None]:
    path, argv = list(sys.path), sys.argv
    try:
        yield
    finally:
        sys.path[:], sys.argv = path, argv


def _share_process(playback: Playback) -> None:
    """A run that was concurrent may have used threads that were there before it, so only a sequential one can tell."""
    order = playback.order
    order.patient = "pydevd" in sys.modules  # The debugger of VS Code and PyCharm, which may stop anywhere.
    if len({call.begin.request.lane for call in playback.bundle.calls if call.begin.within is None}) <= 1:
        order.bystanders.update(set(threading.enumerate()) - {threading.current_thread()})
        if running_loop():
            order.bystanders |= asyncio.all_tasks() - {asyncio.current_task()}


class Here:
    """A stand-in for a `Pool` that runs each job in this process."""

    workers = 1

    def __init__(self, function: Callable[..., Any] | None, stops: Stops) -> None:
        stop_import("starts a replay")
        self._function = function
        self._stops = stops

    def map(self, jobs: Iterable[tuple[Bundle, Job]]) -> Iterator[Report]:
        for bundle, job in jobs:
            job = replace(job, folder=job.folder.absolute())
            replaying = Replaying(bundle=bundle, function=self._function, plan=job.plan, job=job, stops=self._stops)
            with contextlib.chdir(Path.cwd()):
                if job.plan.checkout is not None:
                    move_into(job.plan.checkout)
                report = rerun_here(replaying).report
            yield report
