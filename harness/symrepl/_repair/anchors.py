"""Where to intervene: the steps that the evidence points to."""

from collections.abc import Sequence
from dataclasses import dataclass

from symrepl._diagnose.symptoms import Symptom
from symrepl._repair.reports import Lead
from symrepl._trace import Step, Trace
from symrepl._trace.graph import Graph, dependencies

SURE = 0.5
"""The confidence from which a symptom is worth a trial of its own."""


@dataclass(frozen=True)
class Anchor:
    """A step that can take a hint, with what points to it."""

    step: int
    symptoms: tuple[Symptom, ...] = ()
    """The surest first."""
    lead: Lead | None = None
    """The surest suspicion of a report, a judge or a contrast."""


def rank_anchors(trace: Trace, symptoms: Sequence[Symptom], leads: Sequence[Lead] = ()) -> list[Anchor]:
    """The surest lead's step, then those with a sure symptom, then the rest. A cause comes before what it causes."""
    graph, found, led = dependencies(trace), dict[int, list[Symptom]](), dict[int, Lead]()
    for symptom in sorted(symptoms, key=lambda symptom: (symptom.inherited, -symptom.confidence)):
        if step := able_to_act(trace, graph, trace.steps[symptom.step]):
            found.setdefault(step.index, []).append(symptom)
    for lead in sorted(leads, key=lambda lead: -lead.score):
        if lead.step is not None and (step := able_to_act(trace, graph, trace.steps[lead.step])):
            led.setdefault(step.index, lead)
    sure = sorted(step for step, (best, *_) in found.items() if best.confidence >= SURE and not best.inherited)
    steps = dict.fromkeys([*list(led)[:1], *sure, *led, *found])
    return [Anchor(step, tuple(found.get(step, ())), led.get(step)) for step in steps]


def takes_hint(step: Step) -> bool:
    return step.kind == "model" and step.anchor


def able_to_act(trace: Trace, graph: Graph, step: Step) -> Step | None:
    """A tool's symptom goes to the model step that read its result or, if none did, to the one that called it."""
    if step.kind == "model":
        return step if takes_hint(step) else None
    readers = (later for later in trace.steps[step.index + 1 :] if step.index in graph.consumed(later.index))
    callers = (trace.steps[index] for index in graph.consumed(step.index))
    return next(filter(takes_hint, readers), None) or next(filter(takes_hint, callers), None)
