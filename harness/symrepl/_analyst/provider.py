"""What the analyst needs of whatever answers it: an SDK, a server or a command."""

import json
from dataclasses import dataclass, replace
from typing import Protocol

from symrepl._base.errors import SymreplError
from symrepl._base.text import one_line
from symrepl._trace import Json, Usage

TIMEOUT = 600.0
"""Seconds for one reply."""
PLAIN_REPLY_TOKENS = 4096
"""The longest reply that is asked of a server that may take no schema. Few models refuse so low a limit."""
REFUSED = (400, 413, 422)
"""The statuses with which a server turns one request down."""


@dataclass(frozen=True)
class Prompt:
    """A question for a model. The parts that change least come first, so that a provider can cache them."""

    instructions: str
    material: tuple[str, ...]
    """What to read. It opens the first turn; a later prompt that only adds parts to it hits the cache."""
    turns: tuple[str, ...]
    """The question, then the model's and symrepl's turns by turns, ending with symrepl's."""

    @property
    def size(self) -> int:
        return size_of(self.instructions, *self.material, *self.turns)

    @property
    def conversation(self) -> tuple[str, ...]:
        """The turns, with the material at the start of the first."""
        return ("\n".join([*self.material, self.turns[0]]), *self.turns[1:])

    def with_schema(self, schema: Json) -> "Prompt":
        """For whatever cannot be held to a schema, and has to be told of it."""
        told = f"Reply with one JSON object of this JSON schema, and nothing else: {json.dumps(schema)}"
        return replace(self, instructions=f"{self.instructions}\n\n{told}")

    def as_text(self) -> str:
        first, *later = self.conversation
        turns = (text if at % 2 else f"You replied:\n{text}" for at, text in enumerate(later))
        return "\n\n".join([self.instructions, first, *turns]) + "\n"

    def then(self, reply: str, question: str) -> "Prompt":
        return replace(self, turns=(*self.turns, reply, question))


@dataclass(frozen=True)
class Reply:
    """What a model answered."""

    text: str
    usage: Usage
    fault: str | None = None
    """Why the provider's own account rules the reply out, such as "it was cut off"."""


class Client(Protocol):
    """A connection to one model."""

    def reply(self, prompt: Prompt, schema: Json, most_tokens: int) -> Reply:
        """Ask once for JSON of this schema. The SDK retries an outage; what it gives up on is a `SymreplError`."""

    def close(self) -> None: ...


class UnreachableError(SymreplError):
    """The model cannot be asked anything, so a batch stops."""


def size_of(*texts: str) -> int:
    """In bytes, which follow tokens more closely than characters do outside English."""
    return sum(len(text.encode()) for text in texts)


def failure(error: Exception, key: str, server: str | None = None, status: int | None = None) -> SymreplError:
    """`key` and `server` say what the user should check. A prefix alone, such as OPENAI, names both variables."""
    key, server = (key, server) if server else (f"{key}_API_KEY", f"{key}_BASE_URL")
    status, said = getattr(error, "status_code", status), one_line(error, 400).rstrip(".")
    if status in REFUSED:
        return SymreplError(
            f"The model's server turned the request down: {said}. If it was too long, lower --context-window."
        )
    advice = {
        401: f"Check {key}.",
        403: f"Check what {key} may use.",
        404: f"Check the model's name, and {server}.",
        None: f"Check {server} and the network, then run the command again to go on.",
    }
    return UnreachableError(f"Cannot ask the model: {said}. {advice.get(status, 'Run the command again to go on.')}")
