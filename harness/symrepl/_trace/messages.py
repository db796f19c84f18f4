"""What is said to and by a model, in one form for every provider."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from symrepl._base.terms import Json, as_text

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request for a tool. Ids are not unique: some providers use one twice in a run."""

    id: str
    name: str
    arguments: Json
    """Parsed where the model wrote valid JSON, else its text."""

    def __str__(self) -> str:
        return f"{self.name}({as_text(self.arguments)})"


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as it was offered to a model."""

    name: str
    description: str = ""
    parameters: Json = None


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of one model call."""

    input_tokens: int = 0
    """All tokens read, cached or not."""
    output_tokens: int = 0
    """All tokens written, with the model's reasoning."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """Those of `cache_write_tokens` that are kept for an hour, at a higher price."""

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a prompt, or a reply."""

    role: Role
    text: str = ""
    name: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    images: tuple[str, ...] = ()
    """URLs; an inline image is a `data:` URL."""
    thinking: str = ""

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.text, *map(str, self.tool_calls)]))


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class History:
    """The messages of a prompt, sharing their start with earlier prompts so that a long run stays linear."""

    added: tuple[Message, ...] = ()
    before: History | None = None

    def __iter__(self) -> Iterator[Message]:
        links = []
        link: History | None = self
        while link is not None:
            links.append(link.added)
            link = link.before
        for added in reversed(links):
            yield from added


class Prompts:
    """The prompts of one run, as a tree in which equal beginnings are shared."""

    def __init__(self) -> None:
        self._links: dict[tuple[History | None, tuple[object, ...]], History] = {}

    def add(self, messages: Iterable[Message], after: History | None = None) -> tuple[History, tuple[Message, ...]]:
        """Return the prompt made of `after` and `messages`, and those messages that no prompt had there yet."""
        history, new = after, []
        for message in messages:
            key = (history, (message.role, message.name, message.tool_call_id, message.images, str(message)))
            if key not in self._links:
                self._links[key] = History((message,), history)
                new.append(message)
            history = self._links[key]
        return history or History(), tuple(new)
