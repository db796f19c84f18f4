"""Codex's session logs, or rollouts: a line for each item of OpenAI's Responses API, and events between them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from symrepl._formats.conversation import Conversation, final_answer
from symrepl._formats.messages import is_message, read_message
from symrepl._formats.values import (
    Fields,
    digest,
    first,
    first_moment,
    objects,
    parsed,
    since,
    usage,
    word,
)
from symrepl._providers.content import as_reply
from symrepl._providers.loose import mapping
from symrepl._trace import Json, Message, Step, Trace, Usage, as_text

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_NOT_TYPED = re.compile(r"\s*(?:<(\w+)[ >].*</\1>\s*$|# AGENTS\.md instructions)", re.DOTALL)
"""Context that the program sends in the user's role."""
_EXIT_CODE = re.compile(r"^(?:Exit code: |Process exited with code )(-?\d+)", re.MULTILINE)


def recognises(record: Fields) -> bool:
    """Early versions wrote bare items, after a line that describes the session."""
    is_early = record.keys() - {"git"} == {"id", "timestamp", "instructions"} or record.get("record_type") == "state"
    return is_early or (record.get("type") in _LINES and isinstance(record.get("payload"), dict))


def read(records: Sequence[Fields], source: str) -> Trace:
    about = next((_payload(line) for line in records if line.get("type", "session_meta") == "session_meta"), {})
    began = first_moment(records)
    steps: list[Step] = []
    conversation = Conversation(word(first(about, "agent_nickname", "agent_role")) or "codex", steps)
    told = as_text(mapping(about.get("base_instructions")).get("text") or about.get("instructions"))
    instructions = [Message("system", told)] if told else []
    conversation.tell(*instructions)
    events = [_payload(line) for line in records if line.get("type") == "event_msg"]
    typed = {word(event.get("message")) for event in events if event.get("type") == "user_message"}
    for entry in _entries(records):
        if isinstance(entry, _Turn):
            _add_turn(entry, conversation, began)
        elif entry.get("type") == "compacted":
            conversation.start_again()
            kept = objects(_payload(entry).get("replacement_history"))
            summary = [said for item in kept for said in read_message(item)]
            conversation.tell(*instructions, *summary or [Message("user", as_text(_payload(entry).get("message")))])
        else:
            _add_item(_payload(entry), conversation, typed, since(began, entry.get("timestamp")))
    conversation.end()
    ending = next((each for each in reversed(events) if each.get("type") in ("error", "agent_message")), {})
    return Trace(
        id=word(about.get("id")) or f"codex-{digest(records)}",
        source=source,
        steps=tuple(steps),
        format="codex",
        task=next((step.text for step in steps if step.kind == "human"), ""),
        result=final_answer(steps),
        error=as_text(ending.get("message")) if ending.get("type") == "error" else None,
        started=began,
        commit=word(mapping(about.get("git")).get("commit_hash")) or None,
        notes=tuple(_relatives(about, events)),
    )


@dataclass(slots=True)
class _Turn:
    """An unbroken stretch of items that the model made."""

    model: str
    timestamp: Json
    items: list[Fields] = field(default_factory=list)
    usage: Usage | None = None


def _entries(records: Sequence[Fields]) -> list[_Turn | Fields]:
    """Turns, and the lines between them. A turn's tokens are reported after it, and the report may be repeated."""
    entries, turns, model, reported = list[_Turn | Fields](), list[_Turn](), "", None
    for line in records:
        item, kind = _payload(line), word(line.get("type"))
        counts = mapping(item.get("info")) if item.get("type") == "token_count" else {}
        if kind == "turn_context":
            model = word(item.get("model")) or model
        elif counts and turns and counts.get("total_token_usage") != reported:
            reported, last = counts.get("total_token_usage"), mapping(counts.get("last_token_usage"))
            used = usage(*(last.get(f"{name}_tokens") for name in ("input", "output", "cached_input")))
            turns[-1].usage = turns[-1].usage or used
        elif kind == "event_msg" or not (kind in ("compacted", "response_item") or is_message(item)):
            continue
        elif item.get("role") == "assistant" or word(item.get("type")).endswith(("_call", "reasoning")):
            if not entries or not isinstance(entries[-1], _Turn):
                turns.append(_Turn(model, line.get("timestamp")))
                entries.append(turns[-1])
            turns[-1].items.append(item)
        else:
            entries.append(line)
    return entries


def _add_turn(turn: _Turn, conversation: Conversation, began: float | None) -> None:
    said = [message for item in turn.items for message in read_message(item)]
    conversation.add_reply(as_reply(said), name=turn.model, usage=turn.usage, started=since(began, turn.timestamp))
    for result in (message for message in said if message.role == "tool"):
        conversation.add_result(result)
    for search in (item for item in turn.items if item.get("type") == "web_search_call"):
        # The provider runs it, and keeps its result to itself.
        conversation.add_result(Message("tool", name="web_search", tool_call_id=word(search.get("id")) or None))


def _add_item(item: Fields, conversation: Conversation, typed: set[str], at: float | None) -> None:
    for said in read_message({"type": "function_call_output", **item} if "call_id" in item else item):
        if said.role == "tool":
            conversation.add_result(replace(said, is_error=said.is_error or _exit_code(said.text) != "0"), ended=at)
        elif said.role == "user" and (said.text.strip() in typed or not _NOT_TYPED.match(said.text)):
            conversation.add_human(said, started=at)
        else:
            conversation.tell(said)


def _exit_code(output: str) -> str:
    """It stands in a header, before what the command printed."""
    in_header = _EXIT_CODE.search(output[:500].partition("Output:")[0])
    return word(mapping(mapping(parsed(output)).get("metadata")).get("exit_code")) or (
        in_header[1] if in_header else "0"
    )


def _relatives(about: Fields, events: Sequence[Fields]) -> Iterator[str]:
    spawn = mapping(mapping(mapping(about.get("source")).get("subagent")).get("thread_spawn"))
    if parent := word(spawn.get("parent_thread_id")):
        yield f"This is a sub-agent of the session {parent}."
    for child in filter(None, (word(event.get("new_thread_id")) for event in events)):
        yield f"A sub-agent's steps are in the session {child}, a trace of its own."


def _payload(line: Fields) -> Fields:
    return mapping(line.get("payload")) or line
