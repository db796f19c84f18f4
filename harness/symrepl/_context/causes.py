"""Why one complaint came about, as a hypothesis that is yet to be corroborated."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from symrepl._context.complaints import Complaint
from symrepl._context.conversations import Turn
from symrepl._context.library import Passage
from symrepl._context.values import Value

Fault = Literal[
    "SKILL_FILE_STALE",
    "KB_CONTENT_STALE",
    "KB_CONTENT_GAP",
    "TOOL_PROMPT_ERROR",
    "SYSTEM_PROMPT_GAP",
    "RETRIEVAL_FAILURE",
]
_QUOTE = 400


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """Words from a trace's step, or from a source's line."""

    by: Literal["user", "assistant", "tool", "system", "source"]
    quote: str
    trace: str | None = None
    step: int | None = None
    path: str | None = None
    line: int | None = None

    @classmethod
    def said(cls, turn: Turn) -> "Evidence":
        return cls(by=turn.role, quote=turn.text[:_QUOTE], trace=turn.trace, step=turn.step)

    @classmethod
    def written(cls, passage: Passage) -> "Evidence":
        return cls(by="source", quote=passage.text[:_QUOTE], path=passage.path, line=passage.line)


class Swap(NamedTuple):
    old: Value
    new: Value


@dataclass(frozen=True, kw_only=True)
class Cause:
    complaint: Complaint
    fault: Fault | None = None
    turn: Turn
    """The earliest step whose output has the fault."""
    passage: Passage | None = None
    """The sentence at fault; for a gap in a prompt, its last; for a failed retrieval, the one that was missed."""
    also: tuple[Passage, ...] = ()
    """All of the tool's description, or of the prompt that lacks a rule."""
    swaps: tuple[Swap, ...] = ()
    """What the sentence may have wrong, the likeliest first."""
    subject: frozenset[str] = frozenset()
    rule: str | None = None
    """A sentence to add. It comes from a source, a tool or symrepl, never from a user."""
    support: Evidence | None = None
    """A tool or a source that says what is right."""
    settled: str | None = None
    """Why no edit follows, however many complain."""

    @property
    def prompt_lacks_a_rule(self) -> bool:
        """Otherwise a `SYSTEM_PROMPT_GAP` is a sentence of the prompt that is out of date."""
        return self.fault == "SYSTEM_PROMPT_GAP" and bool(self.also)
