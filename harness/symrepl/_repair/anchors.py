"""Where to intervene: SymTrace's anchor score, with its weights (docs/repair.md)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from symrepl._diagnose.symptoms import Symptom
from symrepl._diagnose.symptoms.next_call import names_a_call
from symrepl._repair.reports import Lead
from symrepl._trace import Step, Trace
from symrepl._trace.graph import Graph, dependencies

_THRESHOLD = 0.5
_TYPE_WEIGHTS = {"action": 0.42, "call": 0.36, "result": 0.24, "final": -0.18}


@dataclass(frozen=True)
class Anchor:
    """A step at which to intervene, with its score and evidence."""

    step: int
    score: float
    symptoms: tuple[Symptom, ...]
    """The surest first."""
    lead: Lead | None = None
    """The surest of those that a report or a judge has for this step."""


def rank_anchors(trace: Trace, symptoms: Sequence[Symptom], leads: Sequence[Lead] = ()) -> list[Anchor]:
    """The step of the surest lead, or else the earliest whose score reaches the threshold; then the others by score."""
    by_step = defaultdict[int, list[Symptom]](list)
    for symptom in symptoms:
        by_step[symptom.step].append(symptom)
    graph, anchors = dependencies(trace), dict[int, Anchor]()
    for index, found in by_step.items():
        step = able_to_act(trace, graph, trace.steps[index])
        if step is not None:
            earlier = anchors.get(step.index, Anchor(step.index, 0.0, ()))
            merged = sorted([*earlier.symptoms, *found], key=lambda symptom: (symptom.inherited, -symptom.confidence))
            anchors[step.index] = Anchor(step.index, max(earlier.score, _score(trace, index, found)), tuple(merged))
    reaching = [anchor for anchor in anchors.values() if anchor.score >= _THRESHOLD]
    # A hint that names the call to make mends more than one that can only ask for more care.
    concrete = [anchor for anchor in reaching if names_a_call(anchor.symptoms[0].instruction)]
    first = min((anchor.step for anchor in concrete or reaching), default=None)
    led = []
    for lead in sorted(leads, key=lambda lead: -lead.score):
        if lead.step is not None and (step := able_to_act(trace, graph, trace.steps[lead.step])):
            anchor = anchors.get(step.index, Anchor(step.index, 0.0, ()))
            # Two kinds of evidence for one step outweigh either.
            joined = 1 - (1 - anchor.score) * (1 - _clipped(lead.score))
            anchors[step.index] = replace(anchor, score=joined, lead=anchor.lead or lead)
            led.append(step.index)
    ahead = [*led[:1], first]
    return sorted(anchors.values(), key=lambda anchor: ([*ahead, anchor.step].index(anchor.step), -anchor.score))


def takes_hint(step: Step) -> bool:
    return step.kind == "model" and step.anchor


def able_to_act(trace: Trace, graph: Graph, step: Step) -> Step | None:
    """A tool's symptom goes to the model step that read its result or, if none did, to the one that called it."""
    if step.kind == "model":
        return step if takes_hint(step) else None
    readers = (later for later in trace.steps[step.index + 1 :] if step.index in graph.consumed(later.index))
    callers = (trace.steps[index] for index in graph.consumed(step.index))
    return next(filter(takes_hint, readers), None) or next(filter(takes_hint, callers), None)


def _score(trace: Trace, index: int, symptoms: Sequence[Symptom]) -> float:
    role, position = _role(trace, trace.steps[index]), index / max(1, len(trace.steps) - 1)
    categories = {symptom.category for symptom in symptoms}
    several, inherited = len(categories) > 1, all(symptom.inherited for symptom in symptoms)
    raw = max(symptom.confidence for symptom in symptoms)
    local = max((symptom.confidence for symptom in symptoms if not symptom.inherited), default=0.0)
    repairability = _clipped(
        0.20
        + _TYPE_WEIGHTS[role]
        + 0.26 * local
        + 0.08 * several
        + 0.05 * ("stalled-progress" in categories)
        + 0.07 * ("plan-action-mismatch" in categories)
        - 0.30 * inherited
        - 0.18 * position
    )
    selection = _clipped(
        0.48 * repairability
        + 0.32 * local
        + 0.12 * raw
        + 0.04 * min(2, len(categories))
        + 0.08 * (role in ("action", "call"))
        - 0.28 * inherited
        - 0.18 * (role == "final")
        - 0.12 * position
    )
    # With no judge, the rules' own confidence stands in for the judge's.
    return _clipped(0.55 * local + 0.45 * selection + 0.04 * several)


def _role(trace: Trace, step: Step) -> str:
    if step.kind != "model":
        return "result"
    if step.reply is not None and step.reply.tool_calls:
        return "call"
    return "final" if step.index == len(trace.steps) - 1 else "action"


def _clipped(value: float) -> float:
    return min(1.0, max(0.0, value))
