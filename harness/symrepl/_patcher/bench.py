"""Running versions of the program on tasks, afresh or from bundles, and judging each run by the original check."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from dotenv import dotenv_values

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS
from symrepl._base.errors import SymreplError
from symrepl._batch.batch import OF_THE_SERVER, ambiguity
from symrepl._bundle.reader import Bundle, append_label, read_bundle
from symrepl._bundle.records import Label
from symrepl._bundle.values import plain
from symrepl._engine.plan import Cost, HeldBack, Plan
from symrepl._engine.record.checks import Judgement
from symrepl._fork.arms import Arm, Budget, RefusedError, Trial
from symrepl._fork.fork import Forks
from symrepl._formats.tasks import Task
from symrepl._patcher.judge import Judge
from symrepl._patcher.results import SPENT, Options, StoppedError
from symrepl._patcher.workspace import Workspace
from symrepl._runner.pool import Pool
from symrepl._trials.experiment import Experiment
from symrepl._trials.ledger import Ledger, Tried
from symrepl._trials.tasks import Tasks

_EACH_RUN = Cost(calls=MAX_CALLS, tokens=MAX_TOKENS)


class OutageError(StoppedError):
    """The model's server answers no run."""


class CannotRunError(SymreplError):
    """This version of the program does not import, or does what no trial may."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run of a task, as the original check sees it."""

    task: str
    passed: bool
    claimed: bool = False
    """It passed by the check of the code that ran."""
    was_checked: bool = False
    """That check gave a verdict."""
    unjudged: bool = False
    """The original check gave none."""
    crashed: bool = False
    by_trace: bool = False
    problem: str | None = None
    bundle: Path | None = None
    calls: int = 0
    """Model calls, live or replayed."""
    replayed_calls: int = 0
    held_back: tuple[HeldBack, ...] = ()
    simulated: bool = False

    @property
    def in_doubt(self) -> bool:
        """Whether it says nothing of the program. Every comparison takes such a run against the edit."""
        return self.crashed or (self.simulated and not self.by_trace)

    @property
    def surely_passed(self) -> bool:
        return self.passed and not self.in_doubt

    @property
    def surely_failed(self) -> bool:
        return not self.passed and not self.in_doubt


@dataclass(frozen=True)
class Replayed:
    """Whether a version changes a recorded run, and how that ended where it went on live."""

    touched: bool
    run: Run | None = None


class _JudgedApart:
    """An arm whose trials stand with or without a verdict from their own process: the bench judges them."""

    def __init__(self, arm: Arm, may_refuse: bool = False) -> None:
        self.key, self.task, self.version, self.sources = arm.key, arm.task, arm.version, arm.sources
        self._arm, self._may_refuse = arm, may_refuse

    def __str__(self) -> str:
        return str(self._arm)

    def run(self, budget: Cost) -> Trial:
        try:
            trial = self._arm.run(budget)
        except RefusedError as error:
            if not self._may_refuse:
                raise
            trial = Trial(bundle=None, cost=error.cost, problem=str(error))
        if trial.problem_kind not in (None, "no-verdict", "made-up"):
            return trial
        outcome = "unknown" if trial.outcome == "incomplete" else trial.outcome
        return replace(trial, outcome=outcome, problem=trial.problem or "", problem_kind=None)


@dataclass(frozen=True)
class _Version:
    """A copy of the program, imported and ready to run."""

    pool: Pool
    tasks: Tasks
    resources: contextlib.ExitStack


