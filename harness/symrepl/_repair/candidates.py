"""Candidates from the evidence alone, with no model: hints from templates, required calls and retries."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from symrepl._analyst.prompts import Templates
from symrepl._bundle.secrets import PLACEHOLDER
from symrepl._diagnose.contrast import Difference
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._diagnose.symptoms.conditions import describe, unresolved
from symrepl._diagnose.symptoms.events import read_events
from symrepl._engine.interventions import Intervention
from symrepl._repair.anchors import Anchor, rank_anchors, takes_hint
from symrepl._repair.omissions import Omission, omissions
from symrepl._repair.reports import Command, Lead
from symrepl._trace import Step, Trace
from symrepl._trace.graph import dependencies

MAX_CANDIDATES = 5
templates = Templates(__package__)
Kind = Literal["hint", "call", "arguments", "retry", "resample", "rerun"]
Origin = Literal["rules", "contrast", "analyst", "general"] | Command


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
    """The hint's instruction alone, without this run's evidence."""
    marked: tuple[str, ...] = ()
    """Its values that neither the run nor its tools show. Their author may have known the answer."""

    @property
    def pair(self) -> tuple[Intervention, Intervention]:
        """With its control. A retry is itself a resampling, so its control keeps the result and goes on after it."""
        return self.intervention, Intervention(step=self.intervention.step + (self.kind == "retry"))


def candidates(
    trace: Trace,
    symptoms: Sequence[Symptom] | None = None,
    leads: Sequence[Lead] = (),
    differences: Sequence[Difference] = (),
    may_rerun: Callable[[Step], bool] = lambda step: step.effect == "read",
) -> list[Candidate]:
    """Most promising first. Where nothing points to a step, there are none."""
    symptoms = find_symptoms(trace) if symptoms is None else symptoms
    anchors = rank_anchors(trace, symptoms, leads)
    retries = [each for each in _retries(trace, symptoms, leads) if may_rerun(trace.steps[each.intervention.step])]
    contrasted = [_contrasted(each) for each in differences[:2] if takes_hint(trace.steps[each.step])]
    left_out = omissions(trace)
    sure, unsure = ([required(each) for each in left_out if each.is_sure == wanted][:2] for wanted in (True, False))
    hints = list(_at_anchors(trace, anchors))
    hints = [*_reported(trace, anchors, leads), *sure, *contrasted, *hints[:2], *unsure, *hints[2:]]
    return distinct([*retries[:1], *hints, *retries[1:]])


def distinct(found: Iterable[Candidate]) -> list[Candidate]:
    kept: dict[Intervention, Candidate] = {}
    for candidate in found:
        kept.setdefault(candidate.intervention, candidate)
    return list(kept.values())


def hinted(step: int, guidance: str, origin: Origin, before: str = "", calls: Sequence[str] = ()) -> Candidate:
    """A hint names only the next action: by now, the run may be past the task's first question."""
    # The agent has the secret itself, and would only copy its placeholder.
    before, guidance = (PLACEHOLDER.sub("(as given above)", text) for text in (before, guidance))
    change = Intervention.of(step, hint=f"{before} {guidance}".strip(), require_tool=",".join(calls) or None)
    return Candidate(intervention=change, kind="call" if calls else "hint", origin=origin, guidance=guidance)


def required(omission: Omission) -> Candidate:
    return replace(
        hinted(omission.step, omission.instruction, "rules", calls=omission.tools), evidence=omission.evidence
    )


def general(trace: Trace, step: int, origin: Origin = "general") -> Candidate:
    return hinted(step, templates.render("general", tools=[tool.name for tool in trace.steps[step].tools]), origin)


def outline(difference: Difference) -> str:
    """What passing runs did otherwise, without their arguments' values, which may be the answer."""
    names = ", ".join(f"`{each.name}`" for each in difference.arguments)
    return templates.render("contrast", kind=difference.kind, tool=difference.tool, names=names)


def _contrasted(difference: Difference) -> Candidate:
    evidence = f"Passing runs of the task differ in their calls of `{difference.tool}`."
    return replace(hinted(difference.step, outline(difference), "contrast"), evidence=evidence)


def _at_anchors(trace: Trace, anchors: Sequence[Anchor]) -> Iterator[Candidate]:
    """Each anchor once, and the best also without its evidence, which a small model may only say again."""
    for anchor in anchors:
        for symptom in anchor.symptoms[:1]:
            for before in (symptom.evidence, "")[: 1 + (anchor is anchors[0])]:
                candidate = hinted(anchor.step, symptom.instruction, "rules", before)
                yield replace(candidate, symptom=symptom, evidence=symptom.evidence)
        if anchor.lead and not anchor.symptoms:
            yield replace(general(trace, anchor.step, anchor.lead.origin), evidence=anchor.lead.evidence)


def _reported(trace: Trace, anchors: Sequence[Anchor], leads: Sequence[Lead]) -> Iterator[Candidate]:
    """With no step, an instruction goes to the best anchor, and a source's text to the step that answered."""
    models = [step.index for step in trace.steps if takes_hint(step)]
    symptoms = {anchor.step: anchor.symptoms[0] for anchor in anchors if anchor.symptoms}
    for lead in sorted(leads, key=lambda lead: -lead.score) if models else ():
        if hint := (lead.hint or "").strip():
            steps = [anchor.step for anchor in rank_anchors(trace, (), [lead])]
            steps += models[::-1] if lead.origin == "context" else [*(anchor.step for anchor in anchors), *models]
            # A missing call is reported where the run ended, often with an agent that could not have made it.
            earlier = (trace.steps[index] for index in reversed(models) if index <= steps[0])
            step = next((each.index for each in earlier if any(f"`{t.name}`" in hint for t in each.tools)), steps[0])
            candidate = hinted(step, hint, lead.origin, templates.render("source") if lead.origin == "context" else "")
            yield replace(candidate, evidence=lead.evidence, symptom=symptoms.get(step))


def _retries(trace: Trace, symptoms: Sequence[Symptom], leads: Sequence[Lead]) -> Iterator[Candidate]:
    """Of the call that the surest lead blames, and of each failed call that nothing made good."""
    blaming = sorted((lead for lead in leads if lead.origin != "context"), key=lambda lead: -lead.score)
    found: list[tuple[int | None, Origin, str]] = [(lead.step, lead.origin, lead.evidence) for lead in blaming[:1]]
    failures = unresolved(read_events(trace, dependencies(trace)))
    found += [(failure.step, "rules", f"{describe(failure)}.") for failure in failures if failure.own_step]
    for step, origin, evidence in found:
        # The control must be able to start at the next step, if there is one.
        steps = () if step is None else trace.steps[step : step + 2]
        if steps and steps[0].kind in ("tool", "code") and all(each.anchor for each in steps):
            symptom = next((symptom for symptom in symptoms if symptom.step == step), None)
            again = Intervention(step=steps[0].index)
            yield Candidate(intervention=again, kind="retry", origin=origin, symptom=symptom, evidence=evidence)
