"""What a worker is asked, and what it answers."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from symrepl._bundle.reader import validator
from symrepl._engine.results import Cost, Divergence, HeldBack, Plan
from symrepl._trace import Effect, Json, Outcome

JOB_FILE = "job.json"
REPORT_FILE = "report.json"
COST_FILE = "cost.json"
OUTPUT_FILE = "output.txt"
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Job:
    bundle: Path
    plan: Plan
    effects: dict[str, Effect]
    folder: Path
    """Where a fork's bundle goes."""
    timeout: float
    quiet: bool = False
    """Keep the program's own output out of sight, unless it crashes."""
    import_path: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Rerun:
    """How the program ended this time."""

    outcome: Outcome = "incomplete"
    result: Json = None
    error: str | None = None
    """The exception that the program raised."""
    replayed: int = 0
    """Steps that came from the bundle."""
    live: int = 0
    """Steps from the anchor, or from the divergence, on."""
    divergence: Divergence | None = None
    excused: tuple[str, ...] = ()
    """Differences from the record that did not count as a divergence."""
    held_back: tuple[HeldBack, ...] = ()
    simulated: bool = False
    """The outcome rests on a dry-run answer."""
    cost: Cost = Cost()
    problem: str | None = None
    """Why the run says nothing of the program: an outage, a crash, the time limit or the budget."""


@dataclass(frozen=True, kw_only=True)
class Report:
    rerun: Rerun = Rerun()
    bundle: Path | None = None
    over_budget: bool = False
    timed_out: bool = False
    refusal: str | None = None
    """What the user has to mend before this job can run."""


def dump(message: Any) -> str:
    return json.dumps(asdict(message), default=str)


def load(kind: type[T], text: str) -> T:
    # Through `json`: pydantic's own parser refuses a lone surrogate, which a result may hold.
    loaded: T = validator(kind).validate_python(json.loads(text))
    return loaded
