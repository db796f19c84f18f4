"""Rules that find signs of failure in a trace, with no model."""

from collections.abc import Sequence
from dataclasses import replace

from symrepl._diagnose.symptoms import conditions, constraints, mismatches, stalls
from symrepl._diagnose.symptoms.events import Event, read_events
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import with_one_stop
from symrepl._trace import Trace
from symrepl._trace.graph import dependencies

__all__ = ["Symptom", "find_symptoms", "symptoms_in"]

_RULES = (
    *(constraints.bad_arguments, constraints.cut_off_replies),
    *(stalls.repeated_calls, stalls.repeated_answers),
    *(conditions.failed_steps, conditions.wrong_calls, conditions.ignored_failures),
    *(mismatches.skipped_tools, mismatches.unfollowed_links, mismatches.unsupported_values, mismatches.dropped_results),
)
"""Each yields one kind of symptom from a run's events."""


def find_symptoms(trace: Trace) -> tuple[Symptom, ...]:
    """Every symptom in step order; within a step, the surest first. The run's outcome plays no part."""
    return symptoms_in(read_events(trace, dependencies(trace)))


def symptoms_in(events: Sequence[Event]) -> tuple[Symptom, ...]:
    found = dict.fromkeys(
        replace(symptom, evidence=with_one_stop(symptom.evidence)) for rule in _RULES for symptom in rule(events)
    )
    return tuple(sorted(found, key=lambda symptom: (symptom.step, -symptom.confidence)))
