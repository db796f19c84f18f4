"""A run as one conversation, for the formats that know nothing else; chat logs and pairs, in OpenAI's form."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.settings import FORKS_FOLDER, load_settings
from symrepl._export.secrets import cleaned
from symrepl._formats import outline
from symrepl._formats.conversation import OpenCalls
from symrepl._providers.apis.openai_chat import write_message
from symrepl._store.runs import traces_in
from symrepl._trace import Json, Message, Step, ToolCall, ToolSpec, Trace


@dataclass(frozen=True)
class Entry:
    """One message of the transcript."""

    message: Message
    step: Step | None = None
    """The step that said it. None for what the program told a model, or a call that no model asked for."""


def transcript(trace: Trace) -> Iterator[Entry]:
    """A model's reply and a tool's result stand once, however many prompts repeat them."""
    calls, said = OpenCalls(), set[str]()
    for step in trace.steps:
        if step.reply and step.reply.role == "tool" and step.new_messages:  # A log's entry with several results.
            yield from (Entry(message, step) for message in step.new_messages)
            continue
        for message in step.new_messages:
            if message.role in ("system", "user") or (message.role == "assistant" and str(message) not in said):
                yield Entry(replace(message, tool_calls=()))
        if step.reply is not None:
            calls.ask(step.reply.tool_calls, step.agent)
            said.add(str(step.reply))
            yield Entry(step.reply, step)
        elif step.kind == "human":
            yield Entry(Message("user", step.text), step)
        elif step.kind != "model":
            name = step.name or step.kind
            asked = calls.answer(None, name, step.arguments)
            call = asked.call if asked else ToolCall(f"step-{step.index}", name, step.arguments or {})
            if asked is None:
                yield Entry(Message("assistant", tool_calls=(call,)))
            yield Entry(Message("tool", step.text, tool_call_id=call.id), step)


def chat_record(trace: Trace) -> Json:
    messages = [
        _with_reasoning(entry.message, entry.step.agent if entry.step and entry.message.role == "assistant" else None)
        for entry in transcript(trace)
    ]
    record = {
        "id": trace.id,
        "task_id": trace.task_id,
        "conversation_id": trace.conversation_id,
        "success": {"passed": True, "failed": False}.get(trace.outcome),
        "tags": list(trace.tags),
        "tools": tools_of(trace),
    }
    record = present(record) | {"messages": messages}
    return record | {outline.KEY: outline_for(record, trace, len(messages))}


def _with_reasoning(message: Message, agent: str | None = None) -> Json:
    """Under the name that OpenAI's compatible servers and chat templates know."""
    return write_message(message, agent) | present({"reasoning_content": message.thinking})


def tools_of(trace: Trace) -> list[Json]:
    return [tool_definition(tool) for tool in {t.name: t for step in trace.steps for t in step.tools}.values()]


def tool_definition(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": present(function)}


def outline_for(document: Json, trace: Trace, entries: int) -> Json:
    """`entries` lets a reader see that someone has added or removed one."""
    whole = {"run": outline.run_outline(trace), "steps": list(outline.step_outlines(trace))}
    return {"entries": entries, **outline.pointing_into(document, whole)}


def present(fields: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value not in (None, "", [], ())}


def pairs(traces: Iterable[Trace]) -> Iterator[Json]:
    """A failed run's turn beside the turn of a fork that passed.

    Forks are looked for among these runs, beside their files, and in the project's own folder of forks.
    """
    given = list(traces)
    failed = {trace.id: trace for trace in given if trace.outcome == "failed"}
    homes = {load_settings().dir, *(Path(trace.source).parent for trace in failed.values())}
    folders = sorted({folder.resolve() for home in homes if (folder := home / FORKS_FOLDER).is_dir()})
    seen = set[tuple[str, int, str]]()
    for fork in (*given, *(found for found in traces_in(folders) if isinstance(found, Trace))):
        if fork.parent and fork.parent.at is not None and fork.parent.id in failed and _really_passed(fork):
            run, at, fork = cleaned(failed[fork.parent.id]), fork.parent.at, cleaned(fork)
            if (pair := _pair(run, fork, at)) and (key := (run.id, at, fork.steps[at].text)) not in seen:
                seen.add(key)
                yield pair


def _really_passed(fork: Trace) -> bool:
    return fork.outcome == "passed" and all(step.origin != "dry-run" for step in fork.steps)


def _pair(run: Trace, fork: Trace, at: int) -> Json:
    if at >= min(len(run.steps), len(fork.steps)):
        return None
    rejected, chosen = run.steps[at], fork.steps[at]
    if not (rejected.prompt and rejected.reply and chosen.reply) or rejected.text == chosen.text:
        return None
    write = write_message if chosen.hint else _with_reasoning  # Reasoning under a hint quotes what the prompt lacks.
    return {
        # The failed run's own prompt: a model should learn the better turn without the hint.
        "prompt": [write_message(message) for message in rejected.prompt],
        "chosen": [write(chosen.reply)],
        "rejected": [write(rejected.reply)],
        "tools": [tool_definition(tool) for tool in rejected.tools],
        "run": run.id,
        "fork": fork.id,
        "step": at,
        "agent": rejected.agent,
        "hint": chosen.hint,
    }
