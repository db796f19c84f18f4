"""`Guide`: what chooses a run's candidates, by its evidence or by one of SymTrace's baselines."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from symrepl._analyst import HOW_TO_CHOOSE, Model
from symrepl._base.errors import SymreplError
from symrepl._bundle.tracing import to_trace
from symrepl._engine.interventions import Intervention
from symrepl._engine.plan import Cost
from symrepl._fork.fork import Forks
from symrepl._repair.candidates import Candidate
from symrepl._repair.case import Case, Failed, Shortlist
from symrepl._repair.reports import Lead, Report
from symrepl._runner.jobs import load
from symrepl._trials.ledger import Ledger
from symrepl._trials.migrations import earlier_file

Strategy = Literal["symptoms", "rerun", "self-reflection", "critic", "random-step", "last-step"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
NEED_A_MODEL = ("self-reflection", "critic")
_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Guide:
    """What chooses the interventions. `purpose` keeps one command's paid answers apart from another's.

    What the analyst spends comes out of the forks' budget. Its answers are kept until `forget`.
    """

    strategy: Strategy = "symptoms"
    reports: Sequence[Report] = ()
    model: Model | None = None
    purpose: str = "repair"

    def __post_init__(self) -> None:
        if self.strategy not in STRATEGIES:
            raise SymreplError(f"There is no strategy {self.strategy!r}. Choose from {', '.join(STRATEGIES)}.")
        if self.strategy in NEED_A_MODEL and self.model is None:
            raise SymreplError(f"--strategy {self.strategy} asks a model, and none is set. {HOW_TO_CHOOSE}")

    @property
    def asks(self) -> bool:
        return self.model is not None and self.strategy in ("symptoms", *NEED_A_MODEL)

    @property
    def is_baseline(self) -> bool:
        """A baseline has one list of candidates, and learns nothing from its trials."""
        return self.strategy != "symptoms"

    def leads(self, forks: Forks) -> list[Lead]:
        return [lead for report in self.reports for lead in report.leads_on(to_trace(forks.bundle))]

    def case(self, forks: Forks, more: Sequence[Lead] = (), passing: Sequence[Path] = ()) -> Case:
        return Case(forks, [*more, *self.leads(forks)], self.model if self.asks else None, passing)

    def shortlist(self, forks: Forks, pay: bool = True) -> Shortlist | None:
        """The first candidates. Without `pay`, None where the analyst would have to be asked."""
        if self.asks and (earlier := earlier_file(forks, self._design(forks), ".advice")):
            with contextlib.suppress(ValueError):
                stored = load(Shortlist, earlier.read_text())
                safe = filter(None, map(self.case(forks).guarded, stored.candidates))
                self._ledger(forks).put("shortlist", replace(stored, candidates=tuple(safe)))
            earlier.unlink()
        return self._once(forks, "shortlist", lambda: self._first(forks), pay)

    def revised(
        self,
        forks: Forks,
        name: str,
        failed: Failed,
        more: Sequence[Lead] = (),
        passing: Sequence[Path] = (),
        pay: bool = True,
    ) -> Shortlist | None:
        """Further candidates, from what trials have shown. `name` tells one revision from another."""
        return self._once(forks, name, lambda: self.case(forks, more, passing).by_evidence(failed), pay)

    def forget(self, forks: Forks) -> None:
        if self.asks:
            self._ledger(forks).clear()

    def _once(self, forks: Forks, name: str, make: Callable[[], Shortlist], pay: bool) -> Shortlist | None:
        if not self.asks:
            return make()
        if (kept := self._ledger(forks).get(name, Shortlist)) or not pay:
            return kept
        forks.trial(None, Cost())  # A replay first: a run with no check is refused before the model is paid.
        made = make()
        return made if forks.budget.is_spent else self._ledger(forks).put(name, made)  # Or it was cut short.

    def _design(self, forks: Forks) -> object:
        leads = [report.leads.get(forks.name) for report in self.reports]
        return _VERSION, self.purpose, self.strategy, self.model, leads

    def _ledger(self, forks: Forks) -> Ledger:
        return Ledger.unfinished((forks.name, self._design(forks)), forks.limits)

    def _first(self, forks: Forks) -> Shortlist:
        case = self.case(forks)
        made = Shortlist() if self.is_baseline else case.first()
        if not (case.steps or made.candidates):
            raise SymreplError(
                f"{forks.bundle.path} has no model step that can take a hint. Try `symrepl fork --output` on a "
                "tool's step."
            )
        match self.strategy:
            case "symptoms":
                return made
            case "rerun":
                return Shortlist(candidates=(Candidate(intervention=Intervention(step=0), kind="rerun"),))
            case "self-reflection" | "critic":
                return case.by_feedback(self.strategy)
            case "random-step":
                return case.at_random()
            case "last-step":
                return case.at(case.steps[-1:])
