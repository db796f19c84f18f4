"""Constraint violation: a turn that is not what the agent was told, or is able, to give."""

import re
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.calls import bad_calls, calls_as_text
from symrepl._diagnose.symptoms.events import Event, Heard, Turn
from symrepl._diagnose.symptoms.handoffs import dropped_constraints
from symrepl._diagnose.symptoms.next_call import Situation, situations
from symrepl._diagnose.symptoms.stated import broken_formats, broken_tool_rules
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import prose, quoted, sentence_at

_PLACEHOLDER = re.compile(
    r"""[\[<](?:insert|your|enter|placeholder)\b[^\]>\n]{0,40}[\]>](?!\()
    |[\[<{](?:[a-z]+[ _]){0,2}(?:name|id|number|date|value|here|amount|address|status|answer)[\]>}](?!\()
    |\b(?:your_\w{1,30}|path[/_]to[/_]\w+|lorem\ ipsum|(?-i:TODO|TBD|X{3,}))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_MADE_UP = re.compile(
    r"\b(?:placeholder|hypothetical|simulated?|dummy|mock|made-up|synthetic) "
    r"(?:\w+ )?(?:data|values?|results?|list|numbers?)"
    r"|\breplace (?:this |these )?with (?:the |your )?(?:actual|real)\b",
    re.IGNORECASE,
)
_ASKING = re.compile(
    r"\b(?:(?:could|can|would) you (?:please )?|please |I need you to )"
    r"(?:provide|tell|give|share|specify|clarify|confirm|send)\b|^(?:what|which) [^.\n]{1,120}\?\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_CUT_OFF = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})


def placeholders(events: Sequence[Event]) -> Iterator[Symptom]:
    """A stand-in where a real value is due."""
    for turn, situation in situations(events):
        for text in (turn.text, *map(str, turn.calls)):
            match = _MADE_UP.search(text) or _PLACEHOLDER.search(prose(text))
            if match and match[0] not in situation.request:
                yield Symptom(
                    step=turn.step,
                    category="constraint-violation",
                    rule="placeholder",
                    evidence=f"The agent wrote {quoted(match[0])} where a real value is due.",
                    instruction=_fetch(turn, situation) or "Use only real values from the task and the results.",
                    confidence=0.75 if turn.inputs_known else 0.5,
                    quote=sentence_at(text, text.find(match[0])),
                )
                break


def questions_for_answers(events: Sequence[Event]) -> Iterator[Symptom]:
    """A request to the user that nobody is there to answer."""
    last_heard = max((event.step for event in events if isinstance(event, Heard)), default=0)
    for turn, situation in situations(events):
        unanswered = turn.last and (turn.step >= last_heard or bool(turn.tools))
        if unanswered and not turn.acts and turn.inputs_known and (match := _ASKING.search(turn.text)):
            quote = sentence_at(turn.text, match.start())
            yield Symptom(
                step=turn.step,
                category="constraint-violation",
                rule="asks-instead",
                evidence=f"The agent asked {quoted(quote)} where a result was due.",
                instruction=_fetch(turn, situation) or "Do not ask a question. Answer from what you have.",
                confidence=0.6,
                quote=quote,
            )


def unfinished_replies(events: Sequence[Event]) -> Iterator[Symptom]:
    """A reply that ran into the token limit, or holds nothing."""
    for turn, situation in situations(events):
        if (turn.stop_reason or "").lower() in _CUT_OFF:
            yield Symptom(
                step=turn.step,
                category="constraint-violation",
                rule="cut-off",
                evidence=f"The reply was cut off at the token limit, after {quoted(turn.text[-60:])}.",
                instruction=_fetch(turn, situation) or "Give a short, complete reply. Do not repeat yourself.",
                confidence=0.7,
                quote=turn.text[-60:],
            )
        elif turn.final and not turn.calls and not turn.text.strip() and turn.stop_reason:
            yield Symptom(
                step=turn.step,
                category="constraint-violation",
                rule="empty-reply",
                evidence=f"The last reply is empty; it stopped with {quoted(turn.stop_reason)}.",
                instruction=_fetch(turn, situation) or "Give your answer now, from the results you have.",
                confidence=0.7,
            )


def _fetch(turn: Turn, situation: Situation) -> str | None:
    fit = situation.best_unused(turn.tools)
    return situation.call_now(fit.tool) if fit and (fit.asked or fit.led) else None


DETECTORS = (
    bad_calls,
    calls_as_text,
    broken_formats,
    broken_tool_rules,
    dropped_constraints,
    placeholders,
    questions_for_answers,
    unfinished_replies,
)
