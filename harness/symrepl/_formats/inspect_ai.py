"""Inspect's evaluation logs. A sample's `target`, its metadata and what the scorers wrote stay out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from symrepl._base.errors import SymreplError
from symrepl._formats.conversation import Conversation, final_answer
from symrepl._formats.messages import read_tools
from symrepl._formats.values import (
    Fields,
    digest,
    first,
    first_moment,
    number,
    objects,
    required_objects,
    since,
    usage,
    word,
)
from symrepl._providers.content import role_of
from symrepl._providers.loose import mapping
from symrepl._trace import Json, Message, Outcome, Step, ToolCall, Trace, Usage, as_text

_ATTACHMENT = ("attachment://", "tc://")
_VALUES = {"c": 1, "yes": 1, "true": 1, "p": 0.5, "i": 0, "n": 0, "no": 0, "false": 0}
"""Inspect's own: correct, partly correct, incorrect, no answer."""


def recognises(record: Fields) -> bool:
    return "task" in mapping(record.get("eval")) and any(key in record for key in ("samples", "plan", "status"))


def runs_in(record: Fields) -> list[Fields]:
    return [{**sample, "eval": record["eval"]} for sample in objects(record.get("samples"))] or [record]


def read(record: Fields, source: str) -> Trace:
    if "epoch" not in record:
        raise SymreplError("this log of Inspect's holds no sample. Wait for one, or run without --no-log-samples.")
    earlier = mapping(record.get("transcript"))
    attached = mapping(record.get("attachments") or earlier.get("content"))
    events = [
        _resolved(_without_prompts(each), attached) for each in objects(record.get("events") or earlier.get("events"))
    ]
    entries = [_resolved(entry, attached) for entry in required_objects(record, "messages")]
    evaluation, began = mapping(record["eval"]), first_moment(events)
    steps = _steps(entries, _Events(events, began, {word(entry.get("id")) for entry in entries}), evaluation)
    sample, given = word(record.get("id")), _resolved(record.get("input"), attached)
    asked = [_message(entry).text for entry in objects(given) if entry.get("role") == "user"]
    error = as_text(mapping(record.get("error")).get("message")) or None
    limit = word(mapping(record.get("limit")).get("type"))
    return Trace(
        id=word(record.get("uuid")) or f"{sample}-epoch{word(record.get('epoch'))}-{digest(entries)}",
        source=source,
        steps=steps,
        format="inspect",
        task=asked[-1] if asked else as_text(given),
        outcome=_outcome(record, error),
        result=_resolved(mapping(record.get("output")).get("completion"), attached) or final_answer(steps),
        error=error or (f"The sample reached its {limit} limit." if limit else None),
        task_id=sample or None,
        entry=word(evaluation.get("task")),
        started=began,
    )


class _Events:
    """What a sample's events add to its messages: each reply's tokens and tools, and what sub-agents said."""

    def __init__(self, events: list[Fields], began: float | None, in_messages: set[str]) -> None:
        self._spans = {word(event.get("id")): event for event in events if event.get("event") == "span_begin"}
        self._by_reply = defaultdict[str, list[dict[str, Json]]](list)
        self.inside_tool = defaultdict[str, list[Step]](list)
        """By the id of the tool call that ran the sub-agent."""
        # A tool's event follows the beginning of its span.
        calls = {word(span.get("id")): word(e.get("id")) for span, e in pairwise(events) if e.get("event") == "tool"}
        for event in events:
            choice = next(iter(objects(mapping(event.get("output")).get("choices"))), {})
            above = list(self._above(event))
            if event.get("event") != "model" or not choice or any("score" in word(s.get("type")) for s in above):
                continue
            said, agents = mapping(choice.get("message")), [s for s in above if s.get("type") in ("agent", "handoff")]
            facts: dict[str, Json] = {
                "name": word(mapping(event.get("output")).get("model") or event.get("model")),
                "agent": word(agents[0].get("name")) if agents else None,
                "tools": read_tools(event.get("tools")),
                "usage": _usage(mapping(mapping(event.get("output")).get("usage"))),
                "stop_reason": word(choice.get("stop_reason")) or None,
                "started": since(began, event.get("timestamp")),
            }
            tools = [word(span.get("id")) for span in above if span.get("type") == "tool"]
            if tools and word(said.get("id")) not in in_messages:
                reply, call = _message(said), calls.get(tools[-1], "")
                self.inside_tool[call].append(Step(index=0, kind="message", output=str(reply), reply=reply, **facts))
            else:
                self._by_reply[word(said.get("id")) or str(_message(said))].append(facts)

    def facts_of(self, entry: Fields) -> dict[str, Json]:
        found = self._by_reply[word(entry.get("id")) or str(_message(entry))]
        return found.pop(0) if found else {}

    def _above(self, event: Fields) -> Iterator[Fields]:
        """The spans round an event, from the nearest. A damaged log may have a circle of them."""
        name = word(event.get("span_id"))
        for _ in self._spans:
            if (span := self._spans.get(name)) is None:
                return
            yield span
            name = word(span.get("parent_id"))


