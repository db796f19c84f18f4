"""Which model symrepl asks, and how much it can read."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

from symrepl._analyst.provider import Provider, UnreachableError
from symrepl._base.defaults import CONTEXT_WINDOW
from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings

BYTES_PER_TOKEN = 2.5
"""Low on purpose: prose has about 4, but logs are full of ids, numbers and URLs."""
_PROVIDERS = {"anthropic": "symrepl._analyst.anthropic_models", "openai": "symrepl._analyst.openai_models"}
_SMALLEST_WINDOW = 4096
_RETRY_BYTES = 800


@dataclass(frozen=True)
class Model:
    provider: str
    name: str
    context_window: int = CONTEXT_WINDOW

    @classmethod
    def chosen(cls, option: str | None, context_window: int = CONTEXT_WINDOW) -> "Model | None":
        """The model of `--model`, else of the settings; None where neither names one."""
        if context_window < _SMALLEST_WINDOW:
            raise SymreplError(f"--context-window must be {_SMALLEST_WINDOW} tokens or more, not {context_window}.")
        written = (option or load_settings().model or "").strip()
        if not written:
            return None
        provider, _, name = written.partition(":") if ":" in written else ("anthropic", "", written)
        if provider not in _PROVIDERS or not name or not (":" in written or "claude" in name):
            raise SymreplError(
                f"Cannot use the model {written!r}. Write anthropic:NAME, or openai:NAME for OpenAI and any server "
                "that speaks its API (set OPENAI_BASE_URL)."
            )
        return cls(provider, name, context_window)

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def reply_tokens(self) -> int:
        """The most that one reply may take, with the model's thinking."""
        return min(16_000, self.context_window // 8)

    @property
    def room(self) -> int:
        """How many bytes a prompt may have, leaving space for the reply and for asking again."""
        return int((self.context_window - self.reply_tokens) * BYTES_PER_TOKEN) - _RETRY_BYTES

    def client_class(self) -> Callable[[str], Provider]:
        """Imports the SDK."""
        try:
            client: Callable[[str], Provider] = importlib.import_module(_PROVIDERS[self.provider]).Client
        except ImportError as error:
            raise UnreachableError(
                f"Asking {self} needs its SDK ({error}). Install it: pip install -U {self.provider}"
            ) from None
        return client
