"""Naming suspects with no model, and only on evidence: a contrast, an unhandled fault, or a traced value."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symrepl._base.text import counted
from symrepl._diagnose.contrast import CHANGES, Contrast
from symrepl._diagnose.provenance import answer_origins, last_request
from symrepl._diagnose.suspect import Suspect, placed
from symrepl._diagnose.symptoms import Symptom
from symrepl._diagnose.symptoms.conditions import describe, unresolved
from symrepl._diagnose.symptoms.events import CODE, Event, Heard, Result, Turn, read_events
from symrepl._diagnose.symptoms.text import quoted
from symrepl._trace import Trace
from symrepl._trace.graph import dependencies

_MOST = 5
_SURE = 0.6
"""The confidence from which a symptom is evidence of a fault."""
THIN = 0.6
"""A suspect that scores less rests on thin evidence."""


def suspects(trace: Trace, symptoms: Sequence[Symptom], contrast: Contrast | None = None) -> tuple[Suspect, ...]:
    """Best first, and none where nothing points to a step."""
    if trace.outcome == "passed":
        return ()
    graph = dependencies(trace)
    events = read_events(trace, graph)
    found = [
        *_differences(contrast or Contrast()),
        *_faults(events, symptoms),
        *_written_calls(events),
        *_crashes(events),
        *_values(trace, events),
    ]
    best: dict[int, Suspect] = {}
    for suspect in sorted(found, key=lambda each: -each.score):
        step = trace.steps[suspect.step]
        is_verbatim = suspect.quote in step.text or suspect.quote in (step.error or "")
        best.setdefault(suspect.step, suspect if is_verbatim else replace(suspect, quote=""))
    return placed(list(best.values())[:_MOST], trace, graph)


def ruled_out(trace: Trace, symptoms: Sequence[Symptom], contrast: Contrast) -> tuple[str, ...]:
    """What was looked for, and is not there."""
    events = read_events(trace, dependencies(trace))
    results = [event for event in events if isinstance(event, Result)]
    errors, rules = sum(bool(result.error) for result in results), {symptom.rule for symptom in symptoms}
    sees_inputs = any(isinstance(event, Turn) and event.inputs_known for event in events)
    sees_inputs &= not any(isinstance(event, Heard) and event.images for event in events)  # No rule reads a picture.
    findings = {
        f"an error: none in {counted(len(results), 'tool call')}": results and not errors,
        f"an unhandled error: the run got past its {counted(errors, 'error')}": errors
        and not any(result.error for result in unresolved(events)),
        "a made-up value: each id, number and date has a source": sees_inputs and "unsupported-value" not in rules,
        "a loop: no call or message is repeated": results and rules.isdisjoint({"repeated-call", "repeated-answer"}),
        f"a wrong or missing call: none shows beside {counted(len(contrast.passing), 'passing run')}": contrast.passing
        and not (contrast.differences or contrast.tools_only),
    }
    return tuple(finding for finding, holds in findings.items() if holds)


def _differences(contrast: Contrast) -> Iterator[Suspect]:
    caveat = " Those runs concern other ids, so only the tools were compared." if contrast.tools_only else ""
    for each in contrast.differences:
        score = 0.45 if each.weight < CHANGES else 0.55 if contrast.tools_only else 0.9
        yield Suspect(each.step, None, score, f"{each}{caveat}", evidence="contrast", tool=each.tool)


def _faults(events: Sequence[Event], symptoms: Sequence[Symptom]) -> Iterator[Suspect]:
    """Symptoms that nothing made good, earliest first, in a run that shows what its agents were given."""
    if any(isinstance(event, Turn) and not event.inputs_known for event in events):
        return
    results = [event for event in events if isinstance(event, Result)]
    standing = {result.step: result for result in unresolved(events) if result.error}
    recovered = {result.asked_at for result in results if result.error} - {each.asked_at for each in standing.values()}
    # What went wrong before the user last spoke was seen, and the conversation went on from it.
    since = last_request(events)
    for symptom in symptoms:
        is_fault = symptom.confidence >= _SURE and symptom.category != "stalled-progress" and not symptom.inherited
        if is_fault and symptom.step >= since and symptom.step not in recovered:
            yield Suspect(symptom.step, None, 0.8, symptom.evidence, symptom.quote, evidence="symptom")
    for step, failure in standing.items():
        if step >= since and failure.own_step and failure.name != CODE:
            reason = f"{describe(failure)}, and no later step made that good."
            yield Suspect(step, None, 0.7, reason, failure.error or "", evidence="error", tool=failure.name or None)


def _written_calls(events: Sequence[Event]) -> Iterator[Suspect]:
    """An agent whose last reply has a call as text, of a tool that never ran."""
    ran = {event.name for event in events if isinstance(event, Result)}
    since = last_request(events)
    for turn in (event for event in events if isinstance(event, Turn) and event.last and event.step >= since):
        if turn.inputs_known and (tool := next((name for name in turn.written_calls if name not in ran), None)):
            reason = f"The reply has a call of `{tool}` as text, so that tool never ran."
            yield Suspect(turn.step, None, 0.7, reason, evidence="symptom", tool=tool)


def _crashes(events: Sequence[Event]) -> Iterator[Suspect]:
    """Code that failed before any had worked, and that its author did not mend."""
    runs = [event for event in events if isinstance(event, Result) and event.name == CODE]
    if runs and runs[0].error and not any(not run.error and run.agent == runs[0].agent for run in runs[1:2]):
        crash = runs[0]
        reason = f"{describe(crash)} at step {crash.step}, and its author did not go on to mend it."
        yield Suspect(crash.step if crash.asked_at is None else crash.asked_at, None, 0.55, reason, evidence="error")


def _values(trace: Trace, events: Sequence[Event]) -> Iterator[Suspect]:
    """The step that brought in most of a wrong answer."""
    results = [event.step for event in events if isinstance(event, Result) and event.good]
    for origin in answer_origins(trace, events) if trace.outcome == "failed" else ():
        value = f"The failed answer's {quoted(origin.value)}"
        if origin.share < 0.5:
            continue
        if origin.source == "code" and (origin.is_answer or not origin.value.isalpha()):
            reason = f"{value} first appears at step {origin.step}, in the output of this step's code."
            yield Suspect(origin.author, None, 0.5, reason, evidence="value")
        elif origin.source == "tool" and origin.is_answer:
            reason = f"{value} first appears in this result, so the tool or the call of it may be wrong."
            yield Suspect(origin.step, None, 0.5, reason, origin.quote, evidence="value")
        elif origin.source == "instructions" and origin.is_answer:
            reason = f"{value} first appears in this step's instructions: {quoted(origin.quote)}"
            yield Suspect(origin.step, None, 0.5, reason, evidence="value")
        elif origin.source == "agent" and origin.is_relied_on and (origin.is_answer or not results):
            reason = f"{value} first appears here: it is in neither the task nor an earlier result."
            yield Suspect(origin.step, None, 0.5, reason, origin.quote, evidence="value")
