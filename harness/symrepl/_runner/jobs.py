"""What a worker is asked, and what it answers."""

import json
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from symrepl._bundle.reader import validator
from symrepl._bundle.records import Entry, Match
from symrepl._bundle.secrets import Secrets
from symrepl._engine.plan import Cost, Divergence, HeldBack, Plan, Problem, ProblemKind, Progress
from symrepl._formats.tasks import Task
from symrepl._trace import Effect, Json, Outcome

JOB_FILE = "job.json"
REPORT_FILE = "report.json"
COST_FILE = "cost.json"
OUTPUT_FILE = "output.txt"
GIVEN_FOLDER = "given"
WRITTEN_FOLDER = "written"
SNAPSHOTS_FOLDER = "snapshots"
_LEAST_SILENCE = 0.1
"""The share of the time limit for which a call must be overdue, before the server is blamed."""
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class _AnyJob:
    """A relative path in it starts, for a worker, at the job's own folder."""

    plan: Plan
    effects: dict[str, Effect]
    folder: Path
    """Where the bundle that it writes goes."""
    timeout: float
    quiet: bool = False
    """Keep the program's own output out of sight, unless it crashes."""
    import_path: tuple[str, ...] = ()
    state: Path | None = None
    """The folder of snapshots."""
    instead_of: Path | None = None
    """The checkout that the working folder is a copy of, from which nothing may be imported."""


@dataclass(frozen=True, kw_only=True)
class Job(_AnyJob):
    """A replay or a fork."""

    bundle: Path


@dataclass(frozen=True, kw_only=True)
class TaskJob(_AnyJob):
    """A new run of the one task. With `survey`, nothing runs: the tasks are tried against the function's signature."""

    target: Entry
    tasks: tuple[Task, ...]
    match: Match | None = None
    survey: bool = False
    tags: tuple[str, ...] = ()
    start: dict[str, str] = field(default_factory=dict)
    """A snapshot for each declared name, as it was at the survey."""
    strict: bool = False
    """Hold back what a fork would, and not only what is declared irreversible."""


@dataclass(frozen=True, kw_only=True)
class Rerun:
    """How the program ended this time."""

    outcome: Outcome = "incomplete"
    result: Json = None
    error: str | None = None
    """The exception that the program raised."""
    replayed: int = 0
    """Steps before the anchor or the divergence, which came from the bundle."""
    live: int = 0
    """Steps from the anchor, or from the divergence, on."""
    divergence: Divergence | None = None
    excused: tuple[str, ...] = ()
    """Differences from the record that did not count as a divergence."""
    held_back: tuple[HeldBack, ...] = ()
    simulated: bool = False
    """The outcome rests on a made-up answer."""
    cost: Cost = Cost()
    problem: str | None = None
    """Why the run says nothing of the program, in words."""
    problem_kind: ProblemKind | None = None
    opinion: str | None = None
    """Where a model decided the outcome: which one, and why."""
    reason: str | None = None
    """What the check said of the run."""
    by_trace: bool = False
    """The check took `trace` and graded the calls themselves, so its outcome stands also where `simulated`."""
    state_changes: tuple[str, ...] | None = None
    """How its final state differs from the original's. None where no state was kept."""
    ambiguous: bool = False
    """A task's result only holds the expected answer, and no `match` was chosen."""
    reordered: tuple[tuple[int, str], ...] = ()
    """Each step whose tools or options were excused for their order, with a digest of its request this time."""

    @property
    def counts(self) -> bool:
        """Whether the outcome is evidence. An experiment makes a run that never ends a failed one, which is."""
        return self.outcome != "incomplete" and self.problem_kind in (None, "timeout", "over-budget")


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a worker answers to a job."""

    rerun: Rerun = Rerun()
    bundle: Path | None = None
    timed_out: bool = False
    refusal: str | None = None
    """What the user has to mend before this job can run."""
    mistakes: tuple[tuple[int, str], ...] = ()
    """From a survey: the lines of the tasks that cannot run, and why."""
    imports: tuple[str, ...] = ()
    """From a survey: the SDKs and frameworks that the function's module imports."""
    state: dict[str, str] = field(default_factory=dict)
    """From a survey: the declared names, with a snapshot of each that is no path."""
    sources: dict[str, str] = field(default_factory=dict)
    """The project's files that the run read, each with its digest."""


def lost_report(folder: Path, timeout: float | None = None) -> Report:
    """For a job that left no report: it was killed after `timeout` seconds or, with none, it crashed."""
    try:
        progress = load(Progress, (folder / COST_FILE).read_text())
    except (FileNotFoundError, ValueError):
        progress = Progress()
    if timeout is None:
        output = (folder / OUTPUT_FILE).read_text(errors="replace") if (folder / OUTPUT_FILE).exists() else ""
        last_words = "".join(f": {line}" for line in output.strip().splitlines()[-1:])
        problem = Problem("crash", f"its process crashed{last_words}")
    elif progress.overdue is not None and time.time() - progress.overdue > _LEAST_SILENCE * timeout:
        problem = Problem("no-answer", f"the model did not answer before --timeout ended the run, at {timeout:g} s")
    else:
        problem = progress.problem or Problem(
            "timeout", f"it ran for over {timeout:g} s, the limit that --timeout sets"
        )
    rerun = Rerun(problem=Secrets().redact(problem.text), problem_kind=problem.kind, cost=Cost() + progress)
    return Report(rerun=rerun, timed_out=timeout is not None)


def dump(message: Any) -> str:
    return json.dumps(asdict(message), default=str)


def load(kind: type[T], text: str) -> T:
    # Through `json`: pydantic's own parser refuses a lone surrogate, which a result may hold.
    loaded: T = validator(kind).validate_python(json.loads(text))
    return loaded


def load_job(folder: Path) -> Job | TaskJob:
    job: Job | TaskJob = load(Job | TaskJob, (folder / JOB_FILE).read_text())  # type: ignore[arg-type]
    job = replace(job, folder=folder / job.folder, state=job.state and folder / job.state)
    return replace(job, bundle=folder / job.bundle) if isinstance(job, Job) else job
