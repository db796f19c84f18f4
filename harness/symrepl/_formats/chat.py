"""Logs whose entries are plain messages: one step for each entry, at the entry's position."""

from collections.abc import Sequence
from dataclasses import replace

from symrepl._errors import SymreplError
from symrepl._formats.calls import OpenCalls, error_in
from symrepl._formats.messages import is_message, merged, read_message, read_tools
from symrepl._formats.outcomes import outcome_in
from symrepl._formats.values import (
    Fields,
    digest,
    fields,
    first,
    moment,
    required_objects,
    usage,
    word,
    words,
)
from symrepl._trace import Message, Step, Trace, Usage, as_text

_CONVERSATION_KEYS = ("messages", "conversations", "conversation", "chat_history")


def recognises(record: Fields) -> bool:
    return "messages" in record or any(isinstance(record.get(key), list) for key in _CONVERSATION_KEYS)


def read(record: Fields, source: str) -> Trace:
    key = next(key for key in _CONVERSATION_KEYS if key in record)
    steps = read_steps(record, key)
    task_id = word(record.get("task_id")) or None
    outcome = outcome_in(record, "success", "passed", "reward")
    return Trace(
        id=word(first(record, "id", "trace_id", "run_id")) or f"chat-{digest(task_id, outcome, record[key])}",
        source=source,
        steps=steps,
        format="chat",
        task=as_text(first(record, "task", "question")) or first_request(steps),
        outcome=outcome,
        result=record["result"] if "result" in record else final_answer(steps),
        error=as_text(record.get("error") or None) or None,
        task_id=task_id,
        conversation_id=word(first(record, "conversation_id", "session_id", "thread_id")) or None,
        tags=words(record.get("tags")),
        started=_time(record) or next(filter(None, map(_time, required_objects(record, key))), None),
    )


def read_steps(record: Fields, key: str) -> tuple[Step, ...]:
    entries = required_objects(record, key)
    tools = read_tools(first(record, "tools", "functions"))
    instructions = (
        read_message({"role": "system", "content": record["system"]}) if record.get("system") else ()
    )
    began = _time(record) or next(filter(None, map(_time, entries)), 0.0)
    calls = OpenCalls()
    steps = []
    for index, entry in enumerate(entries):
        if not is_message(entry):
            raise SymreplError(f"entry {index} of `{key}` has no `role`, so it is not a message.")
        messages = read_message(entry) or (Message("assistant"),)
        if any(message.role == "tool" for message in messages):
            step = _result_step(index, messages, calls)
        else:
            reply = merged(messages)
            agent = reply.name or word(entry.get("agent")) or reply.role
            calls.ask(reply.tool_calls, agent)
            step = Step(index=index, kind="message", agent=agent, output=str(reply), reply=reply)
            if reply.role == "assistant":
                step = replace(step, tools=tools, new_messages=instructions, usage=_usage(entry))
                instructions = ()
        steps.append(replace(step, started=when - began) if (when := _time(entry)) else step)
    return tuple(steps)


def first_request(steps: Sequence[Step]) -> str:
    return next((step.text for step in steps if step.reply and step.reply.role == "user"), "")


def final_answer(steps: Sequence[Step]) -> str | None:
    replies = (step.reply for step in reversed(steps) if step.reply)
    return next((reply.text for reply in replies if reply.role == "assistant" and reply.text), None)


def _result_step(index: int, messages: tuple[Message, ...], calls: OpenCalls) -> Step:
    results, arguments, agent = [], [], None
    for message in messages:
        if message.role == "tool":
            asked = calls.answer(message.tool_call_id, message.name)
            failed = message.is_error or error_in(message.text) is not None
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
        error="\n".join(result.text or "The tool failed." for result in results if result.is_error) or None,
        reply=reply,
        new_messages=parts if len(parts) > 1 else (),
    )


def _time(entry: Fields) -> float | None:
    return moment(first(entry, "timestamp", "created_at", "created"))


def _usage(entry: Fields) -> Usage | None:
    counts = fields(entry.get("usage"))
    return usage(
        first(counts, "prompt_tokens", "input_tokens"), first(counts, "completion_tokens", "output_tokens")
    )
