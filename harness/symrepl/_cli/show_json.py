"""What `symrepl show --json` prints."""

from dataclasses import fields

from symrepl._engine.prices import estimate
from symrepl._trace import Json, Step, Trace
from symrepl._trace.conversations import Conversation, Turn, user_turns
from symrepl._trace.graph import dependencies

_NOT_SHOWN = ("arguments", "prompt", "new_messages", "tools", "reply", "stop_reason")
_STEP_FIELDS = ("input", *(field.name for field in fields(Step) if field.name not in _NOT_SHOWN))
_TRACE_FIELDS = tuple(field.name for field in fields(Trace) if field.name != "steps")


def trace_json(trace: Trace) -> Json:
    graph = dependencies(trace)
    steps = [
        step_json(step) | {"consumed": graph.consumed(step.index), "after": graph.after(step.index)}
        for step in trace.steps
    ]
    turns = [{"step": step, "text": said} for step, said in user_turns(trace)]
    return {name: getattr(trace, name) for name in _TRACE_FIELDS} | {
        "user_turns": turns,
        "cost": estimate(trace.steps),
        "steps": steps,
    }


def step_json(step: Step) -> Json:
    return {name: getattr(step, name) for name in _STEP_FIELDS} | {
        "tool_calls": step.reply.tool_calls if step.reply else ()
    }


def conversation_json(conversation: Conversation) -> Json:
    return trace_json(conversation.as_run()) | {"turns": list(map(_turn_json, conversation.turns))}


def _turn_json(turn: Turn) -> Json:
    run = {name: getattr(turn.trace, name) for name in ("id", "source", "outcome", "result")}
    return run | {"first_step": turn.first_step, "user": turn.user, "lost_before": turn.lost_before}
