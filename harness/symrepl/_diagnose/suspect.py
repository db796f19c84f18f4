"""What every method of diagnosis gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from symrepl._trace import Trace
from symrepl._trace.graph import Graph


@dataclass(frozen=True, slots=True)
class Suspect:
    """A step that may be at fault. Only a fork can show that it is."""

    step: int
    agent: str | None
    score: float
    """From 0 to 1. It ranks one run's suspects, and is not a probability."""
    reason: str
    quote: str = ""
    """Text that stands in the step, letter for letter."""
    path: tuple[int, ...] = ()
    """The steps by which its output reached the answer, with both ends; empty if it did not."""
    evidence: Literal["contrast", "symptom", "error", "value", "judge"] | None = None
    tool: str | None = None
    """The tool that the step called wrongly, or failed to call."""


def placed(suspects: Iterable[Suspect], trace: Trace, graph: Graph) -> tuple[Suspect, ...]:
    """With each one's agent, and its path to the answer."""
    turns = (step.index for step in reversed(trace.steps) if step.reply and step.reply.role == "assistant")
    answer = next(turns, len(trace.steps) - 1)
    return tuple(
        replace(each, agent=trace.steps[each.step].agent, path=graph.path(each.step, answer)) for each in suspects
    )
