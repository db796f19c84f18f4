"""Who&When's failure logs, and its labels of where the fault is, which only the scorer reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from symrepl._base.errors import SymreplError
from symrepl._formats.values import Fields, agent_name, digest, first, number, outcome_in, required_objects, word
from symrepl._providers.loose import mapping
from symrepl._trace import Message, Role, Step, Trace, as_text

_ROLES: dict[str, Role] = {"human": "user", "user": "user", "system": "system"}
_FINAL_ANSWER = re.compile(r"^FINAL ANSWER:[ \t]*(.+)", re.MULTILINE)


def recognises(record: Fields) -> bool:
    return "history" in record and any(key in record for key in ("question", "question_ID", "mistake_step"))


def read(record: Fields, source: str) -> Trace:
    instructions = dict(mapping(record.get("system_prompt")))
    steps = []
    for index, entry in enumerate(required_objects(record, "history")):
        agent, suffix = split_speaker(agent_name(first(entry, "name", "role")))
        if not agent:
            raise SymreplError(f"entry {index} of `history` has no `name` or `role`.")
        # Beside a name, `role` is only the point of view of the agent that saved the log.
        reply = Message(_ROLES.get(agent.lower(), "assistant"), as_text(entry.get("content")), name=agent)
        told = as_text(instructions.pop(agent, None))
        steps.append(
            Step(
                index=index,
                kind="message",
                agent=agent,
                name=suffix,
                output=reply.text,
                reply=reply,
                new_messages=(Message("system", told),) if told else (),
            )
        )
    question = word(record.get("question_ID"))
    # Several teams answer each question, so its id alone does not name a run.
    run = digest([(step.agent, step.output) for step in steps])
    return Trace(
        id=word(record.get("id")) or "-".join(filter(None, [question, run])),
        source=source,
        steps=tuple(steps),
        format="who-and-when",
        task=as_text(record.get("question")),
        outcome=outcome_in(record, "is_correct", "is_corrected"),
        result=_final_answer(steps),
        task_id=question or None,
    )


def split_speaker(speaker: str) -> tuple[str, str]:
    """`Planner (thought)` is the agent `Planner` and the suffix `thought`."""
    agent, bracket, suffix = speaker.partition(" (")
    return (agent.strip(), suffix[:-1]) if bracket and suffix.endswith(")") else (speaker, "")


def _final_answer(steps: Sequence[Step]) -> str | None:
    for step in reversed(steps):
        text = step.text.strip().removesuffix("TERMINATE").strip()
        if text and step.reply and step.reply.role == "assistant":
            stated = _FINAL_ANSWER.findall(text)
            return str(stated[-1]).strip() if stated else text
    return None


@dataclass(frozen=True, slots=True)
class Label:
    """The step and agent that a data set blames."""

    step: int
    agent: str


def label_in(record: Fields, trace: Trace) -> Label | None:
    written = record.get("mistake_step")
    if written in (None, ""):
        return None
    step = number(written)
    if step is None or not step.is_integer() or step < 0:
        raise SymreplError(f"`mistake_step` is {written!r}. Write the step's number, counting from 0.")
    agent, _ = split_speaker(agent_name(record.get("mistake_agent")))
    speaker = trace.steps[int(step)].agent if step < len(trace.steps) else None
    return Label(int(step), agent or speaker or "")
