"""What symrepl needs from a provider's wire format."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from symrepl._trace import Json, Message, ToolSpec, Usage


@dataclass(frozen=True, slots=True)
class Reply:
    message: Message | None
    usage: Usage | None = None
    stop_reason: str | None = None
    error: str | None = None
    """The provider's own words, from an error body or an error event in a stream."""
    signatures: frozenset[str] = frozenset()
    """Of the thinking blocks that the provider bound to the prompt."""


@dataclass(frozen=True, slots=True)
class Answer:
    content_type: str
    chunks: tuple[bytes, ...]


class Wire(Protocol):
    """Readers take whatever JSON crossed the wire: they skip what they do not know, and never raise.

    Writers return a new body and leave theirs unchanged.
    """

    endpoint: str
    """How the path of a request ends, such as `/chat/completions`."""
    conversation_key: str
    """The body's field that holds the conversation."""

    def read_system(self, body: Mapping[str, Json]) -> tuple[Message, ...]:
        """The instructions that stand outside the conversation field."""

    def read_item(self, item: Json) -> tuple[Message, ...]:
        """One entry of the conversation field, or the whole field where it is a string."""

    def read_tools(self, body: Mapping[str, Json]) -> tuple[ToolSpec, ...]: ...

    def read_reply(self, text: str) -> Reply:
        """A whole response body: JSON, or server-sent events that may break off anywhere."""

    def add_hint(self, body: Mapping[str, Json], hint: str) -> dict[str, Json]:
        """Put the hint last in the conversation, in a form that the API accepts."""

    def drop_thinking(self, body: Mapping[str, Json], signatures: Collection[str]) -> dict[str, Json]:
        """Leave out the thinking blocks with these signatures, keeping the request valid."""

    def write_answer(self, body: Mapping[str, Json], text: str) -> Answer:
        """A response to this request that says `text`; a stream if the request asked for one."""
