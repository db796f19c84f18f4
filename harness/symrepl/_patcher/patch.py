"""Mending a program: round after round of brief, proposal and trial, each accepted edit a commit."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from symrepl._base.errors import SymreplError
from symrepl._base.files import claimed, make_private
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._base.stats import MeanRate
from symrepl._compare.votes import votes
from symrepl._engine.plan import Cost
from symrepl._fork.arms import digest_of
from symrepl._formats.tasks import Task, read_tasks
from symrepl._patcher.bench import Bench, Run
from symrepl._patcher.gate import Standing, rates
from symrepl._patcher.proposers import CommandProposer, NothingLeftError, Proposer, revisions_of
from symrepl._patcher.repository import Repository, Store
from symrepl._patcher.results import HeldOut, Options, Patch, Round, StoppedError
from symrepl._patcher.round import Played, RoundRunner
from symrepl._patcher.split import split
from symrepl._patcher.summary import short_name, write_summary
from symrepl._patcher.workspace import Workspace
from symrepl._runner.rerun import made_up
from symrepl._store.reports import PATCHES_FOLDER, keep_report
from symrepl._trials.ledger import Ledger
from symrepl._trials.migrations import model_servers
from symrepl._trials.tasks import entry_of

STALL = 3
"""Rejected edits in a row."""
_LEDGER = "unfinished.jsonl"


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Who is told how a patch is getting on."""

    on_stage: Callable[[str], None] = lambda stage: None
    on_run: Callable[[Cost], None] = lambda spent: None
    on_round: Callable[[Round], None] = lambda ended: None
    on_note: Callable[[str], None] = lambda note: None
    on_estimate: Callable[[Cost], None] = lambda cost: None
    """Of the trials of one round, if its edit touches every task."""


def patch(options: Options, proposer: Proposer, progress: Progress) -> Patch:
    """Score the program, try edits until there is a reason to end, score it again, and leave a branch."""
    with _opened(options, proposer, progress) as work:
        with work.pausing():
            work.score_start()
            while not (reason := work.reason_to_end()):
                work.play_round()
            work.stopped_because = reason
        with work.pausing(", before the held-out tasks were scored again"):
            work.score_end()
        result = work.result()
        write_summary(result)
        keep_report("patch", result)
        return result


