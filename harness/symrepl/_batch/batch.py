"""A batch: every task of a file, some times over, taken up where an earlier command left it."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from symrepl._base.settings import load_settings
from symrepl._batch.ledger import Ledger, Slot, claimed, fingerprint
from symrepl._batch.task_runs import Target, TaskRun, entry_of
from symrepl._engine.plan import Cost, HeldBack
from symrepl._engine.record.setting import BASE_URL_VARIABLES
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task

_RUNS_FOLDER = "runs"
_MAX_OUTAGES_IN_A_ROW = 10


@dataclass(frozen=True, kw_only=True)
class RunLine:
    """What the summary tells of each run."""

    task_id: str
    repeat: int
    outcome: str
    bundle: Path | None
    problem: str | None
    error: str | None
    simulated: bool


@dataclass(frozen=True, kw_only=True)
class Summary:
    dir: Path
    tasks: int
    runs: int
    passed: int
    failed: int
    """With those that timed out or used up their budget."""
    timed_out: int
    over_budget: int
    uncounted: int
    """Outages, crashes and checks that raised. They are in no rate."""
    crashed: int
    not_run: int
    resumed: int
    """Runs that an earlier command made."""
    pass_rate: float | None
    interval: tuple[float, float] | None
    pass_at_k: dict[int, float | None]
    pass_hat_k: dict[int, float | None]
    cost: Cost
    """What this command spent."""
    held_back: tuple[HeldBack, ...]
    excused: tuple[str, ...]
    results: tuple[RunLine, ...]


class Batch:
    """Making one sets the folder's earlier runs aside, if the code or the options have changed since."""

    def __init__(self, ledger: Ledger, tasks: Sequence[Task], repeat: int) -> None:
        self.folder = ledger.folder
        self.change = ledger.change()
        self.set_aside = ledger.set_aside() if self.change else None
        """Where the runs from before that change went."""
        self.edited = ledger.edited
        self.cost = Cost()
        self._ledger = ledger
        self._tasks = {task.id: task for task in tasks}
        self._repeat = repeat
        self._slots = _slots(tasks, repeat)
        earlier = ledger.runs
        self.runs = {slot: earlier[slot] for slot in self._slots if slot in earlier and earlier[slot].counts}
        self.resumed = len(self.runs)
        self.size = len(self._slots)

    def run(self, target: Target) -> Iterator[TaskRun]:
        """The runs that are due. It gives up on a provider that stays down."""
        outages = 0

        def due() -> Iterator[tuple[Task, int]]:
            for name, repeat in self._slots:
                if (name, repeat) not in self.runs and outages < _MAX_OUTAGES_IN_A_ROW:
                    yield self._tasks[name], repeat

        for run in target.run(due(), self.folder):
            self._ledger.keep(run)
            self.runs[run.task_id, run.repeat] = run
            self.cost += run.cost
            outages = outages + 1 if _met_outage(run) else 0
            yield run

    def summary(self) -> Summary:
        from symrepl._base.stats import Rate, repeats  # SciPy is slow to import, and no run should wait for it.

        runs = [self.runs[slot] for slot in self._slots if slot in self.runs]
        outcomes = defaultdict[str, list[bool]](list)
        for run in filter(lambda run: run.counts, runs):
            outcomes[run.task_id].append(run.outcome == "passed")
        rates = [Rate(sum(passes), len(passes)) for passes in outcomes.values()]
        pass_rate, interval = repeats.mean_over_tasks(rates) if rates else (None, None)
        return Summary(
            dir=self.folder,
            tasks=len(self._tasks),
            runs=len(runs),
            passed=sum(run.outcome == "passed" for run in runs),
            failed=sum(run.outcome == "failed" for run in runs),
            timed_out=sum(run.timed_out for run in runs),
            over_budget=sum(run.over_budget for run in runs),
            uncounted=sum(not run.counts for run in runs),
            crashed=sum(run.crashed for run in runs),
            not_run=self.size - len(runs),
            resumed=self.resumed,
            pass_rate=pass_rate,
            interval=interval,
            pass_at_k={k: repeats.pass_any(rates, k) for k in range(1, self._repeat + 1)},
            pass_hat_k={k: repeats.pass_all(rates, k) for k in range(1, self._repeat + 1)},
            cost=self.cost,
            held_back=tuple(dict.fromkeys(held for run in runs for held in run.held_back)),
            excused=tuple(dict.fromkeys(excuse for run in runs for excuse in run.excused)),
            results=tuple(map(_line, runs)),
        )


@contextlib.contextmanager
def open_batch(name: str, tasks: Sequence[Task], repeat: int, limits: Limits, out: Path | None) -> Iterator[Batch]:
    """`out` holds one batch, which goes on however far it got. Without it, only an unfinished batch goes on."""
    entry = entry_of(name)
    servers = [os.environ.get(variable) for variable in BASE_URL_VARIABLES]
    options = (sorted(limits.allow), limits.check, limits.model, limits.timeout, limits.budget, limits.all_effects())
    design = fingerprint(str(entry), options, servers, limits.match)
    folder = out or _own_folder(str(entry.function), design, tasks, repeat)
    with claimed(folder):
        yield Batch(Ledger(folder.absolute(), design, tasks), tasks, repeat)


def _own_folder(function: str, design: str, tasks: Sequence[Task], repeat: int) -> Path:
    """That of the same command's latest batch, if that is unfinished; else a new one."""
    asked = [(task.id, task.input, task.expected) for task in tasks]
    home, ending = load_settings().dir.absolute() / _RUNS_FOLDER, fingerprint(design, asked, repeat)[:6]
    latest = max(home.glob(f"*-{ending}"), key=os.path.getmtime, default=None)
    if latest is not None and _is_unfinished(Ledger(latest, design, tasks), _slots(tasks, repeat)):
        return latest
    return home / f"{function}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}{os.urandom(1).hex()}-{ending}"


def _line(run: TaskRun) -> RunLine:
    return RunLine(**{field.name: getattr(run, field.name) for field in fields(RunLine)})


def _slots(tasks: Sequence[Task], repeat: int) -> list[Slot]:
    """Every task once before any twice, so that a batch cut short is a fair sample."""
    return [(task.id, number) for number in range(repeat) for task in tasks]


def _is_unfinished(ledger: Ledger, slots: Iterable[Slot]) -> bool:
    runs = ledger.runs
    return ledger.change() is None and any(slot not in runs or _met_outage(runs[slot]) for slot in slots)


def _met_outage(run: TaskRun) -> bool:
    return run.outcome == "incomplete" and (run.problem or "").startswith("a model call failed")
