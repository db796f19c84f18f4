"""A run's tool calls, and the signs that it gives of which tools change something. No tool's name plays a part."""

import contextlib
import copy
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from symrepl._diagnose.symptoms.events import Heard, Result, read_events
from symrepl._diagnose.symptoms.values import values
from symrepl._trace import Json, Trace, as_text
from symrepl._trace.graph import dependencies

Sign = Literal["reads", "writes"]
_PROSE_WORDS = 6
"""No two runs word a text of this length alike, so such an argument does not tell calls apart."""
_RECORD = 200
"""A result of this many characters describes what the call did, and is more than an "ok"."""
_DEEPEST = 20


@dataclass(frozen=True, slots=True)
class Action:
    """One tool call."""

    tool: str
    arguments: Json
    step: int
    """The step that asked for it, or its own where no model did."""
    key: str
    """Equal for calls that differ only in prose, in the order of a list or in a number's spelling."""
    record: int | None
    """A hash of a long result. Two spellings of a call that left the same record did the same."""


class Actions:
    """What one run did with its tools, without the rest of its text."""

    def __init__(self, trace: Trace) -> None:
        events = read_events(trace, dependencies(trace))
        results = [event for event in events if isinstance(event, Result) and event.is_tool_call]
        good = [result for result in results if not result.error]
        self.id = trace.id
        self.effects = {result.name: result.effect for result in results}
        self.signs = set(_signs(good))
        self.failed = [_action(result) for result in results if result.error]
        self._done: dict[str, Action] = {}
        for action in map(_action, good):
            self._done.setdefault(action.key, action)
        self.done = list(self._done.values())
        """The distinct calls that went through, in order."""
        often = (tool for tool, calls in Counter(each.tool for each in self.done).items() if calls > 2)
        self.signs |= {(tool, "reads") for tool in often if (tool, "writes") not in self.signs}
        self._records = {(action.tool, action.record) for action in self.done if action.record}
        self._named = _identifiers(event.text for event in events if isinstance(event, Heard) and not event.system)
        self._used = self._named | _identifiers(as_text(result.arguments) for result in results)

    def has(self, action: Action) -> bool:
        return action.key in self._done or (action.tool, action.record) in self._records

    def by_tool(self) -> "Actions":
        """The same run, where any two calls of one tool are the same call."""
        loose = copy.copy(self)
        loose._done = {each.tool: replace(each, key=each.tool, record=None) for each in reversed(self.done)}
        loose.done = sorted(loose._done.values(), key=lambda each: each.step)
        return loose

    def shares_subject(self, other: "Actions") -> bool:
        """False where each run's user names ids that the other run never meets."""
        return not (self._named and other._named) or bool(self._named & other._used or other._named & self._used)


def canonical(value: Json, depth: int = 0) -> str:
    if isinstance(value, dict) and depth < _DEEPEST:
        fields = (f"{name}:{canonical(each, depth + 1)}" for name, each in value.items() if each is not None)
        return "{" + ",".join(sorted(fields)) + "}"
    if isinstance(value, list) and depth < _DEEPEST:
        return "[" + ",".join(sorted(canonical(each, depth + 1) for each in value)) + "]"
    if isinstance(value, str):
        return "…" if depth and len(value.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS else value.strip()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _action(result: Result) -> Action:
    step = result.step if result.asked_at is None else result.asked_at
    record = hash(result.text) if len(result.text) >= _RECORD else None
    return Action(result.name, result.arguments, step, _key(result), record)


def _key(result: Result) -> str:
    return result.name + canonical(result.arguments or {})


def _identifiers(texts: Iterable[str]) -> set[str]:
    found = (value for text in texts for value in values(text))
    return {value.key for value in found if value.kind != "date" and len(value.key) > 4 and "." not in value.key}


def _signs(results: Sequence[Result]) -> Iterator[tuple[str, Sign]]:
    given = [set(_leaves(result.arguments)) for result in results]
    last_given = {value: at for at, leaves in enumerate(given) for value in leaves}
    seen, records, last_call = set[str](), dict[tuple[object, ...], Json](), dict[str, int]()
    for at, result in enumerate(results):
        value = _parsed(result.text)
        leaves = list(_leaves(value))
        subject = (*value, *leaves[:1]) if isinstance(value, dict) and len(value) > 2 else None
        before = last_call.get(_key(result), at)
        if subject and subject[-1] in given[at] and records.get(subject, value) != value and before == at:
            yield result.name, "writes"  # It gave back a record that the run had seen, now altered.
        elif subject and len(given[at].intersection(leaves)) > 3:
            yield result.name, "writes"  # It gave back a record that is made of its arguments.
        elif isinstance(value, list) or any(last_given.get(leaf, 0) > at for leaf in set(leaves) - seen - given[at]):
            yield result.name, "reads"  # It found things, or something that a later call was given.
        elif at - before > 1:
            yield result.name, "reads"  # It was asked again, after other calls.
            if at - before == 2 and results[before].text != result.text:
                yield results[at - 1].name, "writes"  # Only this call can have changed the answer.
        seen.update(leaves, given[at])
        last_call[_key(result)] = at
        if subject:
            records[subject] = value


def _parsed(text: str) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _leaves(value: Json) -> Iterator[str]:
    """The texts in a value that are long enough to name something."""
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict | list):
            waiting += reversed(each.values() if isinstance(each, dict) else each)
        elif isinstance(each, str) and len(each) > 2:
            yield each
