"""The former names of what each `Provider` now does."""

from collections.abc import Sequence

from symrepl._providers import PROVIDERS
from symrepl._trace import Json

openai_request = PROVIDERS["openai-chat"].write_request
anthropic_request = PROVIDERS["anthropic-messages"].write_request

__all__ = ["anthropic_request", "openai_request", "with_history"]


def with_history(body: dict[str, Json], key: str, history: Sequence[Json]) -> dict[str, Json]:
    return PROVIDERS["openai-chat" if key == "messages" else "openai-responses"].set_history(body, history)
