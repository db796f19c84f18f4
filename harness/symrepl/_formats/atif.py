"""The Agent Trajectory Interchange Format, version 1."""

from dataclasses import dataclass, field, replace

from symrepl._base.errors import SymreplError
from symrepl._formats import outline
from symrepl._formats.conversation import Conversation, final_answer
from symrepl._formats.messages import read_call, read_tools, role_named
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
from symrepl._providers.content import merged
from symrepl._providers.loose import mapping
from symrepl._trace import Json, Message, Role, Step, ToolCall, Trace, as_text


def recognises(record: Fields) -> bool:
    return word(record.get("schema_version")).upper().startswith("ATIF")


def read(record: Fields, source: str) -> Trace:
    entries = required_objects(record, "steps")
    held = mapping(mapping(record.get("extra")).get(outline.KEY))
    if held.get("entries") == len(entries):
        return outline.restore_whole(record, held, "atif", source)
    run = _Run(first_moment(entries))
    run.add_trajectory(record)
    if continued := word(record.get("continued_trajectory_ref")):
        run.notes.append(f"The run continues in {continued}, which is read as a trace of its own.")
    asked = (_message("user", entry.get("message")).text for entry in entries if role_named(entry["source"]) == "user")
    agent = word(mapping(record.get("agent")).get("name")) or None
    return Trace(
        id=word(first(record, "trajectory_id", "session_id")) or f"atif-{digest(entries)}",
        source=source,
        steps=tuple(run.steps),
        format="atif",
        task=next(asked, ""),
        result=final_answer([step for step in run.steps if step.agent == agent]),
        conversation_id=word(record.get("session_id")) or None,
        started=run.began,
        notes=tuple(run.notes),
    )


@dataclass(slots=True)
class _Run:
    """The steps of a trajectory and of the sub-agents that it embeds."""

    began: float | None
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_trajectory(self, trajectory: Fields) -> None:
        agent = mapping(trajectory.get("agent"))
        conversation = Conversation(word(agent.get("name")) or None, self.steps)
        model = Step(
            index=0,
            kind="model",
            name=word(agent.get("model_name")),
            tools=read_tools(agent.get("tool_definitions")),
        )
        embedded = {
            word(child.get("trajectory_id")) or at: child
            for at, child in enumerate(objects(trajectory.get("subagent_trajectories")))
        }
        for position, entry in enumerate(required_objects(trajectory, "steps")):
            if (role := role_named(entry.get("source"))) is None:
                raise SymreplError(f"entry {position} of `steps` has no `source` that is system, user or agent.")
            results = objects(mapping(entry.get("observation")).get("results"))
            if role == "assistant":
                self._add_turn(entry, results, model, conversation)
            else:
                _add_context("user" if role == "user" else "system", entry, results, conversation)
            for reference in (ref for result in results for ref in objects(result.get("subagent_trajectory_ref"))):
                if child := embedded.pop(word(reference.get("trajectory_id")), None):
                    self.add_trajectory(child)
                elif path := word(first(reference, "trajectory_path", "session_id")):
                    self.notes.append(f"A sub-agent's steps are in {path}, which is read as a trace of its own.")
        for child in embedded.values():
            self.add_trajectory(child)

    def _add_turn(self, entry: Fields, results: list[Fields], model: Step, conversation: Conversation) -> None:
        calls = tuple(map(read_call, objects(entry.get("tool_calls"))))
        reply = replace(
            _message("assistant", entry.get("message")),
            tool_calls=calls,
            thinking=as_text(entry.get("reasoning_content")),
        )
        started, metrics = since(self.began, entry.get("timestamp")), mapping(entry.get("metrics"))
        # Copied context was done in an earlier trajectory: here it is only part of the prompt.
        is_new = entry.get("is_copied_context") is not True
        if is_new and number(entry.get("llm_call_count")) != 0:
            counts = usage(metrics.get("prompt_tokens"), metrics.get("completion_tokens"), metrics.get("cached_tokens"))
            name = word(entry.get("model_name")) or model.name
            conversation.add(replace(model, name=name, reply=reply, usage=counts, started=started))
        else:
            conversation.tell(reply)
        for call, result in zip(calls, _by_call(calls, results), strict=True):
            if is_new:
                conversation.add_run(call, result, started=started)
            elif result:
                conversation.tell(result)
        if not calls:
            conversation.tell(*(_message("user", result.get("content")) for result in results))


def _add_context(role: Role, entry: Fields, results: list[Fields], conversation: Conversation) -> None:
    if mapping(mapping(entry.get("extra")).get("context_management")).get("boundary") == "replace":
        conversation.start_again()
    contents = (entry.get("message"), *(result.get("content") for result in results))
    conversation.tell(*(_message(role, content) for content in contents if content))


def _by_call(calls: tuple[ToolCall, ...], results: list[Fields]) -> list[Message | None]:
    """Each call's result. Those that name no call go in order if there is one each, else to the last call."""
    parts: list[list[Message]] = [[] for _ in calls]
    positions: dict[str, list[int]] = {}
    for at, call in enumerate(calls):
        positions.setdefault(call.id, []).append(at)
    for at, result in enumerate(results if calls else ()):
        named = positions.get(word(result.get("source_call_id"))) or [at if len(results) == len(calls) else -1]
        own = named.pop(0) if len(named) > 1 else named[0]
        said = _message("tool", result.get("content"))
        parts[own].append(replace(said, name=calls[own].name, tool_call_id=calls[own].id))
    return [merged(each) if each else None for each in parts]


def _message(role: Role, content: Json) -> Message:
    parts = objects(content)
    if not parts:
        return Message(role, as_text(content))
    images = (word(mapping(part.get("source")).get("path")) for part in parts if part.get("type") == "image")
    return Message(
        role,
        "\n".join(as_text(part["text"]) for part in parts if part.get("text")),
        images=tuple(filter(None, images)),
    )
