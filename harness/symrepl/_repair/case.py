"""`Case`: one failed run with all that is known of it, from which candidates are written."""

import contextlib
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._analyst import Model, NoAnswerError
from symrepl._analyst.recording import on_record
from symrepl._base.errors import SymreplError
from symrepl._base.text import one_line
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.contrast import Peers
from symrepl._diagnose.diagnosis import Diagnoses, neighbours
from symrepl._diagnose.judges.log import log_of
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._engine.interventions import Arguments, Intervention, RequireTool
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Trial
from symrepl._fork.fork import Forks
from symrepl._repair.advice import Advice, Advised, Role, advise, signatures
from symrepl._repair.anchors import takes_hint
from symrepl._repair.answers import Guard, check_literals
from symrepl._repair.candidates import (
    MAX_CANDIDATES,
    Candidate,
    candidates,
    distinct,
    general,
    hinted,
    outline,
    required,
    templates,
)
from symrepl._repair.fallback import hint_alone
from symrepl._repair.omissions import MOST_CALLS, Omission, omissions
from symrepl._repair.reports import Lead
from symrepl._runner.program.entry import own_entry
from symrepl._store.runs import load, load_all
from symrepl._trace import as_text

_MOST_SYMPTOMS, _MOST_FAILED, _MOST_ACTS = 12, 4, 8
_SHORT_RUN = 10
"""Up to so many model steps, the analyst finds the step as it writes the hint, and no judge is paid first."""
Failed = Sequence[tuple[Intervention, Trial]]
"""Interventions that did not help, each with one of its trials."""


@dataclass(frozen=True, kw_only=True)
class Shortlist:
    """Candidates for one run, and what it cost to list them."""

    candidates: tuple[Candidate, ...] = ()
    """The most promising first."""
    rejected: tuple[Symptom, ...] = ()
    cost: Cost = Cost()
    """Of the analyst."""
    notes: tuple[str, ...] = ()


