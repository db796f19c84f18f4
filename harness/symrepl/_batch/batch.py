"""A batch: every task of a file, some times over, taken up where an earlier command left it."""

import contextlib
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.files import claimed
from symrepl._base.settings import load_settings
from symrepl._base.text import one_line
from symrepl._engine.plan import Cost, HeldBack, ProblemKind
from symrepl._fork.arms import Budget, Trial, digest_of
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task
from symrepl._trace import Json, as_text
from symrepl._trials.experiment import Experiment
from symrepl._trials.ledger import Ledger, Tried, fingerprint
from symrepl._trials.tasks import Tasks, entry_of, task_key

EARLIER_FOLDER = ".earlier"
OF_THE_SERVER = ("outage", "no-answer", "refused")
_LEDGER = ".batch"
_MAX_OUTAGES_IN_A_ROW = 10


@dataclass(frozen=True, kw_only=True)
class RunLine:
    """What the summary tells of one run."""

    task_id: str
    repeat: int
    outcome: str
    bundle: Path | None
    problem: str | None
    problem_kind: ProblemKind | None
    counted: bool
    reason: str | None
    error: str | None
    simulated: bool


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The result of a batch."""

    dir: Path
    tasks: int
    runs: int
    passed: int
    failed: int
    timed_out: int
    over_budget: int
    uncounted: int
    crashed: int
    no_verdict: int
    not_run: int
    resumed: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    pass_at_k: dict[int, float | None]
    pass_hat_k: dict[int, float | None]
    cost: Cost
    held_back: tuple[HeldBack, ...]
    excused: tuple[str, ...]
    results: tuple[RunLine, ...]


class Batch:
    """The runs of one folder. Making it sets earlier runs aside, if the code or the options have changed since."""

    def __init__(self, ledger: Ledger, tasks: Sequence[Task], repeat: int, limits: Limits) -> None:
        self.folder = ledger.folder
        self.change = ledger.change()
        self.set_aside = _set_aside(ledger) if self.change else None
        """Where the runs from before that change went."""
        self._ledger, self._repeat, self._budget = ledger, repeat, Budget(each=limits.budget)
        self._slots = _slots(tasks, repeat)
        self.runs = {key: trial for key, trial in _latest(ledger).items() if key in self._slots and trial.counts}
        self.resumed, self.size = len(self.runs), len(self._slots)
        firsts = {task.id: task_key(task) for task in tasks}
        unchanged = {tried.task for tried in ledger.tried if firsts.get(tried.task) == tried.arm}
        self.edited = {tried.task for tried in ledger.tried} & firsts.keys() - unchanged
        """The ids of the tasks that have changed since their runs."""
        _move_bundles((tried for tried in ledger.tried if tried.task in self.edited), self.folder / EARLIER_FOLDER)

    @property
    def cost(self) -> Cost:
        return self._budget.spent

    def run(self, target: Tasks, jobs: int, on_run: Callable[[Tried], None]) -> None:
        """Try each run that is due once. It gives up on a provider that stays down."""

        def keep(tried: Tried) -> None:
            superseded = (each for each in self._ledger.tried[:-1] if each.arm == tried.arm)
            _move_bundles(superseded, self.folder / EARLIER_FOLDER)
            self.runs[tried.arm] = tried.trial
            if tried.trial.ambiguous:
                raise ambiguity(tried.task, tried.trial.result)
            on_run(tried)

        experiment = Experiment(self._ledger, self._budget, jobs, keep, patience=1, outages=_MAX_OUTAGES_IN_A_ROW)
        experiment.fill("run", [target.arm(task, self.folder, repeat) for task, repeat in self._slots.values()], 1)

    def summary(self) -> Summary:
        from symrepl._base.stats import Rate, repeats  # SciPy is slow to import, and no run should wait for it.

        runs = [(task, repeat, self.runs[key]) for key, (task, repeat) in self._slots.items() if key in self.runs]
        trials = [trial for *_, trial in runs]
        counted = Counter(trial.outcome for trial in trials if trial.counts)
        kinds = Counter(trial.problem_kind for trial in trials)
        passes = defaultdict[str, list[bool]](list)
        for task, _, trial in runs:
            # A check mostly breaks on a wrong result, so a rate without those runs would flatter the program.
            if trial.counts or (trial.problem_kind == "no-verdict" and counted):
                passes[task.id].append(trial.outcome == "passed")
        rates = [Rate(sum(each), len(each)) for each in passes.values()]
        pass_rate, interval = repeats.mean_over_tasks(rates) if rates else (None, None)
        return Summary(
            dir=self.folder,
            tasks=self.size // self._repeat,
            runs=len(runs),
            passed=counted["passed"],
            failed=counted.total() - counted["passed"],
            timed_out=kinds["timeout"],
            over_budget=kinds["over-budget"],
            uncounted=len(runs) - counted.total(),
            crashed=kinds["crash"],
            no_verdict=kinds["no-verdict"],
            not_run=self.size - len(runs),
            resumed=self.resumed,
            pass_rate=pass_rate,
            interval=interval,
            pass_at_k={k: repeats.pass_any(rates, k) for k in range(1, self._repeat + 1)},
            pass_hat_k={k: repeats.pass_all(rates, k) for k in range(1, self._repeat + 1)},
            cost=self.cost,
            held_back=tuple(dict.fromkeys(held for trial in trials for held in trial.held_back)),
            excused=tuple(dict.fromkeys(excuse for trial in trials for excuse in trial.excused)),
            results=tuple(_line(*run) for run in runs),
        )


@contextlib.contextmanager
def open_batch(name: str, tasks: Sequence[Task], repeat: int, limits: Limits, out: Path | None) -> Iterator[Batch]:
    """`out` holds one batch, which goes on however far it got. Without it, only an unfinished batch goes on."""
    entry = entry_of(name)
    design = fingerprint(str(entry), limits, limits.budget)
    folder = (out or _own_folder(str(entry.function), design, tasks, repeat)).absolute()
    with claimed(folder / f"{_LEDGER}.lock", f"Another batch is running in {folder}. Wait, or name another --out."):
        yield Batch(Ledger(folder / _LEDGER, design), tasks, repeat, limits)


def ambiguity(task_id: str, result: Json) -> SymreplError:
    return SymreplError(
        f"Task {task_id} is ambiguous: its result, {one_line(as_text(result), 80)!r}, holds the expected answer but "
        "does not equal it. Add --match contains to pass such results, or --match exact to fail them."
    )


def _own_folder(function: str, design: str, tasks: Sequence[Task], repeat: int) -> Path:
    """That of the same command's latest batch, if a kill or the model's server left that unfinished; else a new one."""
    asked = [(task.id, task.input, task.expected) for task in tasks]
    home, ending = load_settings().dir / "runs", digest_of(design, asked, repeat)[:6]
    if latest := max(home.glob(f"*-{ending}"), key=os.path.getmtime, default=None):
        runs = _latest(ledger := Ledger(latest / _LEDGER, design))
        due = (key not in runs or runs[key].problem_kind in OF_THE_SERVER for key in _slots(tasks, repeat))
        if any(due) and ledger.change() is None:
            return latest
    return home / f"{function}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}{os.urandom(1).hex()}-{ending}"


def _slots(tasks: Sequence[Task], repeat: int) -> dict[str, tuple[Task, int]]:
    """By their arms' keys. Every task once before any twice, so that a batch cut short is a fair sample."""
    return {task_key(task, number): (task, number) for number in range(repeat) for task in tasks}


