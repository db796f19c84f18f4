"""Where the values in a run's answer first appeared."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from symrepl._diagnose.symptoms.events import CODE, Event, Heard, Result, Turn
from symrepl._diagnose.symptoms.text import prose, sentence_at
from symrepl._diagnose.symptoms.values import values
from symrepl._trace import Trace, as_text

Source = Literal["agent", "tool", "code", "instructions"]
# A capital shows a name only inside a sentence.
_NAME = re.compile(r"""[a-z,;:] [*"“]*([A-Z][a-z][A-Za-z]+)\b""")
_WORD = re.compile(r"[^\W\d_]{3,}")
_SHORT_ANSWER = 8
"""Words. So short a result is the answer itself, and no text about it."""
_CLOSING = 4
"""How many of a log's last messages may hold its answer."""


class Origin(NamedTuple):
    """A step in which some of the answer's values first appear."""

    step: int
    source: Source
    author: int
    """The step that wrote the code or made the call; else the same step."""
    share: float
    """How much of what the answer states, beyond the task, is new here."""
    value: str
    quote: str
    is_answer: bool
    """Whether the value is known to matter: the check's reason names it, or the answer holds little else."""
    is_relied_on: bool
    """Whether a third or more of the later turns repeat it, or a model gave it as the last word."""


def answer_origins(trace: Trace, events: Sequence[Event]) -> list[Origin]:
    """In step order. A conversation has no one answer, so there only what the check's reason names is traced."""
    said = [event.text for event in events if isinstance(event, Heard) and event.agent is None]
    # In a log where no user speaks, the first message hands the task to the team.
    said += [step.text for step in trace.steps[:1] if step.kind == "message"]
    given = {key for text in said for key in _mentions(text)}
    errors = {event.text.strip() for event in events if isinstance(event, Result) and event.error}
    answers = ((answer, _stated(answer) - given) for answer in _answers(trace, events) if answer not in errors)
    answer, stated = next((pair for pair in answers if pair[1]), ("", set[str]()))
    if blamed := stated & _stated(trace.reason or "", names_only=True):
        stated = blamed
    elif last_request(events):
        return []
    is_answer = bool(blamed) or len(answer.split()) <= _SHORT_ANSWER
    origins, unseen = [], set(stated)
    for at, event in enumerate(events):
        if not unseen:
            break
        source, claims = _claims(event, trace)
        if new := {key: found for key, found in _mentions(claims).items() if key in unseen}:
            key = min(new, key=str.isalpha)
            later = [key in _mentions(turn.text) for turn in events[at + 1 :][:50] if isinstance(turn, Turn)]
            result = event if isinstance(event, Result) else None
            origins.append(
                Origin(
                    step=event.step,
                    source=source,
                    author=result.asked_at if result and result.asked_at is not None else event.step,
                    share=len(new) / len(stated),
                    value=new[key][0],
                    quote=sentence_at(claims, new[key][1]),
                    is_answer=is_answer,
                    is_relied_on=3 * sum(later) >= len(later) if later else trace.steps[event.step].kind == "model",
                )
            )
        unseen.difference_update(_mentions(event.text))
    return origins


def last_request(events: Sequence[Event]) -> int:
    """The step at which a user last spoke to an agent that had answered before; 0 where none did."""
    latest, answered = 0, set[str | None]()
    for event in events:
        if isinstance(event, Turn) and not event.calls:
            answered |= {event.agent, None}
        # With several agents, what one hears as its user's words is often another's.
        elif isinstance(event, Heard) and not event.system and event.agent in answered:
            latest = event.step if event.agent is None or len(answered - {None}) <= 1 else latest
    return latest


def _claims(event: Event, trace: Trace) -> tuple[Source, str]:
    if isinstance(event, Result):
        return "code" if event.name == CODE else "tool", event.text
    if isinstance(event, Turn):
        return "agent", prose(event.text)  # A constant in code is no claim.
    instructs = isinstance(event, Heard) and event.system and trace.steps[event.step].kind == "model"
    return "instructions", event.text if instructs else ""


def _answers(trace: Trace, events: Sequence[Event]) -> Iterator[str]:
    """The result. A log whose result is only its last message may have given the answer before it took its leave."""
    yield (result := as_text(trace.result))
    closing = [event.text.strip() for event in events if isinstance(event, Turn | Result)][: -_CLOSING - 1 : -1]
    if all(step.kind == "message" for step in trace.steps) and any(text.startswith(result) for text in closing):
        yield from closing


def _stated(answer: str, names_only: bool = False) -> set[str]:
    is_short = len(answer.split()) <= _SHORT_ANSWER // 2 and not (names_only or answer.isupper() or values(answer))
    is_short &= " " not in answer.strip() or not answer.rstrip().endswith((".", "!", "?"))  # A sentence is no value.
    words = {word.lower() for word in (_WORD if is_short else _NAME).findall(answer)}
    return words | {value.key for value in values(answer) if len(value.key) > 1}  # A single digit turns up anywhere.


def _mentions(text: str) -> dict[str, tuple[str, int]]:
    """Each value and word, as it is first written and where."""
    found: dict[str, tuple[str, int]] = {}
    for value in values(text):
        found.setdefault(value.key, (value.text, value.position))
    for word in _WORD.finditer(text):
        found.setdefault(word[0].lower(), (word[0], word.start()))
    return found
