"""Where the values in a run's answer first appeared."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symrepl._diagnose.symptoms.events import CODE, Event, Result, Turn
from symrepl._diagnose.symptoms.text import prose, sentence_at
from symrepl._diagnose.symptoms.values import values
from symrepl._trace import Trace, as_text

_NAME = re.compile(r"\b[A-Z][a-z]{2,}\b")


class Origin(NamedTuple):
    share: float
    """How much of what the answer states, beyond the task, first appeared in this step."""
    example: str
    quote: str


def answer_origins(trace: Trace, events: Sequence[Event]) -> dict[int, Origin]:
    """The steps that brought in a number, id or date of the answer, or a name that a tool gave."""
    last_said = next((event.text for event in reversed(events) if isinstance(event, Turn)), "")
    answer = as_text(trace.result) or last_said
    stated = {value.key for value in values(answer)}
    results = (event.text for event in events if _from_tool(event))
    stated |= set(_NAME.findall(answer)) & {name for text in results for name in _NAME.findall(text)}
    stated -= {key for key, _, _ in _facts(trace.task)}

    origins = {}
    unseen = set(stated)
    for event in events:
        if not unseen:
            break
        # A constant in code is no claim, and a single digit turns up anywhere.
        claims = prose(event.text) if isinstance(event, Turn) else event.text if _from_tool(event) else ""
        new = {key: (text, at) for key, text, at in _facts(claims) if key in unseen and len(key) > 1}
        if new:
            example, position = next(iter(new.values()))
            origins[event.step] = Origin(len(new) / len(stated), example, sentence_at(claims, position))
        unseen.difference_update(key for key, _, _ in _facts(event.text))
    return origins


def _from_tool(event: Event) -> bool:
    return isinstance(event, Result) and event.own_step and event.name != CODE


def _facts(text: str) -> Iterator[tuple[str, str, int]]:
    yield from ((value.key, value.text, value.position) for value in values(text))
    yield from ((name[0], name[0], name.start()) for name in _NAME.finditer(text))
