"""Plan-action mismatch: what an agent says does not square with what it did and got."""

import re
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import CODE, Event, Result
from symrepl._diagnose.symptoms.next_call import Fit, Situation, call_now, required, situations
from symrepl._diagnose.symptoms.support import unsupported_values
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import quoted, words
from symrepl._diagnose.symptoms.values import supported_by
from symrepl._trace import as_text

_KEY = re.compile(r"""["'][\w ]+["']\s*:""")
_SHORTEST_RESULT = 8
"""A shorter result is a status, such as "ok", which no reply need repeat."""
_SHORT_RESULT = 200


def skipped_tools(events: Sequence[Event]) -> Iterator[Symptom]:
    """An answer given while a tool that fits the task has gone unused."""
    last_use = {event.name: event.step for event in events if isinstance(event, Result) and not event.error}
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


def dropped_results(events: Sequence[Event]) -> Iterator[Symptom]:
    """An agent's last word holds nothing of the short result that the run ended on."""
    last = next((event for event in reversed(events) if isinstance(event, Result) and event.own_step), None)
    if (
        not last
        or not last.good
        or last.effect not in (None, "read")
        or last.name == CODE
        or not _SHORTEST_RESULT < len(last.text) <= _SHORT_RESULT
    ):
        return
    given = _terms(events[0].text) | _terms(f"{last.name} {as_text(last.arguments)}")
    news = _terms(_KEY.sub(" ", last.text)) - given
    for turn, situation in situations(events) if news else ():
        own = last in situation.results
        if turn.step > last.step and turn.last and not turn.calls and not news & _terms(turn.text):
            fit = situation.best_unused(turn.tools)
            relayed = turn.agent != last.agent and news & _terms(situation.request)
            # Where the result is an argument for another tool, the fault is in not calling that.
            if (own and not (fit and fit.led)) or relayed:
                source = f"the result of `{last.name}`" if own else "the message that you were given"
                yield Symptom(
                    step=turn.step,
                    category="plan-action-mismatch",
                    rule="dropped-result",
                    evidence=f"The reply {quoted(turn.text, 80)} has nothing of what `{last.name}` returned.",
                    instruction=f"Answer from {source}. Copy its names and numbers exactly.",
                    confidence=0.55,
                )


def _terms(text: str) -> set[str]:
    return words(text) | supported_by(text) - {""}


DETECTORS = (skipped_tools, unfollowed_links, unsupported_values, dropped_results)
