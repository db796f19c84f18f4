"""Naming the steps at fault with no model: by symptoms, by where the answer came from, and by a prior."""

from collections.abc import Sequence

from symrepl._diagnose.rules.leads import Lead, best_leads
from symrepl._diagnose.rules.origins import answer_origins
from symrepl._diagnose.rules.prior import WEIGHTS, Signals, chances, explain, turn_signals
from symrepl._diagnose.suspect import Suspect
from symrepl._diagnose.symptoms import Symptom
from symrepl._diagnose.symptoms.events import Turn, read_events
from symrepl._trace import Step, Trace
from symrepl._trace.graph import dependencies

__all__ = ["suspects"]

_MOST = 5
_PRIOR = 0.3
"""The most that a step can score on the prior alone, which is less than any lead is worth."""


def suspects(trace: Trace, symptoms: Sequence[Symptom], weights: Signals = WEIGHTS) -> tuple[Suspect, ...]:
    """The five likeliest steps, best first. A run that passed has only those that show a symptom."""
    graph = dependencies(trace)
    events = read_events(trace, graph)
    origins = answer_origins(trace, events)
    signals = turn_signals(trace, events, symptoms, origins)
    prior = chances(signals, weights)
    leads = best_leads(events, graph, symptoms, origins)

    scores = {step: _PRIOR * chance for step, chance in prior.items()}
    scores |= {step: 1 - (1 - lead.strength) * (1 - scores.get(step, 0)) for step, lead in leads.items()}
    if not scores and trace.steps:
        scores[trace.steps[-1].index] = 0
    shown = {s.step: s for s in sorted(symptoms, key=lambda s: s.confidence) if not s.inherited}
    if trace.outcome == "passed":
        scores = {step: score for step, score in scores.items() if step in shown}

    answer = max((event.step for event in events if isinstance(event, Turn)), default=len(trace.steps) - 1)
    found = []
    for index in sorted(scores, key=lambda step: (-scores[step], step))[:_MOST]:
        step = trace.steps[index]
        lead = leads.get(index) or explain(signals.get(index), shown.get(index), origins.get(index))
        path = graph.path(index, answer)
        found.append(Suspect(index, step.agent, round(scores[index], 3), lead.reason, _quote(step, lead), path))
    return tuple(found)


def _quote(step: Step, lead: Lead) -> str:
    if lead.quote and (lead.quote in step.text or lead.quote in (step.error or "")):
        return lead.quote[:300]
    return step.text.strip()[:160].rstrip()
