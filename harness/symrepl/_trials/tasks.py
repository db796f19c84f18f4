"""Fresh runs of tasks, as arms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private
from symrepl._base.settings import load_settings
from symrepl._bundle.records import Entry
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.arms import Trial, digest_of, trial_of
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task, refuse
from symrepl._runner.jobs import TaskJob
from symrepl._runner.pool import Pool
from symrepl._runner.program.entry import named_entry
from symrepl._runner.state import completed
from symrepl._runner.trust import Trust, check_command
from symrepl._state.objects import Objects, home_of

_IMPORT_SECONDS = 120
"""The least time for the survey, however short the limit on a run is."""


class Tasks:
    """A function, `MODULE:FUNCTION` in the pool's folder, with the workers and limits to run it on tasks.

    Making one imports the module in a worker, and raises where that fails or a task does not fit the function;
    nothing is spent. `source` names the tasks' file in such an error. `strict` holds back all that a fork would.
    `version` is as for `Forks`. Given the `imports` of an earlier version, its survey and runs share a warm process.
    """

    def __init__(
        self,
        name: str,
        tasks: Sequence[Task],
        pool: Pool,
        limits: Limits,
        *,
        strict: bool = False,
        source: Path | str = "The task file",
        version: str = "",
        imports: tuple[str, ...] = (),
    ) -> None:
        if limits.check:  # The bundles will name it.
            Trust.grant(check_command(limits.check))
        self.version = version
        self._pool = pool
        self._job = TaskJob(
            target=entry_of(name),
            tasks=tuple(tasks),
            plan=limits.applied_to(Plan(judged=True)),
            effects=limits.all_effects(),
            folder=Path(),
            timeout=limits.timeout,
            quiet=True,
            strict=strict,
            match=limits.match,
        )
        self._snapshots = home_of(load_settings().dir)
        survey = replace(self._job, survey=True, state=self._snapshots, timeout=max(limits.timeout, _IMPORT_SECONDS))
        report = pool.run_task(survey, imports)
        if report.refusal or report.rerun.problem:
            raise SymreplError(report.refusal or f"Cannot import {name}: {report.rerun.problem}.")
        refuse(source, report.mistakes)
        self._start = completed(report.state, self._snapshots, pool.instead_of or pool.folder) if report.state else {}
        self.imports = report.imports or imports
        self.sources = dict(report.sources)

    def arm(self, task: Task, out: Path, repeat: int = 0, tags: Iterable[str] = ()) -> "TaskArm":
        """Its bundles go into `out`. Each `repeat` of a task is an arm of its own."""
        return TaskArm(self, task, repeat, replace(self._job, tasks=(task,), folder=out, tags=tuple(tags)))

    def trial(self, job: TaskJob, budget: Cost) -> Trial:
        job = replace(job, plan=replace(job.plan, budget=budget))
        if self._start:
            make_private(home := home_of(job.folder))
            Objects(home).take(self._start.values(), Objects(self._snapshots))
            job = replace(job, state=home, start=self._start)
        report = self._pool.run_task(job, self.imports)
        self.sources |= report.sources
        return trial_of(replace(report, refusal=report.refusal and f"Task {job.tasks[0].id}: {report.refusal}"))


class TaskArm:
    """One task, run from the start, as an arm."""

    def __init__(self, tasks: Tasks, task: Task, repeat: int, job: TaskJob) -> None:
        self.key = task_key(task, repeat, tasks.version)
        self.task = task.id
        self.repeat = repeat
        self.version = tasks.version
        self.sources = tasks.sources
        self._tasks, self._job = tasks, job

    def __str__(self) -> str:
        return f"task {self.task}"

    def run(self, budget: Cost) -> Trial:
        return self._tasks.trial(self._job, budget)


def task_key(task: Task, repeat: int = 0, version: str = "") -> str:
    """An edit of the task makes it another arm."""
    return digest_of(task.id, digest_of(task.input, task.expected), repeat, version)


def entry_of(name: str) -> Entry:
    if (entry := named_entry(name)) is None:
        raise SymreplError(f"Name the function as MODULE:FUNCTION, such as team:answer, not {name!r}.")
    return entry
