"""Running a function over tasks, each run in a clean process and into a bundle of its own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.terms import Json, as_text
from symrepl._base.text import one_line
from symrepl._bundle.records import Entry
from symrepl._engine.plan import Plan
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task, refuse
from symrepl._runner.jobs import Report, Rerun, TaskJob
from symrepl._runner.pool import Pool
from symrepl._runner.program.entry import named_entry

_IMPORT_SECONDS = 120
"""The least time for the survey, however short the limit on a run is."""


@dataclass(frozen=True, kw_only=True)
class TaskRun(Rerun):
    """A run that hung or used up its budget has failed. After an outage or a crash it is `incomplete`."""

    task_id: str
    repeat: int
    bundle: Path | None
    timed_out: bool = False
    over_budget: bool = False
    crashed: bool = False
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The project's files that it read, each with its digest."""

    @property
    def counts(self) -> bool:
        """An outage, a crash or a check that raised says nothing of the program's answers."""
        return self.outcome in ("passed", "failed")


class Target:
    """`MODULE:FUNCTION` in the pool's folder. The budget and time limit of `limits` are for each run.

    Making one imports the module in a worker, and raises where that fails or a task does not fit the function;
    nothing is spent. `source` names the tasks' file in such an error. `strict` holds back all that a fork would.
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
    ) -> None:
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
        survey = replace(self._job, survey=True, timeout=max(limits.timeout, _IMPORT_SECONDS))
        ((_, report),) = pool.as_finished([(None, survey)], imports=())
        if report.refusal or report.rerun.problem:
            raise SymreplError(report.refusal or f"Cannot import {name}: {report.rerun.problem}.")
        refuse(source, report.mistakes)
        self._imports = report.imports
        self._sources = report.sources

    def run(self, wanted: Iterable[tuple[Task, int]], out: Path, tags: Iterable[str] = ()) -> Iterator[TaskRun]:
        """A run for each task and repeat, in the order in which they end. `wanted` is drawn as workers come free."""
        job = replace(self._job, folder=out, tags=tuple(tags))
        jobs = (((task.id, repeat), replace(job, tasks=(task,))) for task, repeat in wanted)
        for (task_id, repeat), report in self._pool.as_finished(jobs, self._imports):
            yield self._result(task_id, repeat, report)

    def _result(self, task_id: str, repeat: int, report: Report) -> TaskRun:
        if report.refusal is not None:
            raise SymreplError(f"Task {task_id}: {report.refusal}")
        if report.rerun.ambiguous:
            raise ambiguity(task_id, report.rerun.result)
        # To leave out the runs that never end would flatter the program.
        endless = report.timed_out or report.over_budget
        return TaskRun(
            task_id=task_id,
            repeat=repeat,
            bundle=report.bundle,
            timed_out=report.timed_out,
            over_budget=report.over_budget,
            crashed=report.crashed,
            sources=self._sources | report.sources,
            **vars(replace(report.rerun, outcome="failed") if endless else report.rerun),
        )


def run_tasks(
    name: str, tasks: Sequence[Task], pool: Pool, limits: Limits, out: Path, *, repeat: int = 1, strict: bool = False
) -> Iterator[TaskRun]:
    """Every task once, then every task again, `repeat` times in all."""
    target = Target(name, tasks, pool, limits, strict=strict)
    return target.run(((task, number) for number in range(repeat) for task in tasks), out)


def ambiguity(task_id: str, result: Json) -> SymreplError:
    return SymreplError(
        f"Task {task_id} is ambiguous: its result, {one_line(as_text(result), 80)!r}, holds the expected answer but "
        "does not equal it. Add --match contains to pass such results, or --match exact to fail them."
    )


def entry_of(name: str) -> Entry:
    if (entry := named_entry(name)) is None:
        raise SymreplError(f"Name the function as MODULE:FUNCTION, such as team:answer, not {name!r}.")
    return entry
