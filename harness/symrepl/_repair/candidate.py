"""An intervention that is worth a trial, and why."""

from dataclasses import dataclass
from typing import Literal

from symrepl._diagnose.symptoms import Symptom
from symrepl._fork.fork import Intervention
from symrepl._repair.reports import Command

Kind = Literal["hint", "retry", "rerun"]
Origin = Literal["rules", "analyst", "general"] | Command


@dataclass(frozen=True, kw_only=True)
class Candidate:
    intervention: Intervention
    kind: Kind = "hint"
    origin: Origin = "general"
    """Who pointed to it; `general` where nothing did."""
    symptom: Symptom | None = None
    evidence: str | None = None
    guidance: str | None = None
    """The hint's instruction alone, without this run's evidence and task."""

    @property
    def control_step(self) -> int:
        """Resampling a tool's step is the retry itself, so its control keeps the recorded result and goes on after."""
        return self.intervention.step + (self.kind == "retry")
