"""Running versions of the program on tasks: afresh or from bundles, within the budget, and each run only once."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from dotenv import dotenv_values

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS
from symrepl._base.errors import SymreplError
from symrepl._batch.task_runs import Target, TaskRun
from symrepl._bundle.reader import Bundle, append_label, read_bundle
from symrepl._bundle.records import Label
from symrepl._bundle.values import plain
from symrepl._engine.plan import Cost, HeldBack, Plan
from symrepl._engine.record.expected import gives
from symrepl._formats.tasks import Task
from symrepl._patcher.budget import Budget
from symrepl._patcher.judge import Judge, Verdict
from symrepl._patcher.ledger import Ledger
from symrepl._patcher.results import Options, StoppedError
from symrepl._patcher.workspace import Workspace
from symrepl._runner.jobs import Job, Report, Rerun, TaskJob
from symrepl._runner.pool import Key, Pool

_MAX_OUTAGES = 3


class OutageError(StoppedError):
    pass


class CannotRunError(SymreplError):
    """This version of the program does not import, or does what no trial may."""


@dataclass(frozen=True, kw_only=True)
class Run:
    task: str
    passed: bool
    """By the original check."""
    claimed: bool = False
    """It passed by the check of the code that ran."""
    was_checked: bool = False
    """That check gave a verdict, and did not raise."""
    problem: str | None = None
    bundle: Path | None = None
    calls: int = 0
    """Model calls, live or replayed."""
    replayed_calls: int = 0
    held_back: tuple[HeldBack, ...] = ()
    simulated: bool = False


@dataclass(frozen=True)
class _Replayed:
    touched: bool
    run: Run | None = None


class _Workers(Pool):
    """A survey names no imports. Given those of an earlier version, it shares its warm process with the runs."""

    imports: tuple[str, ...] = ()

    def as_finished(
        self, jobs: Iterable[tuple[Key, TaskJob]], imports: tuple[str, ...]
    ) -> Iterator[tuple[Key, Report]]:
        self.imports = imports or self.imports
        return super().as_finished(jobs, self.imports)


@dataclass(frozen=True)
class _Version:
    pool: _Workers
    target: Target
    resources: contextlib.ExitStack


class Bench:
    """A version is the id of a git tree. Only `shown` tasks bring their expected answer into a run's process."""

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        shown: Sequence[Task],
        ledger: Ledger,
        budget: Budget,
        on_run: Callable[[], None],
    ) -> None:
        self._workspace = workspace
        self._options = options
        self._shown = {task.id: task for task in shown}
        self._ledger = ledger
        self._budget = budget
        self._on_run = on_run
        whole = options.limits.budget
        each_run = Cost(calls=min(whole.calls, MAX_CALLS), tokens=min(whole.tokens, MAX_TOKENS))
        self.limits = replace(options.limits, budget=each_run)
        on_file = dotenv_values(options.repo / ".env")
        self.env = {name: value for name, value in on_file.items() if value is not None and name not in os.environ}
        self._versions: dict[str, _Version] = {}
        self._resources = contextlib.ExitStack()
        self._judge: Judge | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def open(self, tree: str, tasks: Sequence[Task] | None = None) -> _Version:
        """Import this version, and see that it takes these tasks, by default the shown ones."""
        if tree not in self._versions:
            options, resources = self._options, self._resources.enter_context(contextlib.ExitStack())
            folder = resources.enter_context(self._workspace.to_run(tree))
            pool = _Workers(
                options.jobs,
                folder=folder,
                instead_of=options.repo,
                env=self.env,
                ray=options.ray,
                sandbox=options.sandbox,
            )
            resources.enter_context(pool)
            pool.imports = max((each.pool.imports for each in self._versions.values()), key=len, default=())
            try:
                given = tasks or tuple(self._shown.values())
                target = Target(options.target, given, pool, self.limits, strict=True, source=options.tasks.name)
            except SymreplError as error:
                resources.close()
                raise CannotRunError(str(error).replace(str(folder), "the commit")) from None
            self._versions[tree] = _Version(pool, target, resources)
        return self._versions[tree]

    def show(self, task: Task) -> None:
        self._shown[task.id] = task

    def keep_only(self, tree: str) -> None:
        for other in self._versions.keys() - {tree}:
            self._versions.pop(other).resources.close()

    def fresh(self, phase: str, tree: str, tasks: Sequence[Task], repeats: Iterable[int]) -> list[Run]:
        """New runs, from the start. After an outage a run is made again; one that crashes or hangs has failed."""
        slots = {(task.id, repeat): task for repeat in repeats for task in tasks}
        keys = {slot: f"run/{phase}/{slot[1]}/{slot[0]}" for slot in slots}
        outages = list[str]()

        def wanted(due: Iterable[tuple[str, int]]) -> Iterator[tuple[Task, int]]:
            for name, repeat in due:
                if len(outages) < _MAX_OUTAGES and not self._budget.is_spent:
                    yield self._shown.get(name) or replace(slots[name, repeat], expected=None), repeat

        while due := [slot for slot in slots if self._ledger.get(keys[slot], Run) is None]:
            if len(outages) >= _MAX_OUTAGES:
                raise OutageError(f"{outages[-1]}, {_MAX_OUTAGES} times in a row")
            self._budget.require()
            for ran in _refusing(self.open(tree).target.run(wanted(due), self._ledger.folder / "runs" / phase)):
                self._budget.spend(ran.cost)
                outages[:] = [*outages, str(ran.problem)] if _met_outage(ran) else []
                if not outages and not (ran.over_budget and self._budget.is_spent):
                    slot = ran.task_id, ran.repeat
                    self._ledger.put(keys[slot], self._judged(slots[slot], ran.bundle, ran))
                    self._on_run()
        return [run for slot in slots if (run := self._ledger.get(keys[slot], Run))]

    def rerun(self, phase: str, tree: str, runs: Sequence[Run]) -> list[Run | None]:
        """Shown runs under this version, live from their first divergence. None for one that is not touched."""
        found = self._replay(phase, tree, runs, live=True)
        reruns = [each.run for each in found]
        for number, each in enumerate(found):
            if each.touched and each.run is None:  # No replay can tell, so it runs from the start.
                (reruns[number],) = self.fresh(phase, tree, [self._shown[runs[number].task]], [number])
        return reruns

    def touched(self, phase: str, tree: str, runs: Sequence[Run]) -> set[str]:
        """The tasks whose runs this version would not repeat. No model is called."""
        found = self._replay(phase, tree, runs, live=False)
        return {run.task for run, each in zip(runs, found, strict=True) if each.touched}

    def _replay(self, phase: str, tree: str, runs: Sequence[Run], live: bool) -> list[_Replayed]:
        keys = [f"replay/{phase}/{number}" for number in range(len(runs))]
        started = list[int]()

        def jobs() -> Iterator[tuple[Bundle, Job]]:
            for number, run in enumerate(runs):
                if self._ledger.get(keys[number], _Replayed) or (live and self._budget.is_spent):
                    continue
                if run.bundle is None or not self._shows_edits(bundle := read_bundle(run.bundle)):
                    self._ledger.put(keys[number], _Replayed(touched=True))
                    continue
                started.append(number)
                job = self.limits.job(run.bundle, Plan(live_on_divergence=live, rereads="all"))
                yield bundle, replace(job, folder=self._ledger.folder / "runs" / phase, quiet=True)

        if not all(self._ledger.get(key, _Replayed) for key in keys):
            for position, report in enumerate(self.open(tree).pool.map(jobs())):
                self._budget.spend(report.rerun.cost)
                self._ledger.put(keys[started[position]], self._replayed(runs[started[position]], report))
                self._on_run()
        found = [each for key in keys if (each := self._ledger.get(key, _Replayed))]
        if len(found) < len(keys):
            self._budget.require()
        return found

    def _shows_edits(self, bundle: Bundle) -> bool:
        """A replay does not run a tool that only `--allow` lets run, so it would miss a change in that tool."""
        requests = (step.begin.request for step in bundle.steps)
        names = {each.name for each in requests if each.kind != "model" and each.effect not in ("read", "state")}
        return bundle.complete and not any(fnmatchcase(name, each) for name in names for each in self.limits.allow)

    def _replayed(self, old: Run, report: Report) -> _Replayed:
        rerun = report.rerun
        if rerun.divergence is None and rerun.outcome != "incomplete":
            return _Replayed(touched=False)
        if report.bundle is None or rerun.outcome == "incomplete":
            return _Replayed(touched=True)
        return _Replayed(touched=True, run=self._judged(self._shown[old.task], report.bundle, rerun))

    def _judged(self, task: Task, path: Path | None, rerun: Rerun) -> Run:
        bundle, verdict = None, Verdict(False, rerun.problem)
        with contextlib.suppress(SymreplError):  # The process was killed before its bundle began.
            bundle = read_bundle(path) if path else None
        if bundle and bundle.finish and bundle.complete:
            verdict = Verdict(False) if bundle.finish.raised else self._verdict(task, bundle.path, bundle.finish.result)
            if bundle.outcome != (outcome := "passed" if verdict.passed else "failed"):
                append_label(bundle.path, Label(outcome=outcome, reason="by the original check"))  # type: ignore[arg-type]
        models = [step for step in bundle.steps if step.begin.request.kind == "model"] if bundle else []
        return Run(
            task=task.id,
            passed=verdict.passed,
            claimed=rerun.outcome == "passed",
            was_checked=rerun.outcome in ("passed", "failed"),
            problem=verdict.problem,
            bundle=bundle.path if bundle else None,
            calls=len(models),
            replayed_calls=sum(step.end is not None and step.end.origin == "replayed" for step in models),
            held_back=rerun.held_back,
            simulated=rerun.simulated,
        )

    def _verdict(self, task: Task, bundle: Path, result: object) -> Verdict:
        workspace, options = self._workspace, self._options
        if not workspace.code.may_have_check and task.expected is not None:
            return Verdict(gives(plain(result), task.expected))
        if self._judge is None:
            folder = self._resources.enter_context(workspace.copy(workspace.base))
            self._judge = Judge(options.target, self.limits.check, folder, options.repo, self.env, self.limits.timeout)
            self._resources.callback(self._judge.close)
        return self._judge.verdict(task, bundle)


def _met_outage(rerun: Rerun) -> bool:
    return (rerun.problem or "").startswith("a model call failed")


def _refusing(runs: Iterator[TaskRun]) -> Iterator[TaskRun]:
    try:
        yield from runs
    except SymreplError as error:
        raise CannotRunError(re.sub(r"^Task .*?: ", "", str(error))) from None
