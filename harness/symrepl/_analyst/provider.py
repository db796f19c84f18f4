"""What the analyst needs of a provider."""

from dataclasses import dataclass, replace
from typing import Protocol

from symrepl._base.errors import SymreplError
from symrepl._trace import Json, Usage

TIMEOUT = 600.0
"""Seconds for one reply."""


@dataclass(frozen=True)
class Prompt:
    """The parts that change least come first, so that a provider can cache them."""

    instructions: str
    material: tuple[str, ...]
    """What to read. It opens the first turn; a later prompt that only adds parts to it hits the cache."""
    turns: tuple[str, ...]
    """The question, then the model's and symrepl's turns by turns, ending with symrepl's."""

    @property
    def size(self) -> int:
        return size_of(self.instructions, *self.material, *self.turns)

    def then(self, reply: str, question: str) -> "Prompt":
        return replace(self, turns=(*self.turns, reply, question))


@dataclass(frozen=True)
class Reply:
    text: str
    usage: Usage
    fault: str | None = None
    """Why the provider's own account rules the reply out, such as "it was cut off"."""


class Provider(Protocol):
    def reply(self, prompt: Prompt, schema: Json, most_tokens: int) -> Reply:
        """Ask once for JSON of this schema. The SDK retries an outage; what it gives up on is a `SymreplError`."""

    def close(self) -> None: ...


class UnreachableError(SymreplError):
    """The model cannot be asked anything, so a batch stops."""


def size_of(*texts: str) -> int:
    """In bytes, which follow tokens more closely than characters do outside English."""
    return sum(len(text.encode()) for text in texts)


def failure(error: Exception, prefix: str) -> SymreplError:
    """Both SDKs give an error its `status_code` where a server answered. `prefix` starts their variables' names."""
    status, said = getattr(error, "status_code", None), " ".join(str(error).split())[:400].rstrip(".")
    if status in (400, 413, 422):
        return SymreplError(
            f"The model's server turned the request down: {said}. If it was too long, lower --context-window."
        )
    advice = {
        401: f"Check {prefix}_API_KEY.",
        403: f"Check what {prefix}_API_KEY may use.",
        404: f"Check the model's name, and {prefix}_BASE_URL.",
        None: f"Check {prefix}_BASE_URL and the network, then run the command again to go on.",
    }
    return UnreachableError(f"Cannot ask the model: {said}. {advice.get(status, 'Run the command again to go on.')}")
