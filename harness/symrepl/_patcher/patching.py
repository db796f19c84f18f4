"""One command from start to end: refuse what cannot work, score, run the loop, score again, and hand over."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from filelock import FileLock, Timeout

from symrepl._base.errors import SymreplError
from symrepl._base.folders import make_private
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._batch.ledger import fingerprint
from symrepl._batch.task_runs import entry_of
from symrepl._engine.plan import Cost
from symrepl._engine.record.setting import BASE_URL_VARIABLES
from symrepl._formats.tasks import Task, read_tasks
from symrepl._patcher.bench import Bench, Run
from symrepl._patcher.budget import Budget
from symrepl._patcher.ledger import Ledger
from symrepl._patcher.loop import Loop
from symrepl._patcher.proposers import Proposer
from symrepl._patcher.repository import Repository, Store
from symrepl._patcher.results import HeldOut, Options, Patch, Round, StoppedError
from symrepl._patcher.split import split
from symrepl._patcher.summary import as_rate, short_name, write_summary
from symrepl._patcher.testing import OwnTests
from symrepl._patcher.trial import Standing, rates, votes
from symrepl._patcher.workspace import Workspace
from symrepl._store.reports import PATCHES_FOLDER, keep_report

_LEDGER = "unfinished.jsonl"


@dataclass(frozen=True, kw_only=True)
class Progress:
    on_stage: Callable[[str], None] = lambda stage: None
    on_run: Callable[[Cost], None] = lambda spent: None
    on_round: Callable[[Round], None] = lambda ended: None
    on_note: Callable[[str], None] = lambda note: None


def patch(options: Options, proposer: Proposer, progress: Progress) -> Patch:
    entry_of(options.target)
    for name, least in {"rounds": 1, "trials": 1, "jobs": 1, "repairs": 0}.items():
        if (value := getattr(options, name)) < least:
            raise SymreplError(f"--{name} must be {least} or more, not {value}.")
    repository = Repository.at(options.repo)
    options = replace(options, repo=repository.folder, tasks=options.tasks.resolve())
    _require_clean(repository, proposer.name)
    tasks = read_tasks(options.tasks)
    split(tasks)  # Too few are refused before anything is written.
    # The settings, and so the tools' effects, are the repository's.
    with contextlib.chdir(options.repo), _claimed(_design(options, repository, tasks, proposer)) as ledger:
        objects = ledger.folder / "objects"
        result = _Patching(options, proposer, progress, Store(repository, objects), tasks, ledger).run()
        write_summary(result)
        keep_report("patch", result)
        if result.finished:
            (ledger.folder / _LEDGER).unlink()
            shutil.rmtree(objects)
        return result


def _require_clean(repository: Repository, proposer: str) -> None:
    """Code that is not committed would be missing from what is measured."""
    code = [path for path in repository.untracked() if path.endswith(".py") and Path(path).name not in proposer]
    if dirty := repository.changed() + [f"{path} (untracked)" for path in code]:
        named = ", ".join(dirty[:5]) + (f" and {len(dirty) - 5} more" if len(dirty) > 5 else "")
        raise SymreplError(
            f"{repository.folder} has uncommitted changes: {named}. patch starts from the last commit, so commit "
            "them, or put them aside with `git stash -u`."
        )


def _design(options: Options, repository: Repository, tasks: Sequence[Task], proposer: Proposer) -> str:
    """All that must be unchanged for an earlier command's work to be taken up.

    It names folders on users' disks, so a later release must give the same for the same command.
    """
    limits = options.limits
    decisive = replace(options, limits=replace(limits, budget=Cost(), effects=limits.all_effects()), jobs=1, ray=None)
    servers = [os.environ.get(name) for name in BASE_URL_VARIABLES]
    return fingerprint(ascii(decisive), repository.head, ascii(tasks), proposer.name, servers)


@contextlib.contextmanager
def _claimed(design: str) -> Iterator[Ledger]:
    analyses = load_settings().dir.absolute() / ANALYSES_FOLDER
    make_private(home := analyses / PATCHES_FOLDER)
    (analyses / ".gitignore").write_text("*\n")  # Or `git status` in the user's checkout would change.
    try:
        lock = FileLock(home / f".{design}.lock", mode=0o600).acquire(blocking=False)
    except Timeout:
        raise SymreplError("The same patch is running in another process. Wait for it, or stop it.") from None
    with lock:
        moment = time.strftime("%Y%m%d-%H%M%S", time.gmtime()) + os.urandom(1).hex()
        file = max(home.glob(f"*-{design}/{_LEDGER}"), default=home / f"{moment}-{design}" / _LEDGER)
        file.parent.mkdir(0o700, exist_ok=True)
        ledger = Ledger(file)
        try:
            yield ledger
        except SymreplError:
            if not ledger.all("run/", Run):
                shutil.rmtree(file.parent)
            raise


class _Patching:
    def __init__(
        self,
        options: Options,
        proposer: Proposer,
        progress: Progress,
        store: Store,
        tasks: Sequence[Task],
        ledger: Ledger,
    ) -> None:
        self._options = options
        self._proposer = proposer
        self._progress = progress
        self._ledger = ledger
        self._workspace = Workspace(store, options, tasks, label=ledger.folder.name)
        self._tasks = split(tasks, self._workspace.withheld.exposed)
        self._budget = budget = Budget(options.limits.budget, ledger)
        self._bench = Bench(
            self._workspace, options, self._tasks.shown, ledger, budget, lambda: progress.on_run(budget.total)
        )
        self._all_tasks = tasks
        self._notes = list[str]()
        self._before = list[Run]()
        self._start: Standing | None = None
        self._loop: Loop | None = None

    def run(self) -> Patch:
        after: list[Run] = []
        with self._bench:
            try:
                stopped_because, finished = self._begin().run(), True
            except StoppedError as error:
                stopped_because, finished = str(error), False
            try:
                after = self._score_again()
            except StoppedError as error:
                stopped_because, finished = f"{error}, before the held-out tasks were scored again", False
        return self._result(after, stopped_because + ("" if finished else "; the same command goes on"), finished)

    def _begin(self) -> Loop:
        options, workspace, bench, tasks = self._options, self._workspace, self._bench, self._tasks
        base, repeats, on_stage = workspace.base, range(options.trials), self._progress.on_stage
        on_stage("Going on from an earlier command" if self._ledger.resumed else "Importing the program")
        bench.open(base, self._all_tasks)
        if options.sandbox is None:
            self._progress.on_note("edited code runs on this machine, with your rights; --sandbox docker contains it")
        if twins := len(self._all_tasks) - len(tasks.tasks):
            self._note(f"tasks left out because another has the same input: {twins}")
        if exposed := workspace.withheld.exposed:
            self._note(f"tasks that are shown because the program's files hold their answers: {len(exposed)}")
        tests = OwnTests(workspace, options, bench.env, self._ledger)
        if tests.command:
            on_stage(f"Running the repository's tests: {tests.command}")
        if note := tests.try_original():
            self._note(note)
        on_stage(
            f"Running {len(tasks.shown)} shown, {len(tasks.deciding)} deciding, {len(tasks.held_out)} held-out tasks"
        )
        shown = bench.fresh("start-shown", base, tasks.shown, repeats)
        _require_portable_check(shown)
        if problem := next((run.problem for run in shown if (run.problem or "").startswith("the check")), None):
            self._note(f"a run counts as failed where {problem}")
        if names := sorted({held.name for run in shown for held in run.held_back if held.effect is None}):
            self._note(f"{', '.join(names)} got dry-run answers: declare each tool's effect, or name it with --allow")
        self._start = Standing(base, tuple(shown), tuple(bench.fresh("start-deciding", base, tasks.deciding, [0])))
        spent = self._budget.total
        self._before = bench.fresh("start-held-out", base, tasks.held_out, repeats)
        scoring = self._ledger.once("scoring", Cost, lambda: self._budget.total - spent)
        self._budget.reserve(scoring + scoring // 2)  # To score them again at the end.
        self._loop = Loop(
            options=options,
            proposer=self._proposer,
            tasks=tasks,
            workspace=workspace,
            bench=bench,
            tests=tests,
            ledger=self._ledger,
            budget=self._budget,
            standing=self._start,
            rounds=[],
            on_stage=on_stage,
            on_round=self._progress.on_round,
        )
        return self._loop

    def _note(self, note: str) -> None:
        self._notes.append(note)
        self._progress.on_note(note)

    def _score_again(self) -> list[Run]:
        if self._loop is None or (tree := self._loop.standing.tree) == self._workspace.base:
            return self._before
        self._progress.on_stage("Scoring the held-out tasks")
        self._budget.reserve(Cost())
        return self._bench.fresh(f"end-held-out-{tree[:8]}", tree, self._tasks.held_out, range(self._options.trials))

    def _result(self, after: Sequence[Run], stopped_because: str, finished: bool) -> Patch:
        loop, start, store, folder = self._loop, self._start, self._workspace.store, self._ledger.folder
        rounds, runs = loop.rounds if loop else [], self._ledger.all("run/", Run)
        accepted = tuple(each for each in rounds if each.commit)
        tasks = loop.tasks if loop else self._tasks
        regressions: tuple[Path, ...] = ()
        if loop and start and accepted:
            old, new = (*start.shown, *start.deciding, *self._before), loop.standing
            regressions = _keep_regressions(old, (*new.shown, *new.deciding, *after), folder / "regressions")
        return Patch(
            repo=self._options.repo,
            target=self._options.target,
            proposer=short_name(self._proposer.name),
            base=store.repository.head,
            branch=store.publish(loop.head) if loop and accepted else None,
            accepted=accepted,
            rejected=tuple(each for each in rounds if not each.commit),
            held_out=_held_out(len(self._tasks.held_out), self._before, after, compared=bool(accepted)),
            stopped_because=stopped_because,
            finished=finished,
            split={name: tuple(task.id for task in part) for name, part in vars(tasks).items()},
            deciding_before=fmean(rates(start.deciding).values()) if start else None,
            cost=self._budget.total,
            saved_calls=sum(each.screening.saved_calls for each in rounds if each.screening),
            simulated=any(run.simulated for run in runs),
            held_back=tuple(dict.fromkeys(held for run in runs for held in run.held_back)),
            notes=tuple(self._notes),
            summary=folder / "summary.md",
            plot=folder / "rounds.svg" if any(each.gate for each in rounds) else None,
            regressions=regressions,
        )


def _require_portable_check(runs: Sequence[Run]) -> None:
    """The original check judges edited code from another process, so it must not need the run's own."""
    claimed = [run for run in runs if run.claimed]
    overruled = [run for run in claimed if not run.passed]
    # A check such as `int(result) == 4` raises on a wrong result wherever it runs, and that run has simply failed.
    unjudged = [run for run in runs if (run.problem or "").startswith(("the check", "the result", "Importing"))]
    broken = [run for run in unjudged if run.was_checked]
    if len(overruled) > len(claimed) / 2 or len(broken) > len(runs) / 2:
        cause = (overruled + broken)[0].problem or "it fails runs that it passed inside their process"
        raise SymreplError(
            f"The check cannot judge a result on its own: {cause}. patch calls it in a process apart from the run, so "
            "that no edit can weaken it. Let the function return, as plain data, all that the check needs."
        )


def _held_out(tasks: int, before: Sequence[Run], after: Sequence[Run], compared: bool) -> HeldOut:
    old, new = (fmean(rates(runs).values()) if runs else None for runs in (before, after))
    tally = votes(rates(after), rates(before), tasks)
    return HeldOut(
        tasks=tasks,
        before=old,
        after=new,
        before_interval=None if old is None else as_rate(old, tasks).interval,
        after_interval=None if new is None else as_rate(new, tasks).interval,
        gained=tally.gained,
        lost=tally.lost,
        p=tally.p if compared and after else None,
    )


def _keep_regressions(old: Sequence[Run], new: Sequence[Run], folder: Path) -> tuple[Path, ...]:
    """For each task that does better than at the start, a passing run that the last commit repeats."""
    before, after = rates(old), rates(new)
    mended = {run.task: run.bundle for run in new if run.bundle and run.passed and after[run.task] > before[run.task]}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    names = {task: re.sub(r"[^\w-]", "_", task)[:60] for task in mended}
    return tuple(
        Path(shutil.copy(file, folder / f"{names[task]}-{file.name}")) for task, file in sorted(mended.items())
    )
