"""Where a log's annotators put the fault. Only the scorer reads this."""

from dataclasses import dataclass

from symrepl._base.errors import SymreplError
from symrepl._formats.values import Fields, agent_name, number
from symrepl._formats.who_and_when import split_speaker
from symrepl._trace import Trace


@dataclass(frozen=True, slots=True)
class Label:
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
