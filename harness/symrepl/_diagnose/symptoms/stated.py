"""Constraint violation: turns that break what the instructions or the task state."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from symrepl._diagnose.symptoms.events import Event, Heard, Result, Turn
from symrepl._diagnose.symptoms.next_call import call_now
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import CODE_BLOCK, quoted, sentence_at

_COUNTS = {"a single": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "ten": 10}
_COUNT = rf"(\d{{1,6}}|{'|'.join(_COUNTS)})"
_UNITS = {
    "word": r"\S+",
    "sentence": r"[.!?]+(?=\s+[A-Z])|\S$",
    "line": r"[^\n]*\S[^\n]*",
    "character": r"(?s:.)",
}
_REPLY = r"\b(?:answer|reply|respond|return|output|give|write|summari[sz]e|keep)\b[^.\n]{0,40}?"
_JSON = re.compile(rf"{_REPLY}\b(?:in|as|with|only|valid) (?:an? |valid |pure )*JSON\b|\bJSON only\b", re.I)
_NUMBER = re.compile(
    rf"{_REPLY}\b(?:(?:only|just) (?:with )?(?:the|an?) (?:number|integer)\b(?! of)"
    r"|(?:number|integer|digits) (?:only|alone))",
    re.I,
)
_LIMIT = re.compile(
    rf"(?:{_REPLY}\b(?:in|with|exactly|only|under|within)|\b(?:at most|no more than|maximum of)) {_COUNT} "
    rf"({'|'.join(_UNITS)})s?\b",
    re.I,
)
_TOOL_RULE = re.compile(
    r"\b(never|do not|don't|must not|always|must)(?: first)? "
    r"(?:call|use|run|invoke) (?:the )?(?:tool )?[`'\"]?([\w-]+)",
    re.I,
)
_CONDITIONAL = re.compile(
    r"\b(?:if|unless|until|when|without|except|twice|again|more than|for|on|with"
    r"|before(?! (?:you )?(?:answer|repl|respon)))\b",
    re.I,
)


class _Format(NamedTuple):
    stated: str
    instruction: str
    holds: Callable[[str], bool]


def broken_formats(events: Sequence[Event]) -> Iterator[Symptom]:
    """An answer that is not in the stated form. A user's wish lasts until that user speaks again."""
    formats: defaultdict[tuple[str | None, bool], list[_Format]] = defaultdict(list)
    for event in events:
        if isinstance(event, Heard):
            formats[event.agent, event.system] = list(_formats(event.text))
        elif isinstance(event, Turn) and not event.calls and event.text.strip():
            # What everyone heard binds only the turn that ends the run.
            hearers = dict.fromkeys([event.agent, None] if event.final else [event.agent])
            due = [form for who in hearers for system in (True, False) for form in formats[who, system]]
            if broken := next((form for form in due if not form.holds(event.text.strip())), None):
                yield Symptom(
                    step=event.step,
                    category="constraint-violation",
                    rule="broken-format",
                    evidence=f"The agent was told {quoted(broken.stated)} and replied {quoted(event.text)}.",
                    instruction=broken.instruction,
                    confidence=0.8 if event.inputs_known else 0.4,
                )


def broken_tool_rules(events: Sequence[Event]) -> Iterator[Symptom]:
    """A call after "never call X", or an answer without one after "always call X"."""
    banned: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
    demanded: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
    called: set[str] = set()
    for event in events:
        if isinstance(event, Heard):
            for demands, name, sentence in _tool_rules(event.text):
                (demanded if demands else banned)[event.agent][name] = sentence
        elif isinstance(event, Result):
            called.add(event.name)
        elif isinstance(event, Turn):
            for call in event.calls:
                if stated := banned[event.agent].get(call.name) or banned[None].get(call.name):
                    instruction = f"Do not call the tool `{call.name}`. Go on without it."
                    yield _tool_rule(event, "forbidden-call", stated, f"called `{call.name}`", instruction)
            for name in (tool.name for tool in event.tools if not event.calls and tool.name not in called):
                if stated := demanded[event.agent].get(name) or demanded[None].get(name):
                    yield _tool_rule(event, "required-call", stated, "answered without it", call_now(name))


def _tool_rules(text: str) -> Iterator[tuple[bool, str, str]]:
    """Whether each rule demands or bans, its tool and its sentence; none that has a condition."""
    for match in _TOOL_RULE.finditer(text):
        if not _CONDITIONAL.search(sentence := sentence_at(text, match.start())):
            yield match[1].lower() in ("always", "must"), match[2], sentence


def _tool_rule(turn: Turn, rule: str, stated: str, deed: str, instruction: str) -> Symptom:
    return Symptom(
        step=turn.step,
        category="constraint-violation",
        rule=rule,
        evidence=f"The agent was told {quoted(stated)} and {deed}.",
        instruction=instruction,
        confidence=0.85,
    )


def _formats(text: str) -> Iterator[_Format]:
    if match := _JSON.search(text):
        yield _Format(sentence_at(text, match.start()), "Reply with valid JSON and nothing else.", _is_json)
    if match := _NUMBER.search(text):
        yield _Format(sentence_at(text, match.start()), "Reply with the number only, and no words.", _is_number)
    if match := _LIMIT.search(text):
        most, unit = _COUNTS.get(match[1].lower()) or int(match[1]), match[2].lower()
        yield _Format(
            sentence_at(text, match.start()),
            f"Reply with one {unit} only." if most == 1 else f"Reply in at most {most} {unit}s.",
            lambda answer: len(re.findall(_UNITS[unit], answer)) <= most,
        )


def _is_json(answer: str) -> bool:
    fenced = CODE_BLOCK.fullmatch(answer)
    try:
        json.loads(fenced[2] if fenced else answer)
    except (ValueError, RecursionError):
        return False
    return True


def _is_number(answer: str) -> bool:
    return re.fullmatch(r"[-+]?\.?\d[\d,.]*", answer) is not None
