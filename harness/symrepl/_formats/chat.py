"""Logs whose entries are plain messages: one step for each entry, at the entry's position."""

from collections.abc import Sequence
from dataclasses import replace

from symrepl._base.errors import SymreplError
from symrepl._formats import outline
from symrepl._formats.conversation import OpenCalls, failure_of, final_answer
from symrepl._formats.messages import is_message, read_message, read_reply, read_tools
from symrepl._formats.values import (
    Fields,
    agent_name,
    digest,
    first,
    moment,
    outcome_in,
    required_objects,
    usage_in,
    without_answers,
    word,
    words,
)
from symrepl._providers.content import merged
from symrepl._providers.loose import mapping, sequence
from symrepl._trace import Json, Message, Step, Trace, as_text

UNNAMED = "chat-"
"""How the id begins that is made up for a record with none."""
_CONVERSATION_KEYS = ("conversations", "conversation", "chat_history", "history", "input", "contents")


def recognises(record: Fields) -> bool:
    return _conversation_key(_flattened(record)) is not None


def read(record: Fields, source: str) -> Trace:
    held = mapping(record.get(outline.KEY))
    if held.get("entries") == len(sequence(record.get("messages"))):
        trace = outline.restore_whole(record, held, "chat", source)
        # People label an export by editing this field.
        return replace(trace, outcome=outcome_in(record, "success")) if "success" in record else trace
    record = _flattened(record)
    key = _conversation_key(record) or "messages"
    steps = read_steps(record, key)
    steps += _response_step(record, len(steps))
    task_id = word(record.get("task_id")) or None
    outcome = outcome_in(record, "success", "passed", "reward")
    return Trace(
        id=word(first(record, "id", "trace_id", "run_id")) or f"{UNNAMED}{digest(task_id, outcome, record[key])}",
        source=source,
        steps=steps,
        format="chat",
        task=as_text(without_answers(first(record, "task", "question")) or None) or first_request(steps),
        outcome=outcome,
        result=without_answers(record["result"]) if "result" in record else final_answer(steps),
        error=as_text(record.get("error") or None) or None,
        task_id=task_id,
        conversation_id=word(first(record, "conversation_id", "session_id", "thread_id")) or None,
        tags=_tags(record.get("tags")),
        started=_time(record) or next(filter(None, map(_time, required_objects(record, key))), None),
    )


def read_steps(record: Fields, key: str) -> tuple[Step, ...]:
    entries = required_objects(record, key)
    tools = read_tools(first(record, "tools", "functions"))
    instructions = read_message({"role": "system", "content": record["system"]}) if record.get("system") else ()
    began = _time(record) or next(filter(None, map(_time, entries)), 0.0)
    calls = OpenCalls()
    steps = []
    for index, entry in enumerate(entries):
        if not is_message(entry):
            raise SymreplError(f"entry {index} of `{key}` has no `role`, so it is not a message.")
        messages = read_message(entry) or (Message("assistant"),)
        if messages[0].role == "tool":
            step = _result_step(index, messages, calls)
        else:
            reply = merged(messages)
            agent = reply.name or agent_name(entry.get("agent")) or reply.role
            calls.ask(reply.tool_calls, agent)
            # A tool that the provider ran has its result in the same entry as its call.
            for result in messages[1:]:
                if result.role == "tool":
                    calls.answer(result.tool_call_id, result.name)
            step = Step(index=index, kind="message", agent=agent, output=str(reply), reply=reply)
            if reply.role == "assistant" and ((used := usage_in(entry)) or tools or instructions):
                step = replace(step, tools=tools, new_messages=instructions, usage=used)
                instructions = ()
        steps.append(replace(step, started=when - began) if (when := _time(entry)) else step)
    return tuple(steps)


def first_request(steps: Sequence[Step]) -> str:
    return next((step.text for step in steps if step.reply and step.reply.role == "user"), "")


def _flattened(record: Fields) -> Fields:
    """A log of API calls keeps the request's fields one level down."""
    return {**mapping(record.get("request")), **record}


def _conversation_key(record: Fields) -> str | None:
    others = (key for key in _CONVERSATION_KEYS if any(map(is_message, sequence(record.get(key)))))
    return "messages" if "messages" in record else next(others, None)


def _response_step(record: Fields, index: int) -> tuple[Step, ...]:
    """The provider's answer, where it was logged beside the request."""
    response = mapping(record.get("response")) or record
    is_answer = (
        first(response, "choices") or response.get("role") == "assistant" or response.get("object") == "response"
    )
    reply = read_reply(response) if is_answer else None
    if reply is None:
        return ()
    step = Step(
        index=index, kind="message", agent="assistant", output=str(reply), reply=reply, usage=usage_in(response)
    )
    return (step,)


def _result_step(index: int, messages: tuple[Message, ...], calls: OpenCalls) -> Step:
    results, arguments, agent = [], [], None
    for message in messages:
        if message.role == "tool":
            asked = calls.answer(message.tool_call_id, message.name)
            failed = failure_of(message) is not None
            results.append(replace(message, name=asked.call.name if asked else message.name, is_error=failed))
            arguments.append(asked.call.arguments if asked else None)
            agent = asked.agent if asked else agent
    parts = (*results, *(message for message in messages if message.role != "tool"))
    reply = merged(parts)
    return Step(
        index=index,
        kind="message",
        agent=agent,
        name=", ".join(dict.fromkeys(result.name for result in results if result.name)),
        arguments=arguments[0] if len(arguments) == 1 else arguments,
        output=reply.text,
        error="\n".join(filter(None, map(failure_of, results))) or None,
        reply=reply,
        new_messages=parts if len(parts) > 1 else (),
    )


def _tags(tags: Json) -> tuple[str, ...]:
    if isinstance(tags, dict):
        return tuple(f"{name}={as_text(value)}" for name, value in without_answers(tags).items() if word(value))
    return words(tags)


def _time(entry: Fields) -> float | None:
    written = first(entry, "timestamp", "created_at", "created")
    return None if written is None else moment(written)
