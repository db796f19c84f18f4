"""What every method of diagnosis gives back."""

from dataclasses import dataclass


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
