"""From a failed run to the interventions to try: by its symptoms and reports, or by one of SymTrace's baselines."""

import contextlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from symrepl._analyst import HOW_TO_CHOOSE, Model, NoAnswerError
from symrepl._analyst.recording import on_record
from symrepl._base.errors import SymreplError
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.diagnosis import Diagnoses
from symrepl._diagnose.judges.log import log_of
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._engine.interventions import Intervention
from symrepl._engine.plan import Cost
from symrepl._fork.fork import Forks
from symrepl._repair.advice import Advice, Role, advise
from symrepl._repair.anchors import takes_hint
from symrepl._repair.answers import without_answers
from symrepl._repair.hints import MAX_CANDIDATES, Candidate, candidates, general, worded
from symrepl._repair.reports import Lead, Report
from symrepl._runner.jobs import load
from symrepl._runner.program.loader import ADVISER
from symrepl._trace import Trace
from symrepl._trials.ledger import Ledger
from symrepl._trials.migrations import earlier_file

Strategy = Literal["symptoms", "rerun", "self-reflection", "critic", "random-step", "last-step"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
NEED_A_MODEL = ("self-reflection", "critic")
_VERSION = 1
_MOST_REVIEWED = 12


@dataclass(frozen=True, kw_only=True)
class Shortlist:
    """The candidates for one run, and what it cost to list them."""

    candidates: tuple[Candidate, ...]
    """The most promising first."""
    rejected: tuple[Symptom, ...] = ()
    cost: Cost = Cost()
    """Of the analyst."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Guide:
    """What chooses the interventions. `purpose` keeps one command's paid answers apart from another's."""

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
    def follows_up(self) -> bool:
        """The baselines do not read symptoms."""
        return self.strategy == "symptoms"

    def shortlist(self, forks: Forks) -> Shortlist:
        """What the analyst spends comes out of the forks' budget. Its answers are kept until `forget`."""
        if (free := self.at_no_cost(forks)) is not None:
            return free
        # A replay first: a run with no check is refused before the model is paid.
        forks.trial(None, Cost())
        made = self._made(forks)
        forks.budget.spend(made.cost)
        return made if forks.budget.is_spent else self._ledger(forks).put("shortlist", made)  # Or it was cut short.

    def at_no_cost(self, forks: Forks) -> Shortlist | None:
        if not self.asks:
            return self._made(forks)
        if earlier := earlier_file(forks, self._design(forks), ".advice"):
            with contextlib.suppress(ValueError):
                self._ledger(forks).put("shortlist", load(Shortlist, earlier.read_text()))
            earlier.unlink()
        return self._ledger(forks).get("shortlist", Shortlist)

    def forget(self, forks: Forks) -> None:
        if self.asks:
            self._ledger(forks).clear()

    def _design(self, forks: Forks) -> object:
        leads = [report.leads.get(forks.name) for report in self.reports]
        return _VERSION, self.purpose, self.strategy, self.model, leads

    def _ledger(self, forks: Forks) -> Ledger:
        return Ledger.unfinished((forks.name, self._design(forks)), forks.limits)

    def _made(self, forks: Forks) -> Shortlist:
        trace = to_trace(forks.bundle)
        model = self.model.for_runs([trace]) if self.model and self.asks else None
        made = (self._by_evidence if self.strategy == "symptoms" else self._by_baseline)(forks, trace, model)
        if not made.candidates:
            raise SymreplError(
                f"{forks.bundle.path} has no model step that can take a hint. Try `symrepl fork --output` on a "
                "tool's step."
            )
        return made

    def _by_evidence(self, forks: Forks, trace: Trace, model: Model | None) -> Shortlist:
        leads = [lead for report in self.reports for lead in report.leads_on(trace)]
        symptoms, made = find_symptoms(trace), Shortlist(candidates=())
        if model is not None and any(map(takes_hint, trace.steps)):
            # Left only when the review is in, so that an interrupted one does not pay the judge again.
            with Diagnoses(model, forks.limits) as diagnoses:
                leads, notes = (leads, ()) if leads else _judged(trace, diagnoses)
                made = _reviewed(forks, trace, symptoms, model, sum(diagnoses.paid, Cost()))
            made = replace(made, notes=(*notes, *made.notes))
        kept = [symptom for symptom in symptoms if symptom not in made.rejected]
        ranked = candidates(trace, kept, leads, made.candidates, forks.limits.may_change)
        return replace(made, candidates=tuple(ranked))

    def _by_baseline(self, forks: Forks, trace: Trace, model: Model | None) -> Shortlist:
        steps = [step.index for step in trace.steps if takes_hint(step)]
        if not steps:
            return Shortlist(candidates=())
        if self.strategy == "rerun":
            return Shortlist(candidates=(Candidate(intervention=Intervention(step=0), kind="rerun"),))
        if self.strategy == "self-reflection" or self.strategy == "critic":
            assert model is not None
            advice = _advice(self.strategy, trace, (), model, forks.limits.budget)
            said = " ".join(text for _, text in advice.hints)
            guidance = without_answers(said, trace, len(trace.steps), forks.bundle.header.expected)
            if guidance:
                written = replace(worded(trace, steps[0], guidance, "feedback"), origin="analyst")
                return Shortlist(candidates=(written,), cost=advice.cost)
            note = f"the hint is a general one, because {advice.problem or 'the model wrote nothing but an answer'}"
            return Shortlist(candidates=(general(trace, steps[0]),), cost=advice.cost, notes=(note,))
        drawn = random.Random(trace.id).sample(steps, min(len(steps), MAX_CANDIDATES))
        chosen = steps[-1:] if self.strategy == "last-step" else drawn
        return Shortlist(candidates=tuple(general(trace, step) for step in chosen))


def _judged(trace: Trace, diagnoses: Diagnoses) -> tuple[list[Lead], tuple[str, ...]]:
    try:
        # With --check, a run that passed its own check is a failure too.
        suspects = diagnoses.of(replace(trace, outcome="failed"), None).suspects
    except NoAnswerError as error:
        return [], (f"the rules alone diagnosed the run, because {str(error).partition('. ')[0]}",)
    return [Lead(origin="diagnose", step=each.step, score=each.score, evidence=each.reason) for each in suspects], ()


def _reviewed(forks: Forks, trace: Trace, symptoms: Sequence[Symptom], model: Model, spent: Cost) -> Shortlist:
    """The symptoms that the analyst rejects, and the hints that it writes."""
    shown = sorted((each for each in symptoms if not each.inherited), key=lambda each: -each.confidence)
    shown = shown[:_MOST_REVIEWED]
    advice = _advice("analyst", trace, shown, model, forks.limits.budget - spent)
    rejected = tuple(shown[number] for number in dict.fromkeys(advice.rejected))
    written, notes = [], [f"the analyst had no say, because {advice.problem}"] if advice.problem else []
    for step, said in advice.hints:
        guidance = without_answers(said, trace, step, forks.bundle.header.expected)
        if guidance != " ".join(said.split()):
            notes.append(f"a sentence that might give an answer was taken out of the analyst's hint for step {step}")
        if guidance:
            symptom = next((each for each in shown if each.step == step and each not in rejected), None)
            evidence = symptom.evidence if symptom else None
            written.append(replace(worded(trace, step, guidance), origin="analyst", symptom=symptom, evidence=evidence))
    return Shortlist(candidates=tuple(written), rejected=rejected, cost=spent + advice.cost, notes=tuple(notes))


def _advice(role: Role, trace: Trace, symptoms: Sequence[Symptom], model: Model, budget: Cost) -> Advice:
    steps = [step.index for step in trace.steps if takes_hint(step)]
    arguments = (role, log_of(trace, symptoms), steps, model, budget)
    advice, _ = on_record(advise, ADVISER, arguments, (f"role={role}", f"trace={trace.id}"))
    return advice
