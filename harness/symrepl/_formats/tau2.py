"""tau2-bench's results. The tasks' criteria, the user's script and all of `reward_info` but the reward stay out."""

from dataclasses import replace

from symrepl._formats.conversation import Conversation, final_answer
from symrepl._formats.messages import read_message, read_tools
from symrepl._formats.values import (
    Fields,
    digest,
    first,
    moment,
    objects,
    outcome_in,
    required_objects,
    since,
    usage_in,
    word,
)
from symrepl._providers.content import merged
from symrepl._providers.loose import mapping
from symrepl._trace import Message, Step, Trace, as_text

_ORDINARY_ENDS = ("", "user_stop", "agent_stop")


def recognises(record: Fields) -> bool:
    """A file of results, or one simulation out of it."""
    return any({"messages", "task_id", "termination_reason", "reward_info"} <= run.keys() for run in runs_in(record))


def runs_in(record: Fields) -> list[Fields]:
    return [{**run, "info": record.get("info")} for run in objects(record.get("simulations"))] or [record]


def read(record: Fields, source: str) -> Trace:
    info = mapping(record.get("info"))
    world, model = mapping(info.get("environment_info")), word(mapping(info.get("agent_info")).get("llm"))
    defined = mapping(world.get("tool_defs")).values()
    tools = read_tools([{"description": t.get("doc"), "parameters": t.get("params"), **t} for t in objects([*defined])])
    began, steps = moment(record.get("start_time")), list[Step]()
    # The user may call tools of their own, whose results the agent does not see.
    agent, user = Conversation("assistant", steps), Conversation("user", steps)
    if policy := as_text(first(record, "policy") or world.get("policy")):
        agent.tell(Message("system", policy))
    entries = required_objects(record, "messages")
    for entry in (one for each in entries for one in objects(each.get("tool_messages")) or [each]):
        said, started = merged(read_message(entry) or (Message("system"),)), since(began, entry.get("timestamp"))
        if said.role == "tool":
            result = replace(said, tool_call_id=word(entry.get("id")) or None, is_error=entry.get("error") is True)
            (user if entry.get("requestor") == "user" else agent).add_result(result, started=started)
        elif said.role == "assistant":
            agent.add_reply(said, name=model, tools=tools, usage=usage_in(entry), started=started)
        elif said.role == "system":
            agent.tell(said)
        elif said.tool_calls:
            user.expect(said)
        else:
            agent.add_human(said, started=started)
    agent.end()
    user.end()
    ending = word(record.get("termination_reason"))
    return Trace(
        id=word(record.get("id")) or f"tau2-{digest(entries)}",
        source=source,
        steps=tuple(steps),
        format="tau2",
        task=next((step.text for step in steps if step.kind == "human"), ""),
        outcome=outcome_in(mapping(record.get("reward_info")), "reward"),
        result=final_answer(steps),
        error=None if ending in _ORDINARY_ENDS else f"The run ended with {ending}.",
        task_id=word(record.get("task_id")) or None,
        # Each domain counts its tasks from 0.
        entry=word(world.get("domain_name")) or None,
        started=began,
    )