def _steps(entries: list[Fields], events: _Events, evaluation: Fields) -> tuple[Step, ...]:
    steps: list[Step] = []
    conversation = Conversation("assistant", steps)
    for entry in entries:
        said = _message(entry)
        if said.role == "assistant":
            model = word(entry.get("model") or evaluation.get("model"))
            conversation.add_reply(said, **{"name": model, **events.facts_of(entry)})
        elif said.role == "tool":
            for inner in events.inside_tool.pop(said.tool_call_id or "", ()):
                conversation.add(replace(inner, agent=inner.agent or said.name))
            conversation.add_result(said)
        elif said.role == "user" and entry.get("source") == "operator":
            conversation.add_human(said)
        else:
            conversation.tell(said)
    conversation.end()
    return tuple(steps)


def _message(entry: Fields) -> Message:
    content = entry.get("content")
    parts = objects(content) if isinstance(content, list) else [{"text": content}]
    error = as_text(mapping(entry.get("error")).get("message") or entry.get("tool_error"))
    texts = (as_text(first(part, "text", "result")) for part in parts)
    thoughts = (as_text(part.get("summary" if part.get("redacted") else "reasoning")) for part in parts)
    return Message(
        role_of(entry.get("role")),
        "\n".join(dict.fromkeys(filter(None, (*texts, error)))),
        name=word(entry.get("function")) or None,
        tool_calls=tuple(
            ToolCall(word(call.get("id")), word(call.get("function")), call.get("arguments"))
            for call in objects(entry.get("tool_calls"))
        ),
        tool_call_id=word(entry.get("tool_call_id")) or None,
        is_error=bool(error),
        images=tuple(filter(None, (word(part.get("image")) for part in parts))),
        thinking="\n".join(filter(None, thoughts)),
    )


def _outcome(sample: Fields, error: str | None) -> Outcome:
    """Passed where every scorer gave full marks. A score on another scale than 0 to 1 says nothing."""
    scores = objects([*mapping(sample.get("scores")).values(), sample.get("score")])
    marks = [_VALUES.get(word(score.get("value")).lower(), number(score.get("value"))) for score in scores]
    known = [mark for mark in marks if mark is not None and 0 <= mark <= 1]
    if known:
        return "failed" if min(known) < 1 else "passed" if len(known) == len(marks) else "unknown"
    return "unknown" if error is None else "incomplete" if "CancelledError" in error else "failed"


def _usage(counts: Fields) -> Usage | None:
    """Inspect counts the tokens that touch a cache apart from the rest."""
    read = [number(counts.get(f"input_tokens{part}")) or 0 for part in ("", "_cache_read", "_cache_write")]
    return usage(sum(read), counts.get("output_tokens"), *read[1:])


def _without_prompts(event: Fields) -> Fields:
    """They repeat the messages, and are most of a log."""
    return {key: value for key, value in event.items() if key not in ("input", "call", "changes", "state")}


def _resolved(value: Json, attached: Mapping[str, Json]) -> Json:
    """Long texts are stored once, and named where they occur."""
    if isinstance(value, dict):
        return {key: _resolved(item, attached) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attached) for item in value]
    is_name = isinstance(value, str) and value.startswith(_ATTACHMENT)
    return attached.get(value.partition("://")[2], value) if is_name else value
