"""What a rule reports."""

from dataclasses import dataclass
from typing import Literal

Category = Literal["constraint-violation", "stalled-progress", "unresolved-condition", "plan-action-mismatch"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Symptom:
    """A sign of failure, on the step where the agent could have acted otherwise."""

    step: int
    category: Category
    rule: str
    evidence: str
    """One sentence that quotes the trace."""
    instruction: str
    """What the agent should do next, plain enough for a small model. Never an answer."""
    confidence: float
    """From 0 to 1. It orders the rules by how seldom they mislead, and is not a probability."""
    inherited: bool = False
    """Whether the step only shows an earlier fault."""
    quote: str = ""
    """Text of the step that shows the symptom, letter for letter; empty where the whole step does."""