def _latest(ledger: Ledger) -> dict[str, Trial]:
    """Each arm's last run. The ledger forgets one whose bundle is gone."""
    ledger.tried[:] = [tried for tried in ledger.tried if tried.trial.bundle is None or tried.trial.bundle.exists()]
    return {tried.arm: tried.trial for tried in ledger.tried}


def _set_aside(ledger: Ledger) -> Path:
    """Move the runs to a folder that the commands pass over, and return it."""
    (ledger.folder / EARLIER_FOLDER).mkdir(exist_ok=True)
    place = Path(tempfile.mkdtemp(prefix="", dir=ledger.folder / EARLIER_FOLDER))
    _move_bundles(ledger.tried, place)
    ledger.file.rename(place / _LEDGER)
    ledger.clear()
    return place


def _move_bundles(runs: Iterable[Tried], place: Path) -> None:
    for bundle in (tried.trial.bundle for tried in runs):
        if bundle is not None and bundle.exists():
            place.mkdir(exist_ok=True)
            bundle.rename(place / bundle.name)


def _line(task: Task, repeat: int, trial: Trial) -> RunLine:
    shared = ("outcome", "bundle", "problem", "problem_kind", "reason", "error", "simulated")
    return RunLine(task_id=task.id, repeat=repeat, counted=trial.counts, **{key: getattr(trial, key) for key in shared})
