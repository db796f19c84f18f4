"""Evidence against a step, in a run that shows what each agent was given and what its tools did."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from symrepl._diagnose.rules.origins import Origin
from symrepl._diagnose.symptoms import Symptom
from symrepl._diagnose.symptoms.conditions import unresolved
from symrepl._diagnose.symptoms.events import Event, Result, Turn
from symrepl._diagnose.symptoms.text import quoted
from symrepl._trace.graph import Graph

WEAK = "Weak evidence: no rule found a fault in this step."

_CHANGE = 0.4
_SOURCE = 0.35
_RECOVERED = 0.4
"""What is left of a symptom that the run got past."""
_DOWNSTREAM = 0.6
"""How far a certain fault upstream explains a later symptom away."""


class Lead(NamedTuple):
    strength: float
    reason: str
    quote: str = ""


def best_leads(
    events: Sequence[Event], graph: Graph, symptoms: Sequence[Symptom], origins: Mapping[int, Origin]
) -> dict[int, Lead]:
    """The strongest lead on each step that has one. A log of plain messages gives none."""
    if any(isinstance(event, Turn) and not event.inputs_known for event in events):
        return {}
    found = [*_changes(events), *_sources(events, origins), *_faults(events, graph, symptoms)]
    # A symptom is the better reason even where a weak lead scores more.
    reasons = dict(found)
    strongest = dict(sorted(found, key=lambda pair: pair[1].strength))
    return {step: lead._replace(strength=strongest[step].strength) for step, lead in reasons.items()}


def _faults(events: Sequence[Event], graph: Graph, symptoms: Sequence[Symptom]) -> Iterator[tuple[int, Lead]]:
    """Symptoms, weaker where they follow from an earlier one, or only held up a run that went on to act."""
    surest = {s.step: s for s in sorted(symptoms, key=lambda s: s.confidence) if not s.inherited}
    failed = {event.asked_at for event in events if isinstance(event, Result) and event.error}
    recovered = failed - {failure.asked_at for failure in unresolved(events)}
    last_change = max((event.step for event in events if isinstance(event, Result) and event.changes), default=-1)
    upstream: list[float] = []
    for step in range(max(surest, default=-1) + 1):
        upstream.append(max((upstream[source] for source in graph.consumed(step)), default=0))
        if symptom := surest.get(step):
            # A failed tool does not excuse the agent that ignores it, and a stall spoils nothing after it.
            spoils = symptom.rule != "failed-step" and symptom.category != "stalled-progress"
            got_past = step in recovered or (not spoils and step < last_change)
            strength = symptom.confidence * (_RECOVERED if got_past else 1)
            yield step, Lead(strength * (1 - _DOWNSTREAM * upstream[step]), symptom.evidence, symptom.quote)
            if spoils:
                upstream[step] = max(upstream[step], strength)


def _changes(events: Sequence[Event]) -> Iterator[tuple[int, Lead]]:
    """Calls that changed something, which is where a silent failure does its harm."""
    for result in events:
        if isinstance(result, Result) and result.changes and result.asked_at is not None:
            yield result.asked_at, Lead(_CHANGE, f"{WEAK} Its call to `{result.name}` made a change.")


def _sources(events: Sequence[Event], origins: Mapping[int, Origin]) -> Iterator[tuple[int, Lead]]:
    """Tool results that the answer rests on. No rule can tell whether a tool told the truth."""
    for result in events:
        if isinstance(result, Result) and result.own_step and (origin := origins.get(result.step)):
            reason = f"{WEAK} The answer's {quoted(origin.example)} first appears here, from `{result.name}`."
            yield result.step, Lead(_SOURCE * origin.share**0.5, reason, origin.quote)
