"""Who&When's failure logs: a question, and the turns of the team that worked on it."""

import re
from collections.abc import Sequence

from symrepl._base.errors import SymreplError
from symrepl._formats.outcomes import outcome_in
from symrepl._formats.values import Fields, agent_name, digest, first, required_objects, word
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
