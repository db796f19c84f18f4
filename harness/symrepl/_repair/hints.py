"""Candidates: hints written as instructions, and tool calls to try again. They never see the check or an answer."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from symrepl._analyst.prompts import Templates
from symrepl._diagnose import rules
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._diagnose.symptoms.conditions import describe, unresolved
from symrepl._diagnose.symptoms.events import read_events
from symrepl._engine.interventions import Intervention
from symrepl._repair.anchors import Anchor, rank_anchors, takes_hint
from symrepl._repair.reports import Command, Lead
from symrepl._trace import Step, Trace
from symrepl._trace.graph import dependencies

MAX_CANDIDATES = 5
MAX_WRITTEN = 3
"""Hints that a report or the analyst wrote come on top."""
_MAX_TASK = 300
_PASSING_FAULT = re.compile(
    r"time[ds]?[ -]?out|never returned|connection|temporar|unavailable|try again|rate.?limit|overload|busy"
    r"|\b(?:429|50[0234])\b",
    re.IGNORECASE,
)
templates = Templates(__package__)
Kind = Literal["hint", "retry", "rerun"]
Origin = Literal["rules", "analyst", "general"] | Command


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An intervention that is worth a trial, and why."""

    intervention: Intervention
    kind: Kind = "hint"
    origin: Origin = "general"
    """Who pointed to it; `general` where nothing did."""
    symptom: Symptom | None = None
    evidence: str | None = None
    guidance: str | None = None
    """The hint's instruction alone, without this run's evidence and task."""

    @property
    def control(self) -> Intervention:
        """Resampling a tool's step is the retry itself, so its control keeps the recorded result and goes on after."""
        return Intervention(step=self.intervention.step + (self.kind == "retry"))


def candidates(
    trace: Trace,
    symptoms: Sequence[Symptom] | None = None,
    leads: Sequence[Lead] = (),
    advised: Sequence[Candidate] = (),
    may_rerun: Callable[[Step], bool] = lambda step: step.effect == "read",
) -> list[Candidate]:
    """Most promising first, which is also the order in which ties are broken."""
    symptoms = find_symptoms(trace) if symptoms is None else symptoms
    anchors = rank_anchors(trace, symptoms, leads)
    written = [*_reported(trace, anchors, leads), *advised][:MAX_WRITTEN]
    retries = [each for each in _retries(trace, symptoms, leads) if may_rerun(trace.steps[each[0].intervention.step])]
    ranked = [
        *[retry for retry, promising in retries if promising][:2],
        *written,
        *_at_anchors(trace, anchors),
        *(retry for retry, promising in retries if not promising),
        *_elsewhere(trace, symptoms, {anchor.step for anchor in anchors}),
    ]
    distinct: dict[Intervention, Candidate] = {}
    for candidate in ranked:
        distinct.setdefault(candidate.intervention, candidate)
    return list(distinct.values())[: MAX_CANDIDATES + len(written)]


def general(trace: Trace, step: int, origin: Origin = "general", evidence: str | None = None) -> Candidate:
    guidance = templates.render("general", tools=[tool.name for tool in trace.steps[step].tools])
    return replace(worded(trace, step, guidance), origin=origin, evidence=evidence)


def worded(trace: Trace, step: int, guidance: str, wording: str = "instruction", evidence: str = "") -> Candidate:
    task = textwrap.shorten(trace.task[: 4 * _MAX_TASK], _MAX_TASK, placeholder=" …")
    hint = templates.render(wording, guidance=guidance, evidence=evidence, task=task)
    return Candidate(intervention=Intervention(step=step, hint=hint), guidance=guidance)


