"""Plan-action mismatch: values that an agent states or passes to a tool, and that nothing it was given supports."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import Event, Heard, Result, Turn
from symrepl._diagnose.symptoms.next_call import Situation, situations
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import prose, quoted, sentence_at
from symrepl._diagnose.symptoms.values import Value, follows_from, supported_by, values
from symrepl._trace import ToolCall, as_text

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