class _Work:
    """One patch under way. Each step that costs is kept in the ledger, so a later command gets it for free."""

    def __init__(
        self,
        options: Options,
        proposer: Proposer,
        progress: Progress,
        store: Store,
        tasks: Sequence[Task],
        ledger: Ledger,
    ) -> None:
        self.options, self.proposer, self.progress, self.store, self.ledger = options, proposer, progress, store, ledger
        self.workspace = Workspace(store, options, tasks, label=ledger.folder.name)
        self.all_tasks, self.tasks = tasks, split(tasks, self.workspace.withheld.exposed)
        self.bench = Bench(self.workspace, options, self.tasks.shown, ledger, progress.on_run)
        self.start = self.standing = Standing(self.workspace.base, (), ())
        self.before: Sequence[Run] = ()
        self.after: Sequence[Run] = ()
        self.rounds: list[Round] = []
        self.notes: list[str] = []
        self.stopped_because, self.finished = "", True

    @contextlib.contextmanager
    def pausing(self, when: str = "") -> Iterator[None]:
        try:
            yield
        except NothingLeftError as error:
            self.stopped_because = str(error)
        except StoppedError as error:
            self.stopped_because, self.finished = f"{error}{when}; the same command goes on", False

    def score_start(self) -> None:
        bench, tasks, base, repeats = self.bench, self.tasks, self.workspace.base, range(self.options.trials)
        self.progress.on_stage("Going on from an earlier command" if self.ledger.resumed else "Importing the program")
        bench.open(base, self.all_tasks)
        if self.options.sandbox is None:
            self.progress.on_note("edited code runs on this machine, with your rights; --sandbox docker contains it")
        if twins := len(self.all_tasks) - len(tasks.tasks):
            self._note(f"tasks left out because another has the same input: {twins}")
        if exposed := self.workspace.withheld.exposed:
            self._note(f"tasks that are shown because the program's files hold their answers: {len(exposed)}")
        if self.workspace.test_command:
            self.progress.on_stage(f"Running the repository's tests: {self.workspace.test_command}")
        if note := self.workspace.try_tests(bench.env):
            self._note(note)
        sizes = f"{len(tasks.shown)} shown, {len(tasks.deciding)} deciding, {len(tasks.held_out)} held-out"
        self.progress.on_stage(f"Running {sizes} tasks")
        shown = bench.fresh("start-shown", base, tasks.shown, repeats)
        _require_portable_check(shown)
        if problem := next((run.problem for run in shown if run.unjudged), None):
            self._note(f"a run counts as failed where {problem}")
        if doubt := _doubt(shown):
            self._note(f"a run counts against an edit where {doubt}")
        each = self.ledger.once("each", Cost, lambda: bench.cost // max(1, len(shown)))
        screenings = 1 + revisions_of(self.proposer, self.options.revisions)
        self.progress.on_estimate(each * (screenings * len(shown) + 2 * len(repeats) * len(tasks.deciding)))
        deciding = bench.fresh("start-deciding", base, tasks.deciding, [0])
        self.start = self.standing = Standing(base, tuple(shown), tuple(deciding))
        spent = bench.cost
        self.before = bench.fresh("start-held-out", base, tasks.held_out, repeats)
        scoring = self.ledger.once("scoring", Cost, lambda: bench.cost - spent)
        bench.reserve(scoring + scoring // 2)  # To score them again at the end.

    def reason_to_end(self) -> str | None:
        self._show_a_failure()
        if not any(run.surely_failed for run in self.standing.shown):
            if doubt := _doubt(self.standing.shown):
                return f"no shown run is known to fail, and one cannot be judged: {doubt}"
            failing = len({run.task for run in self.standing.deciding if run.surely_failed})
            others = f"; deciding tasks that still fail: {failing}. To mend them, add tasks of their kind"
            return f"every shown task passes{others if failing else ''}"
        if len(self.rounds) >= self.options.rounds:
            return "the last round is over; --rounds sets their number"
        if len(self.rounds) >= STALL and not any(each.commit for each in self.rounds[-STALL:]):
            return f"it stalled: {STALL} edits in a row were rejected"
        return None

    def play_round(self) -> None:
        runner = RoundRunner(
            options=self.options,
            proposer=self.proposer,
            workspace=self.workspace,
            bench=self.bench,
            ledger=self.ledger,
            tasks=self.tasks,
            old=self.standing,
            earlier=tuple(self.rounds),
            head=self._head,
            on_stage=self.progress.on_stage,
        )
        ended = self.ledger.once(f"round/{len(self.rounds) + 1}", Played, runner.run)
        self.standing = ended.standing
        self.rounds.append(ended.round)
        self.bench.keep_only(self.standing.tree)
        self.progress.on_round(ended.round)

    def score_end(self) -> None:
        if (tree := self.standing.tree) == self.workspace.base:
            self.after = self.before
            return
        self.progress.on_stage("Scoring the held-out tasks")
        self.bench.reserve(Cost())
        self.after = self.bench.fresh(f"end-held-out-{tree[:8]}", tree, self.tasks.held_out, range(self.options.trials))

    def result(self) -> Patch:
        folder, runs = self.ledger.folder, self.ledger.all("run/", Run)
        accepted = tuple(each for each in self.rounds if each.commit)
        old = (*self.start.shown, *self.start.deciding, *self.before)
        new = (*self.standing.shown, *self.standing.deciding, *self.after)
        return Patch(
            repo=self.options.repo,
            target=self.options.target,
            proposer=short_name(self.proposer.name),
            base=self.store.repository.head,
            branch=self.store.publish(self._head) if accepted else None,
            accepted=accepted,
            rejected=tuple(each for each in self.rounds if not each.commit),
            held_out=_held_out(len(self.tasks.held_out), self.before, self.after, compared=bool(accepted)),
            stopped_because=self.stopped_because,
            finished=self.finished,
            split={name: tuple(task.id for task in part) for name, part in vars(self.tasks).items()},
            deciding_before=fmean(rates(self.start.deciding).values()) if self.start.deciding else None,
            cost=self.bench.cost,
            saved_calls=sum(each.screening.saved_calls for each in self.rounds if each.screening),
            simulated=any(run.simulated for run in runs),
            held_back=tuple(dict.fromkeys(held for run in runs for held in run.held_back)),
            notes=tuple(self.notes),
            summary=folder / "summary.md",
            plot=folder / "rounds.svg" if any(each.gate for each in self.rounds) else None,
            regressions=_keep_regressions(old, new, folder / "regressions") if accepted else (),
        )

    @property
    def _head(self) -> str:
        return next((each.commit for each in reversed(self.rounds) if each.commit), self.store.repository.head)

    def _note(self, note: str) -> None:
        self.notes.append(note)
        self.progress.on_note(note)

    def _show_a_failure(self) -> None:
        """A few shown tasks may all pass by chance. One failing task then stops deciding, if another is left to."""
        old, best = self.standing, rates(self.standing.deciding, doubt=True)
        failing = [task for task in self.tasks.deciding if not best[task.id]]
        if failing[1:] and len(self.rounds) < self.options.rounds and not any(run.surely_failed for run in old.shown):
            self.tasks = self.tasks.showing(task := failing[0])
            self.bench.shown[task.id] = task
            runs = self.bench.fresh("shown-later", old.tree, [task], range(self.options.trials))
            deciding = tuple(run for run in old.deciding if run.task != task.id)
            self.standing = Standing(old.tree, (*old.shown, *runs), deciding)


@contextlib.contextmanager
def _opened(options: Options, proposer: Proposer, progress: Progress) -> Iterator[_Work]:
    """Refuse what cannot work, before anything is written. Then take up the same command's unfinished work, if any."""
    entry_of(options.target)
    for name, least in {"rounds": 1, "trials": 1, "jobs": 1, "repairs": 0, "revisions": 0}.items():
        if (value := getattr(options, name)) < least:
            raise SymreplError(f"--{name} must be {least} or more, not {value}.")
    repository = Repository.at(options.repo)
    repository.require_clean(proposer.name)
    if isinstance(proposer, CommandProposer):
        proposer.require_program(repository.folder)
    options = replace(options, repo=repository.folder, tasks=options.tasks.resolve())
    split(tasks := read_tasks(options.tasks))
    with contextlib.chdir(options.repo):  # The settings, and so the tools' effects, are the repository's.
        home = load_settings().dir.absolute() / ANALYSES_FOLDER / PATCHES_FOLDER
        design = _design(options, repository, tasks, proposer)
        with claimed(home / f".{design}.lock", "The same patch is running in another process. Wait, or stop it."):
            moment = time.strftime("%Y%m%d-%H%M%S", time.gmtime()) + os.urandom(1).hex()
            ledger = Ledger(max(home.glob(f"*-{design}/{_LEDGER}"), default=home / f"{moment}-{design}" / _LEDGER))
            make_private(ledger.folder)
            try:
                work = _Work(options, proposer, progress, Store(repository, ledger.folder / "objects"), tasks, ledger)
                with work.bench:
                    yield work
            except SymreplError:
                if not ledger.tried and not ledger.all("run/", Run):
                    shutil.rmtree(ledger.folder)
                raise
            if work.finished:
                ledger.clear()
                shutil.rmtree(ledger.folder / "objects")


def _design(options: Options, repository: Repository, tasks: Sequence[Task], proposer: Proposer) -> str:
    """All that must be unchanged for earlier work to be taken up. Folders are named by it, so its spelling stays."""
    limits = options.limits
    decisive = (
        f"Options(repo={options.repo!a}, target={options.target!a}, tasks={options.tasks!a}, limits=Limits("
        f"allow={limits.allow!a}, check={limits.check!a}, budget=Cost(calls=0, tokens=0), timeout={limits.timeout}, "
        f"effects={limits.all_effects()!a}, model={limits.model!a}), rounds={options.rounds}, trials={options.trials}, "
        f"repairs={options.repairs}, test={options.test!a}, protect={options.protect!a}, jobs=1, ray=None, "
        f"sandbox={options.sandbox!a}){limits.match or ''}"
    )
    servers = model_servers()
    return digest_of(decisive, repository.head, ascii(tasks), proposer.name, servers)


def _doubt(runs: Sequence[Run]) -> str | None:
    return next((run.problem if run.crashed else made_up(run.held_back).text for run in runs if run.in_doubt), None)


def _require_portable_check(runs: Sequence[Run]) -> None:
    """The original check judges edited code from another process, so it must not need the run's own."""
    claims = [run for run in runs if run.claimed]
    overruled = [run for run in claims if not run.passed]
    # A check such as `int(result) == 4` raises on a wrong result wherever it runs, and that run has simply failed.
    broken = [run for run in runs if run.unjudged and run.was_checked]
    if len(overruled) > len(claims) / 2 or len(broken) > len(runs) / 2:
        cause = (overruled + broken)[0].problem or "it fails runs that it passed inside their process"
        raise SymreplError(
            f"The check cannot judge a result on its own: {cause}. patch calls it in a process apart from the run, so "
            "that no edit can weaken it. Let the function return, as plain data, all that the check needs."
        )


def _held_out(tasks: int, before: Sequence[Run], after: Sequence[Run], compared: bool) -> HeldOut:
    old, new = (fmean(rates(runs).values()) if runs else None for runs in (before, after))
    tally = votes(rates(after), rates(before, doubt=compared), tasks)
    return HeldOut(
        tasks=tasks,
        before=old,
        after=new,
        before_interval=None if old is None else MeanRate(old, tasks).interval,
        after_interval=None if new is None else MeanRate(new, tasks).interval,
        gained=tally.gained,
        lost=tally.lost,
        p=tally.p if compared and after else None,
    )


def _keep_regressions(old: Sequence[Run], new: Sequence[Run], folder: Path) -> tuple[Path, ...]:
    """For each task that does better than at the start, a passing run that the last commit repeats."""
    before, after = rates(old, doubt=True), rates(new)
    mended = {run.task: run.bundle for run in new if run.surely_passed and after[run.task] > before[run.task]}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    names = {task: re.sub(r"[^\w-]", "_", task)[:60] for task in mended}
    kept = ((file, folder / f"{names[task]}-{file.name}") for task, file in sorted(mended.items()) if file)
    return tuple(Path(shutil.copy(*pair)) for pair in kept)