class Bench:
    """The arms of a patch. A version is the id of a git tree. Only shown tasks bring their answer into a run."""

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        shown: Sequence[Task],
        ledger: Ledger,
        on_run: Callable[[Cost], None],
    ) -> None:
        self.shown = {task.id: task for task in shown}
        self.budget = Budget(options.limits.budget, each=_EACH_RUN)
        on_file = dotenv_values(options.repo / ".env")
        self.env = {name: value for name, value in on_file.items() if value is not None and name not in os.environ}
        self._workspace, self._options, self._ledger, self._on_run = workspace, options, ledger, on_run
        self._earlier = ledger.get("cost", Cost) or Cost()
        self._versions: dict[str, _Version] = {}
        self._resources = contextlib.ExitStack()
        self._judge = self._resources.enter_context(Judge(workspace, options, self.env))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()
        self._ledger.put("cost", self.cost)

    @property
    def cost(self) -> Cost:
        """With what earlier commands spent on the same patch."""
        return self._earlier + self.budget.spent

    def reserve(self, cost: Cost) -> None:
        """Keep this much of the budget back, but half at most, or a small one would never get any further."""
        allowed = self._options.limits.budget
        self.budget.total, self.budget.ran_out = allowed - cost.at_most(allowed // 2), False

    def require_budget(self) -> None:
        if self.budget.is_spent:
            raise StoppedError(SPENT)

    def open(self, tree: str, tasks: Sequence[Task] = ()) -> _Version:
        """Import this version, and see that it takes these tasks, by default the shown ones."""
        if tree not in self._versions:
            options, resources = self._options, self._resources.enter_context(contextlib.ExitStack())
            folder = resources.enter_context(self._workspace.to_run(tree))
            pool = Pool(
                options.jobs,
                folder=folder,
                instead_of=options.repo,
                env=self.env,
                ray=options.ray,
                sandbox=options.sandbox,
            )
            resources.enter_context(pool)
            imports = max((each.tasks.imports for each in self._versions.values()), key=len, default=())
            given, source = tasks or tuple(self.shown.values()), options.tasks.name
            try:
                ready = Tasks(
                    options.target,
                    given,
                    pool,
                    options.limits,
                    strict=True,
                    source=source,
                    version=tree,
                    imports=imports,
                )
            except SymreplError as error:
                resources.close()
                raise CannotRunError(str(error).replace(str(folder), "the commit")) from None
            self._versions[tree] = _Version(pool, ready, resources)
        return self._versions[tree]

    def keep_only(self, *trees: str) -> None:
        for other in self._versions.keys() - {*trees}:
            self._versions.pop(other).resources.close()

    def fresh(self, phase: str, tree: str, tasks: Sequence[Task], repeats: Iterable[int]) -> list[Run]:
        """New runs of each task, from the start."""
        return self.from_start(phase, tree, [(task, repeat) for repeat in repeats for task in tasks])

    def from_start(self, phase: str, tree: str, wanted: Iterable[tuple[Task, int]]) -> list[Run]:
        """One new run for each task and repeat, side by side."""
        slots = {f"run/{phase}/{repeat}/{task.id}": (task, repeat) for task, repeat in wanted}
        arms = {
            key: _JudgedApart(self.open(tree).tasks.arm(self._as_given(task), self._folder(phase), repeat))
            for key, (task, repeat) in slots.items()
            if self._ledger.get(key, Run) is None
        }
        try:
            self._fill(phase, arms, lambda key, trial: self._judged(slots[key][0], trial), pays=True)
        except RefusedError as error:  # The next brief may quote it, so it must not name the task.
            raise CannotRunError(str(error).partition(": ")[2]) from None
        return [run for key in slots if (run := self._ledger.get(key, Run))]

    def replay(self, phase: str, tree: str, runs: Sequence[Run], live: bool) -> list[Replayed]:
        """Recorded runs under this version. With `live`, each goes on from its first difference; else none costs."""
        slots = {f"replay/{phase}/{number}": run for number, run in enumerate(runs)}
        arms, plan = {}, Plan(live_on_divergence=live, rereads="all")
        for key, run in slots.items():
            if (
                not self._ledger.get(key, Replayed)
                and run.bundle
                and self._shows_edits(bundle := read_bundle(run.bundle))
            ):
                pool, limits, folder = self.open(tree).pool, self._options.limits, self._folder(phase)
                forks = Forks(bundle, pool, limits, base=plan, version=tree, quiet=True, folder=folder)
                arms[key] = _JudgedApart(forks.arm(), may_refuse=True)

        def replayed(key: str, trial: Trial) -> Replayed:
            has_ended = trial.divergence is not None and trial.bundle is not None and trial.problem_kind is None
            run = self._judged(self.shown[slots[key].task], trial) if has_ended else None
            return Replayed(touched=bool(trial.divergence or trial.problem), run=run)

        self._fill(phase, arms, replayed, pays=live)
        return [self._ledger.get(key, Replayed) or Replayed(touched=True) for key in slots]

    def _fill(self, phase: str, arms: Mapping[str, Arm], read: Callable[[str, Trial], object], pays: bool) -> None:
        """One trial of each arm. What `read` makes of it is kept under the arm's name."""
        names = {arm.key: name for name, arm in arms.items()}

        def keep(tried: Tried) -> None:
            self._ledger.put("cost", self.cost)
            if tried.trial.counts:
                self._ledger.put(names[tried.arm], read(names[tried.arm], tried.trial))
                self._on_run(self.cost)

        experiment = Experiment(self._ledger, self.budget if pays else Budget(), self._options.jobs, keep)
        experiment.fill(phase, list(arms.values()), 1, until=lambda: pays and self.budget.is_spent)
        for name, arm in arms.items():
            if self._ledger.get(name, dict) is not None:
                continue
            if not experiment.counted(phase, arm) and not experiment.gave_up_on(arm):
                self.require_budget()
                raise OutageError(experiment.stopped_because)
            last = next(each.trial for each in reversed(experiment.tried) if (each.phase, each.arm) == (phase, arm.key))
            if last.problem_kind in OF_THE_SERVER:
                raise OutageError(experiment.gave_up_on(arm))
            self._ledger.put(name, read(name, last))

    def _as_given(self, task: Task) -> Task:
        return self.shown.get(task.id) or replace(task, expected=None)

    def _folder(self, phase: str) -> Path:
        return self._ledger.folder / "runs" / phase

    def _shows_edits(self, bundle: Bundle) -> bool:
        """A replay does not run a tool that only `--allow` lets run, so it would miss a change in that tool."""
        requests, allowed = (step.begin.request for step in bundle.steps), self._options.limits.allow
        names = {each.name for each in requests if each.kind != "model" and each.effect not in ("read", "state")}
        return bundle.complete and not any(fnmatchcase(name, each) for name in names for each in allowed)

    def _judged(self, task: Task, trial: Trial) -> Run:
        bundle, said = None, Judgement(outcome="failed")
        with contextlib.suppress(SymreplError):  # The process was killed before its bundle began.
            bundle = read_bundle(trial.bundle) if trial.bundle else None
        if bundle and bundle.finish and bundle.complete:
            said = said if bundle.finish.raised else self._judge.judge(task, bundle)
            if said.ambiguous:
                raise ambiguity(task.id, plain(bundle.finish.result))
            label = Label(outcome="passed" if said else "failed", reason="by the original check")
            if bundle.outcome != label.outcome:
                append_label(bundle.path, label)
        models = [step for step in bundle.steps if step.begin.request.kind == "model"] if bundle else []
        return Run(
            task=task.id,
            passed=bool(said),
            claimed=trial.outcome == "passed",
            was_checked=trial.outcome in ("passed", "failed"),
            unjudged=said.outcome == "unknown",
            crashed=trial.problem_kind == "crash",
            by_trace=said.by_trace,
            problem=said.reason if said.outcome == "unknown" else trial.problem if trial.problem_kind else None,
            bundle=bundle.path if bundle else None,
            calls=len(models),
            replayed_calls=sum(step.end is not None and step.end.origin == "replayed" for step in models),
            held_back=trial.held_back,
            simulated=trial.simulated,
        )
