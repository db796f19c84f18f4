"""SWE-agent's trajectories. Each action is a model step and the tool step that ran it."""

from dataclasses import replace
from itertools import takewhile

from symrepl._formats.conversation import Conversation
from symrepl._formats.messages import read_message
from symrepl._formats.values import Fields, digest, first, objects, parsed, required_objects, word
from symrepl._providers.loose import mapping
from symrepl._trace import Message, Step, ToolCall, Trace, as_text


def recognises(record: Fields) -> bool:
    turns = objects(record.get("trajectory"))
    return "action" in turns[0] if turns else {"trajectory", "history", "info"} <= record.keys()


def read(record: Fields, source: str) -> Trace:
    history, info = objects(record.get("history")), mapping(record.get("info"))
    config = mapping(parsed(record.get("replay_config")))
    opening = list(takewhile(lambda entry: not _is_reply(entry), history))
    # Only `history` has the tool calls, and it leaves out replies that could not be parsed.
    replies: dict[str, list[Fields]] = {}
    for entry in filter(_is_reply, reversed(history)):
        replies.setdefault(as_text(entry.get("action")).strip(), []).append(entry)

    steps: list[Step] = []
    conversation = Conversation(next(filter(None, (word(entry.get("agent")) for entry in history)), "main"), steps)
    conversation.tell(*(message for entry in opening for message in read_message(entry)))
    model = word(mapping(mapping(config.get("agent")).get("model")).get("name"))
    for turn in required_objects(record, "trajectory"):
        action = as_text(turn.get("action")).strip()
        said = read_message(replies[action].pop()) if replies.get(action) else ()
        reply = said[-1] if said else Message("assistant", as_text(first(turn, "response", "thought")))
        conversation.add(Step(index=0, kind="model", name=model, reply=reply))
        if action:
            call = reply.tool_calls[0] if reply.tool_calls else ToolCall("", action.split()[0], {"command": action})
            seen = Message("tool" if reply.tool_calls else "user", as_text(turn.get("observation")))
            conversation.add_run(call, replace(seen, tool_call_id=call.id or None))

    status = word(info.get("exit_status"))
    asked = [entry for entry in opening if entry.get("role") == "user" and not entry.get("is_demo")]
    return Trace(
        id=f"swe-agent-{digest([step.output for step in steps], opening)}",
        source=source,
        steps=tuple(steps),
        format="swe-agent",
        task=next((message.text for entry in reversed(asked) for message in read_message(entry)), ""),
        # Whether a submitted patch is right is not in the file.
        outcome="unknown" if status else "incomplete",
        result=info.get("submission"),
        error=f"The run ended with {status}." if status not in ("", "submitted") else None,
        task_id=word(record.get("instance_id") or mapping(config.get("problem_statement")).get("id")) or None,
    )


def _is_reply(entry: Fields) -> bool:
    return entry.get("role") == "assistant" and not entry.get("is_demo")
