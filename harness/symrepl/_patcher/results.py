"""What `patch` is asked to do, and what comes of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from symrepl._engine.plan import Cost, HeldBack
from symrepl._fork.limits import Limits
from symrepl._runner.remote.containers import Sandbox

Stage = Literal["proposer", "guards", "screening", "tests", "gate"]
SPENT = "the budget of --max-calls and --max-tokens ran out"


class RejectedError(Exception):
    """Why an edit goes no further. The next brief quotes it, so it names no task that is not shown."""


class StoppedError(Exception):
    """Why the loop cannot go on for now. The same command takes it up again."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """What one `patch` command is asked to do."""

    repo: Path
    target: str
    tasks: Path
    limits: Limits
    """Its budget is for the whole command."""
    rounds: int = 5
    trials: int = 2
    repairs: int = 2
    revisions: int = 2
    test: str | None = None
    """None looks for pytest's tests, and an empty command runs none."""
    protect: tuple[str, ...] = ()
    jobs: int = 1
    ray: str | None = None
    sandbox: Sandbox | None = None


@dataclass(frozen=True, kw_only=True)
class Screening:
    """The edited code against the recorded runs of the shown tasks."""

    runs: int
    touched: int
    mended: int
    broken: int
    saved_calls: int
    """Model calls that bundles answered, and those of the gate's trials that untouched tasks did not need."""


@dataclass(frozen=True, kw_only=True)
class Look:
    """The gate's comparison on the deciding tasks."""

    tasks: int
    touched: int
    gained: int
    lost: int
    p: float
    level: float
    repeated: int = 0
    """For an edit that the votes do not carry: the further pairs of runs that it won, if it won them all."""
    before: float
    after: float
    treated: tuple[Path, ...]
    control: tuple[Path, ...]
    simulated: bool


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A change to an edit, made after the proposer saw it run."""

    diff: str = ""
    """From the version that it revises, without the check's code. Empty where a guard refused it."""
    kept: bool = False
    reason: str = ""
    """Why it was refused, or what the whole edit does with it."""


@dataclass(frozen=True, kw_only=True)
class Round:
    """One edit, and how far it got."""

    round: int
    brief: Path
    title: str = "No edit"
    first_title: str = ""
    """Before any revision."""
    diff: str = ""
    files: tuple[str, ...] = ()
    stage: Stage = "proposer"
    """The last that the edit reached."""
    reason: str = ""
    screening: Screening | None = None
    revisions: tuple[Revision, ...] = ()
    gate: Look | None = None
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """The held-out tasks at the start and the end. A rate is None where the command stopped before it was scored."""

    tasks: int
    before: float | None = None
    after: float | None = None
    before_interval: tuple[float, float] | None = None
    after_interval: tuple[float, float] | None = None
    gained: int = 0
    lost: int = 0
    p: float | None = None


@dataclass(frozen=True, kw_only=True)
class Patch:
    """The result of the command."""

    repo: Path
    target: str
    proposer: str
    base: str
    branch: str | None
    accepted: tuple[Round, ...]
    rejected: tuple[Round, ...]
    held_out: HeldOut
    stopped_because: str
    finished: bool
    """Otherwise the same command goes on from here."""
    split: dict[str, tuple[str, ...]]
    deciding_before: float | None
    cost: Cost
    saved_calls: int
    simulated: bool
    held_back: tuple[HeldBack, ...]
    notes: tuple[str, ...]
    summary: Path
    plot: Path | None
    regressions: tuple[Path, ...]

    @property
    def rounds(self) -> list[Round]:
        return sorted(self.accepted + self.rejected, key=lambda each: each.round)
