"""A complaint, and the hypothesis on why it came about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from symrepl._base.text import shorten
from symrepl._context.conversations import Conversation, Turn
from symrepl._context.library import Passage
from symrepl._context.report import Evidence, Fault, Signal
from symrepl._context.values import MEASURES, Value, values_in
from symrepl._context.words import terms_of

MENDED = "The file has been mended since: it no longer says what the agent was given."
NOT_BROUGHT = "The sources have this, and the lookup did not bring it. Mend the retrieval, unless the page is new."
_QUOTE = 400


@dataclass(frozen=True)
class Complaint:
    """A user's reply to an answer, or a tool's error, that may object to what the agent did."""

    conversation: Conversation
    answered: int
    """The turn of the answer; for an error, of the error itself."""
    objected: int
    signals: tuple[Signal, ...]

    @property
    def answer(self) -> Turn:
        return self.conversation.turns[self.answered]

    @property
    def objection(self) -> Turn:
        return self.conversation.turns[self.objected]

    @property
    def by_user(self) -> bool:
        return self.objection.role == "user"

    @property
    def earlier(self) -> Sequence[Turn]:
        return self.conversation.turns[: self.answered]

    @cached_property
    def exchange(self) -> Sequence[Turn]:
        """From the request that went wrong to its answer."""
        begin = max((at for at, turn in enumerate(self.earlier) if turn.role == "user"), default=0)
        return self.conversation.turns[begin : self.answered + 1]

    @cached_property
    def asked(self) -> frozenset[str]:
        return terms_of(self.exchange[0].text) - MEASURES

    @cached_property
    def said(self) -> frozenset[str]:
        return terms_of(self.objection.text) - MEASURES

    @cached_property
    def claims(self) -> tuple[Value, ...]:
        """The objection's values that the request and the answer do not have."""
        known = [*values_in(self.exchange[0].text), *values_in(self.answer.text)]
        return tuple(value for value in values_in(self.objection.text) if not value.among(known))


@dataclass(frozen=True, kw_only=True)
class Cause:
    """The source that a complaint is traced to, and what would mend it. It is yet to be corroborated."""

    complaint: Complaint
    fault: Fault | None = None
    turn: Turn
    """The earliest step whose output has the fault."""
    passage: Passage | None = None
    """The sentence at fault, or after which one is missing; for a failed retrieval, the one that was missed."""
    old: Value | None = None
    new: Value | None = None
    addition: str | None = None
    """A sentence to add after the passage."""
    rewording: str | None = None
    """An analyst's sentence in place of the passage, or for a new page."""
    support: Evidence | None = None
    """A tool or a source that says what is right."""
    settled: str | None = None
    """Why no edit follows, however many complain."""
    tentative: bool = False
    """It may be no complaint at all, and counts only beside another conversation's."""


def said_in(turn: Turn) -> Evidence:
    return Evidence(by=turn.role, quote=shorten(turn.text, _QUOTE), trace=turn.trace, step=turn.step)


def written_in(passage: Passage) -> Evidence:
    return Evidence(by="source", quote=shorten(passage.text, _QUOTE), path=passage.path, line=passage.line)