class Case:
    """A failed run, its symptoms, the leads on it, and how it differs from runs beside it and from `passing` forks."""

    def __init__(self, forks: Forks, leads: Sequence[Lead], model: Model | None, passing: Iterable[Path] = ()) -> None:
        # With --check, a run that passed its own check is a failure too.
        self._forks, self._leads, trace = forks, list(leads), replace(to_trace(forks.bundle), outcome="failed")
        self._model, self._symptoms, header = (
            model and model.for_runs([trace]),
            find_symptoms(trace),
            forks.bundle.header,
        )
        peers = Peers([*load_all(*passing), *neighbours([forks.bundle.path])])
        self._differences = peers.contrast(trace).differences
        passed = [argument.passing for each in self._differences for argument in each.arguments]
        self._guard = Guard(trace, header.expected, [*passed, *check_literals(header, forks.limits.check)])
        self._trace = replace(trace, reason=self._guard.reason, opinion=None)
        self._last = min((lead.step or 0 for lead in leads if lead.locked_in), default=len(trace.steps))
        self.steps = [step.index for step in trace.steps[: self._last + 1] if takes_hint(step)]
        """Those that can take a hint, up to the one at which failure is locked in."""

    def first(self) -> Shortlist:
        """Where the run itself shows what was left out, that is tried before an analyst is paid."""
        if self._model is not None and not self._leads and (calls := self._next_calls()):
            return Shortlist(candidates=(calls,))
        return self.by_evidence()

    def by_evidence(self, failed: Failed = ()) -> Shortlist:
        """The analyst's candidates, if there is one, and the templates'. `failed` informs the analyst."""
        made = self._reviewed(failed) if self._model and self.steps else Shortlist()
        kept = [symptom for symptom in self._symptoms if symptom not in made.rejected]
        found = candidates(self._trace, kept, self._leads, self._differences, self._forks.limits.may_change)
        found = [each for each in found if each.intervention.step <= self._last]
        found.sort(key=lambda each: each.intervention.step != self._last)
        safe = distinct(filter(None, map(self.guarded, found)))[:MAX_CANDIDATES]
        return replace(made, candidates=tuple(distinct([*made.candidates, *safe])))

    def _next_calls(self) -> Candidate | None:
        sure = (each for each in omissions(self._trace) if each.is_sure and each.step <= self._last)
        return next(filter(None, (self.guarded(required(each)) for each in sure)), None)

    def at(self, steps: Sequence[int]) -> Shortlist:
        return Shortlist(candidates=tuple(general(self._trace, step) for step in steps[:MAX_CANDIDATES]))

    def at_random(self) -> Shortlist:
        return self.at(random.Random(self._trace.id).sample(self.steps, len(self.steps)))

    def by_feedback(self, role: Role) -> Shortlist:
        advice = self._ask(role, (), ())
        if said := self._guard.without_answers(
            " ".join(hint.instruction for hint in advice.hints), len(self._trace.steps)
        ):
            written = hinted(self.steps[0], said, "analyst", templates.render("feedback"))
            marked = self._guard.unshown(said, len(self._trace.steps) - 1)
            return Shortlist(candidates=(replace(written, marked=marked),), cost=advice.cost)
        note = f"the hint is a general one, because {advice.problem or 'the model wrote nothing but an answer'}"
        return replace(self.at(self.steps[:1]), cost=advice.cost, notes=(note,))

    def guarded(self, candidate: Candidate) -> Candidate | None:
        """Without what gives an answer away, and with its unshown values marked. A source's text is only marked."""
        change, guidance = candidate.intervention, candidate.guidance
        template = candidate.origin not in ("analyst", "insights", "context")
        calls = change.texts.get(RequireTool.name, "")
        if change.hint == "" or self._guard.without_answers(calls, change.step, template=True) != calls:
            return None  # It says nothing, or the task is to choose that tool.
        if change.hint and guidance and candidate.origin != "context":
            evidence = self._guard.without_answers(change.hint.removesuffix(guidance), change.step)
            if not (guidance := self._guard.without_answers(guidance, change.step, template)):
                return None
            change = replace(change, hint=f"{evidence} {guidance}".strip())
        try:
            change.check(self._forks.bundle.steps[change.step])
        except SymreplError:  # Its API cannot require a call, so the hint has to do.
            change, candidate = hint_alone(change), replace(candidate, kind="hint")
        marked = self._guard.unshown(guidance, change.step) if guidance and not template else ()
        return replace(candidate, intervention=change, guidance=guidance, marked=marked)

    def _reviewed(self, failed: Failed) -> Shortlist:
        notes, spent = [], Cost()
        # Left only when the review is in, so that an interrupted one does not pay the judge again.
        with Diagnoses(self._model, replace(self._forks.limits, budget=self._forks.budget.left)) as judge:
            try:
                for each in (
                    () if self._leads or len(self.steps) <= _SHORT_RUN else judge.of(self._trace, None).suspects
                ):
                    self._leads.append(Lead(origin="diagnose", step=each.step, score=each.score, evidence=each.reason))
            except NoAnswerError as error:
                notes.append(f"the rules alone diagnosed the run, because {str(error).partition('. ')[0]}")
            self._forks.budget.spend(spent := sum(judge.paid, spent))
            own = sorted((each for each in self._symptoms if not each.inherited), key=lambda each: -each.confidence)
            advice = self._ask("analyst", own[:_MOST_SYMPTOMS], tuple(self._facts(failed)))
        notes += [f"the analyst had no say, because {advice.problem}"] if advice.problem else []
        notes += (
            f"a sentence that might give an answer was taken out of the analyst's hint for step {hint.step}"
            for hint in advice.hints
            if self._guard.without_answers(hint.instruction, hint.step) != " ".join(hint.instruction.split())
        )
        written = tuple(each for hint in advice.hints for each in self._written(hint))
        rejected = tuple(own[number] for number in advice.rejected)
        return Shortlist(candidates=written, rejected=rejected, cost=spent + advice.cost, notes=tuple(notes))

    def _written(self, hint: Advised) -> Iterator[Candidate]:
        """With its calls required, and also without: a provider may refuse that, and a prompt cannot do it."""
        step, offered = hint.step, {tool.name for tool in self._trace.steps[hint.step].tools}
        calls = [name for name in hint.calls if name in offered][:MOST_CALLS]
        if calls and (arguments := hint.arguments):
            call = f"{calls[0]} {arguments}"
            with contextlib.suppress(SymreplError):  # The step made no such call, or these are no arguments.
                edit = Arguments.of(self._forks.bundle.steps[step], arguments, calls[0])
                if not calls[1:] and self._guard.without_answers(call, step) == call:
                    change, marked = Intervention(step=step).with_change(edit), self._guard.unshown(call, step)
                    yield Candidate(
                        intervention=change, kind="arguments", origin="analyst", evidence=call, marked=marked
                    )
        written = self.guarded(hinted(step, hint.instruction, "analyst", calls=calls))
        if calls and (written is None or written.marked):  # The calls alone give nothing away.
            plain = hinted(step, Omission(step, tuple(calls), "").instruction, "analyst", calls=calls)
            yield from filter(None, [self.guarded(plain)])
        alone = self.guarded(hinted(step, hint.instruction, "analyst")) if calls else None
        yield from filter(None, [written, alone])

    def _facts(self, failed: Failed) -> Iterator[tuple[int, str]]:
        """A lead gives only its step: its words may quote the check's reason."""
        for lead in sorted(self._leads, key=lambda lead: -lead.score)[:2]:
            if lead.step is not None:
                yield lead.step, "No fork passes once this step is kept." if lead.locked_in else "This is a suspect."
        for each in self._differences[:_MOST_FAILED]:
            yield each.step, f"Passing runs did as this says: {outline(each)}"
        for change, trial in failed[-_MOST_FAILED:]:
            steps = load(trial.bundle).steps[change.step :] if trial.bundle and trial.bundle.exists() else ()
            # Where there are calls, they say more than the words around them.
            acts = [step for step in steps if step.kind != "model"]
            said = [f"{step.name}({as_text(step.arguments)}) gave {step.text}" for step in acts[:_MOST_ACTS]]
            went = " / ".join(one_line(text, 300) for text in said or [step.text for step in steps[:2]])
            yield change.step, f"This failed: {change.hint or 'another try'} The run went on: {went}"

    def _ask(self, role: Role, symptoms: Sequence[Symptom], facts: tuple[tuple[int, str], ...]) -> Advice:
        log = replace(log_of(self._trace, symptoms), reason=self._guard.reason, facts=facts)
        log = replace(log, tools=signatures(self._trace))
        tools = list({tool.name: None for step in self._trace.steps for tool in step.tools})
        arguments = (role, log, self.steps, tools, self._model, self._forks.budget.left)
        advice, _ = on_record(advise, own_entry("advise"), arguments, (f"role={role}", f"trace={self._trace.id}"))
        self._forks.budget.spend(advice.cost)
        return advice
