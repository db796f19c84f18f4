"""Plan-action mismatch: what an agent says does not square with what it did and got."""

import re
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.conditions import admits_failure, describe, passed_over, retry
from symrepl._diagnose.symptoms.events import Event, Result
from symrepl._diagnose.symptoms.handoffs import dropped_results
from symrepl._diagnose.symptoms.next_call import READ, Fit, Situation, call_now, required, situations
from symrepl._diagnose.symptoms.support import unsupported_values
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import quoted, sentence_at
from symrepl._diagnose.symptoms.values import values
from symrepl._trace import as_text

_ANNOUNCED = re.compile(
    r"\b(?:I(?:'ll| will| am going to|'m going to| need to)|let me|let's) (?:now |first |just )?"
    r"(?:call|check|look|search|fetch|find|get|use|run|retrieve|query|calculate|track|ask)\b[^\n]{0,200}\s*\Z",
    re.IGNORECASE,
)
_SUCCESS = re.compile(
    r"\b(?:successfully|(?:has|have) been (?!unable)\w+(?:ed|nt)|I(?:'ve| have) \w+(?:ed|nt)|all set"
    r"|(?:is|was|are) (?:now )?(?:complete|completed|confirmed|done|booked|sent|successful))\b|^done\b",
    re.IGNORECASE,
)


def skipped_tools(events: Sequence[Event]) -> Iterator[Symptom]:
    """An answer given while a tool that fits the task has gone unused."""
    last_use = {event.name: event.step for event in events if isinstance(event, Result) and event.good}
    for turn, situation in situations(events):
        if turn.calls:
            continue
        # A tool that is called later was put off, not skipped.
        open_tools = [tool for tool in turn.tools if tool.name in situation.used or tool.name not in last_use]
        fit = situation.best_unused(open_tools)
        if fit and (turn.last or not situation.used) and (confidence := _need(fit, situation)):
            yield Symptom(
                step=turn.step,
                category="plan-action-mismatch",
                rule="skipped-next-tool" if situation.used else "skipped-tool",
                evidence=f"With no result from `{fit.tool.name}`, the agent said {quoted(turn.text, 80)}.",
                instruction=situation.call_now(fit.tool),
                confidence=confidence if turn.last else confidence / 2,
            )


def _need(fit: Fit, situation: Situation) -> float:
    """How surely the task needed this tool; 0 where nothing shows that it did."""
    if not situation.used:
        return 0.85 if fit.asked or fit.named else 0.3
    latest = " ".join(result.text for result in situation.results)
    offered = situation.arguments(fit.tool).values()
    handed_on = any(value in latest and value not in situation.request for value in offered)
    if handed_on and len(offered) == len(required(fit.tool)) and (fit.asked or fit.led or fit.named):
        return 0.8 if fit.asked or fit.named else 0.6
    return 0.55 if fit.called_for or (fit.named and (fit.asked or fit.led)) else 0


def unfollowed_links(events: Sequence[Event]) -> Iterator[Symptom]:
    """An answer from a page that only links to what was asked about."""
    for turn, situation in situations(events):
        if turn.last and not turn.calls and (link := situation.next_page()):
            tool, parameter, address = link
            yield Symptom(
                step=turn.step,
                category="plan-action-mismatch",
                rule="unfollowed-link",
                evidence=f"Without opening the link {quoted(address)}, the agent said {quoted(turn.text, 80)}.",
                instruction=call_now(tool, f'{parameter} "{address}"'),
                confidence=0.6,
            )


def empty_promises(events: Sequence[Event]) -> Iterator[Symptom]:
    """A turn that ends by announcing an action, from an agent that then takes none."""
    last_call = {event.agent: event.step for event in events if isinstance(event, Result)}
    for turn, situation in situations(events):
        idle = turn.inputs_known and not turn.acts and last_call.get(turn.agent, -1) <= turn.step
        if idle and (turn.tools or turn.final) and (match := _ANNOUNCED.search(turn.text)):
            named = [tool for tool in turn.tools if tool.name in match[0]]
            fit = situation.best_unused(named or turn.tools)
            quote = sentence_at(turn.text, match.start())
            yield Symptom(
                step=turn.step,
                category="plan-action-mismatch",
                rule="announced-not-done",
                evidence=f"The agent said {quoted(quote)} and called no tool.",
                instruction=situation.call_now(fit.tool) if fit else "Do it now, and then give the result.",
                confidence=0.75,
                quote=quote,
            )


def false_successes(events: Sequence[Event]) -> Iterator[Symptom]:
    """A claim that the work is done, straight after it failed."""
    for turn, situation, failure in passed_over(events):
        if failure.error and (match := _SUCCESS.search(turn.text)) and not admits_failure(turn):
            quote = sentence_at(turn.text, match.start())
            yield Symptom(
                step=turn.step,
                category="plan-action-mismatch",
                rule="false-success",
                evidence=f"{describe(failure)}, yet the agent said {quoted(quote)}.",
                instruction=retry(failure, turn, situation),
                confidence=0.9,
                quote=quote,
            )


def wrong_subjects(events: Sequence[Event]) -> Iterator[Symptom]:
    """A result that is about another thing of the same kind than the one asked for."""
    for result in events:
        if isinstance(result, Result) and result.good and result.own_step:
            yield from _wrong_result(result)


def _wrong_result(result: Result) -> Iterator[Symptom]:
    asked = [value for value in values(as_text(result.arguments)) if value.kind == "id"]
    got = [value for value in values(result.text) if value.kind == "id"] if len(asked) == 1 else []
    alike = {value.key: value for value in got if _shape(value.text) == _shape(asked[0].text)}
    if len(alike) == 1 and asked[0].key not in alike:
        (other,) = alike.values()
        yield Symptom(
            step=result.step,
            category="plan-action-mismatch",
            rule="wrong-result",
            evidence=f"`{result.name}` was asked for {quoted(asked[0].text)} and gave {quoted(other.text)}.",
            instruction=call_now(result.name, f'"{asked[0].text}"'),
            confidence=0.55,
            quote=sentence_at(result.text, other.position),
        )


def wrong_arguments(events: Sequence[Event]) -> Iterator[Symptom]:
    """A call about another id than the one id of that kind in the request, which no call ever uses."""
    calls = (as_text(event.arguments) for event in events if isinstance(event, Result))
    used = {value.key for arguments in calls for value in values(arguments)}
    for turn, situation in situations(events):
        asked = (
            {value.key: value for value in values(situation.request[:READ]) if value.kind == "id"} if turn.calls else {}
        )
        neglected = {_shape(value.text): value for key, value in asked.items() if key not in used}
        for call in turn.calls if neglected else ():
            for value in values(as_text(call.arguments)):
                if value.key not in asked and (wanted := neglected.get(_shape(value.text))):
                    yield Symptom(
                        step=turn.step,
                        category="plan-action-mismatch",
                        rule="wrong-argument",
                        evidence=f"Asked about {quoted(wanted.text)}, the agent called {quoted(str(call))}.",
                        instruction=call_now(call.name, f'"{wanted.text}"'),
                        confidence=0.6,
                        quote=str(call),
                    )


def _shape(identifier: str) -> str:
    """What ids of one kind share: "A-17" and "A-204" are both "a-0"."""
    return re.sub(r"\d+", "0", identifier.lower())


DETECTORS = (
    skipped_tools,
    unfollowed_links,
    unsupported_values,
    empty_promises,
    false_successes,
    dropped_results,
    wrong_subjects,
    wrong_arguments,
)
