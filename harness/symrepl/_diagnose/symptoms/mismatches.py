"""Plan-action mismatch: what an agent says does not square with what it did and got."""

import re
from collections import deque
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import CODE, Event, Heard, Result, Turn
from symrepl._diagnose.symptoms.next_call import Fit, Situation, call_now, required, situations
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import prose, quoted, sentence_at, words
from symrepl._diagnose.symptoms.values import Value, follows_from, supported_by, values
from symrepl._trace import ToolCall, as_text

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


_SMALL = 12
"""Whole numbers up to this are counts and list marks more often than facts."""
_OPERANDS = 24
_WORD_WITH_DIGIT = re.compile(r"[A-Za-z][a-z_-]+\d[a-z_]*|\d+(?:-[a-z]+|-\d+)+")
_RELATIVE_DATE = re.compile(
    r"\b(?:today|tomorrow|yesterday|(?:next|last|this) (?:\w*day|week|month|quarter|year)"
    r"|(?:days?|weeks?) (?:after|before|later|earlier))\b",
    re.IGNORECASE,
)
_CONFIDENCE = {"id": 0.85, "date": 0.5, "number": 0.55}
_USE_GIVEN = "Use only values that stand in the task or in a tool's result, and copy them exactly."


def unsupported_values(events: Sequence[Event]) -> Iterator[Symptom]:
    """The turn where such a value first appears, and the final answer if it repeats one."""
    known = _Known()
    turns = situations(events)
    for event in events:
        if not isinstance(event, Turn):
            known.learn(event)
            continue
        turn, situation = next(turns)
        if not turn.inputs_known or turn.agent in known.saw_images or None in known.saw_images:
            continue
        for call in (*turn.calls, None):
            text = as_text(call.arguments) if call else prose(turn.text)
            repeated = [value for value in values(text) if value.key in known.invented]
            if new := known.check(text, turn.step):
                value = max(new, key=lambda value: _CONFIDENCE[value.kind])
                yield _unsupported(turn, situation, call, value, sentence_at(text, value.position))
            elif repeated and turn.final and (origin := known.invented[repeated[0].key]) < turn.step:
                yield Symptom(
                    step=turn.step,
                    category="plan-action-mismatch",
                    rule="unsupported-value",
                    evidence=f"{quoted(repeated[0].text)} comes from step {origin}, which had no source.",
                    instruction=_USE_GIVEN,
                    confidence=_CONFIDENCE[repeated[0].kind],
                    inherited=True,
                    quote=sentence_at(text, repeated[0].position),
                )


class _Known:
    """The values that have come into the run from outside, and those that an agent made up."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._operands: deque[float] = deque(maxlen=_OPERANDS)
        self._dates_are_relative = False
        self.invented: dict[str, int] = {}
        self.saw_images: set[str | None] = set()

    def learn(self, event: Event) -> None:
        text = event.text
        if isinstance(event, Heard) and event.images:
            self.saw_images.add(event.agent)
        if isinstance(event, Heard) and not event.system and _RELATIVE_DATE.search(text):
            self._dates_are_relative = True
        if isinstance(event, Result):
            # The program's own arguments are facts; a result that only echoes the model's confirms nothing.
            text += f" {event.error or ''} {as_text(event.arguments) if event.asked_at is None else ''}"
            if event.own_step:
                for key in supported_by(event.text) - supported_by(as_text(event.arguments)):
                    self.invented.pop(key, None)
        self._keys |= supported_by(text)
        self._operands.extend(float(value.key) for value in values(text) if value.kind == "number")

    def check(self, text: str, step: int) -> list[Value]:
        """The values of `text` that are new and follow from nothing known."""
        new = []
        for value in values(text):
            if value.key not in self._keys and not self._trivial_or_derived(value):
                new.append(value)
                self.invented[value.key] = step
            self._keys.add(value.key)
            if value.kind == "number" and float(value.key) not in self._operands:
                self._operands.append(float(value.key))
        return new

    def _trivial_or_derived(self, value: Value) -> bool:
        if value.kind == "date":
            return self._dates_are_relative
        if value.kind == "id":
            # Such as "v2", "file1" and "24-hour".
            return len(value.key) < 3 or _WORD_WITH_DIGIT.fullmatch(value.text) is not None
        number = float(value.key)
        return (number <= _SMALL and number.is_integer()) or follows_from(number, self._operands)


def _unsupported(turn: Turn, situation: Situation, call: ToolCall | None, value: Value, quote: str) -> Symptom:
    instruction = _USE_GIVEN
    if call:
        tool = next((tool for tool in turn.tools if tool.name == call.name), None)
        fit = situation.best_unused([other for other in turn.tools if other is not tool])
        if tool and situation.arguments(tool):
            instruction = situation.call_now(tool)
        elif fit and situation.arguments(fit.tool):
            instruction = situation.call_now(fit.tool)
        else:
            instruction = f"Call the tool `{call.name}` only with values copied from the task or a tool's result."
    elif fitting := situation.fitting_call(turn.tools):
        instruction = fitting
    elif situation.results:
        instruction = f"Answer from the result of `{situation.results[-1].name}`. Copy its values exactly."
    where = f"The call to `{call.name}` has" if call else "The reply states"
    # An agent with no tools may be there to give what it knows, or to work something out.
    weight = 1.0 if turn.tools or situation.used else 0.6
    return Symptom(
        step=turn.step,
        category="plan-action-mismatch",
        rule="unsupported-value",
        evidence=f"{where} {quoted(value.text)}, which is in neither the task nor any result.",
        instruction=instruction,
        confidence=round(weight * _CONFIDENCE[value.kind], 2),
        quote=quote,
    )