def _at_anchors(trace: Trace, anchors: Sequence[Anchor]) -> Iterator[Candidate]:
    """The best anchor in more than one wording, then the others."""
    for anchor in anchors:
        if not anchor.symptoms:
            assert anchor.lead is not None
            yield general(trace, anchor.step, anchor.lead.origin, anchor.lead.evidence)
            continue
        surest = anchor.symptoms[0]
        wanted = [(surest, "with_evidence")]
        if anchor is anchors[0]:
            others = [symptom for symptom in anchor.symptoms if symptom.instruction != surest.instruction]
            # The evidence quotes what went wrong, which a small model may only say again.
            wanted += [(surest, "instruction"), *((other, "with_evidence") for other in others[:1])]
        for symptom, wording in wanted:
            candidate = worded(trace, anchor.step, symptom.instruction, wording, symptom.evidence)
            yield replace(candidate, origin="rules", symptom=symptom, evidence=symptom.evidence)


def _elsewhere(trace: Trace, symptoms: Sequence[Symptom], covered: set[int]) -> Iterator[Candidate]:
    """A silent failure has no symptom to go by: try where the run answered, and then what the rules suspect."""
    models = [step.index for step in trace.steps if takes_hint(step)]
    suspects = [suspect.step for suspect in rules.suspects(trace, symptoms) if suspect.step in models]
    steps = [step for step in dict.fromkeys([*models[-1:], *suspects, *models[::-1]]) if step not in covered]
    return (general(trace, step) for step in steps[:MAX_CANDIDATES])


def _reported(trace: Trace, anchors: Sequence[Anchor], leads: Sequence[Lead]) -> Iterator[Candidate]:
    """With no step, an instruction goes to the best anchor, and a source's text to the step that answered."""
    models = [step.index for step in trace.steps if takes_hint(step)]
    symptoms = {anchor.step: anchor.symptoms[0] for anchor in anchors if anchor.symptoms}
    for lead in sorted(leads, key=lambda lead: -lead.score) if models else ():
        if lead.hint and lead.hint.strip():
            steps = [anchor.step for anchor in rank_anchors(trace, (), [lead])]
            steps += models[::-1] if lead.origin == "context" else [*(anchor.step for anchor in anchors), *models]
            step = _offered_the_tool(trace, steps[0], lead.hint)
            candidate = worded(trace, step, lead.hint.strip(), "source" if lead.origin == "context" else "instruction")
            yield replace(candidate, origin=lead.origin, evidence=lead.evidence, symptom=symptoms.get(step))


def _offered_the_tool(trace: Trace, step: int, hint: str) -> int:
    """A missing call is reported where the run ended, often with an agent that could not have made it."""
    earlier = (each for each in reversed(trace.steps[: step + 1]) if takes_hint(each))
    return next((each.index for each in earlier if any(f"`{tool.name}`" in hint for tool in each.tools)), step)


def _retries(trace: Trace, symptoms: Sequence[Symptom], leads: Sequence[Lead]) -> Iterator[tuple[Candidate, bool]]:
    """Each with whether it is promising: its error looks like one that passes, or the surest lead blames it."""
    blaming = (lead for lead in leads if lead.origin != "context" and lead.step is not None)
    surest = max(blaming, key=lambda lead: lead.score, default=None)
    found: list[tuple[int | None, Origin, str, bool]] = []
    if surest is not None:
        found.append((surest.step, surest.origin, surest.evidence, True))
    for failure in unresolved(read_events(trace, dependencies(trace))):
        if failure.own_step:
            found.append(
                (failure.step, "rules", f"{describe(failure)}.", bool(_PASSING_FAULT.search(failure.error or "")))
            )
    for step, origin, evidence, promising in found:
        # The control must be able to start at the next step, if there is one.
        if step is None or not all(each.anchor for each in trace.steps[step : step + 2]):
            continue
        if trace.steps[step].kind in ("tool", "code"):
            symptom = next((symptom for symptom in symptoms if symptom.step == step), None)
            again = Intervention(step=step)
            yield (
                Candidate(intervention=again, kind="retry", origin=origin, symptom=symptom, evidence=evidence),
                promising,
            )
