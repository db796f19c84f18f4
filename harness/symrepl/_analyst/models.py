"""Which model symrepl asks, and how much it can read."""

import functools
import importlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from symrepl._analyst.provider import Client, UnreachableError
from symrepl._base.defaults import CONTEXT_WINDOW
from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.reader import read_bundle
from symrepl._providers import provider_named
from symrepl._store.runs import load
from symrepl._trace import Trace
from symrepl._trace.conversations import FORMAT as CONVERSATION

BYTES_PER_TOKEN = 2.5
"""Low on purpose: prose has about 4, but logs are full of ids, numbers and URLs."""
SAME = "same"
HOW_TO_CHOOSE = "Add --model same, anthropic:NAME, openai:NAME or 'command:CMD', or set SYMREPL_MODEL."
_CLIENTS = {"anthropic": "anthropic_models", "openai": "openai_models", "command": "command"}
_SMALLEST_WINDOW = 4096
_RETRY_BYTES = 800
_OTHERWISE = "Name one with --model anthropic:NAME, openai:NAME or 'command:CMD'."


@dataclass(frozen=True)
class Model:
    """The analyst's model, or its command. `same` can be asked only once `for_runs` has said whose it is."""

    provider: str
    name: str
    context_window: int = CONTEXT_WINDOW
    url: str | None = field(default=None, repr=False)
    """Where a recorded run asked it, if that is not where an SDK would. `provider` is then a `Provider`'s name."""

    @classmethod
    def chosen(cls, option: str | None, context_window: int = CONTEXT_WINDOW) -> "Model | None":
        """The model of `--model`, else of the settings; None where neither names one."""
        if context_window < _SMALLEST_WINDOW:
            raise SymreplError(f"--context-window must be {_SMALLEST_WINDOW} tokens or more, not {context_window}.")
        written = (option or load_settings().model or "").strip()
        if written in ("", SAME):
            return cls(SAME, "", context_window) if written else None
        provider, _, name = written.partition(":") if ":" in written else ("anthropic", "", written)
        if provider not in _CLIENTS or not name.strip() or not (":" in written or "claude" in name):
            raise SymreplError(
                f"Cannot use the model {written!r}. Write anthropic:NAME, openai:NAME for OpenAI and any server that "
                "speaks its API (set OPENAI_BASE_URL), 'command:CMD' for a command, or same for the run's own."
            )
        return cls(provider, name.strip(), context_window)

    def for_runs(self, runs: Iterable[Trace]) -> "Model":
        """For `same`, the model that the first run to name any asked most often. Any other model is itself."""
        if self.provider != SAME:
            return self
        for given in runs:
            # A conversation's file is the bundle of its last turn.
            run = load(given.source) if given.format == CONVERSATION else given
            asked = [step for step in run.steps if step.kind == "model" and step.name]
            for name, _ in Counter(step.name for step in asked).most_common(1):
                step = next(step.index for step in asked if step.name == name)
                found = _recorded(Path(run.source), step, name) if run.format == "bundle" else _by_name(name)
                return replace(found, context_window=self.context_window)
        raise SymreplError(f"--model same takes the run's own model, and no step here names one. {_OTHERWISE}")

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.name else self.provider

    @property
    def reply_tokens(self) -> int:
        """The most that one reply may take, with the model's thinking."""
        return min(16_000, self.context_window // 8)

    @property
    def room(self) -> int:
        """How many bytes a prompt may have, leaving space for the reply and for asking again."""
        return int((self.context_window - self.reply_tokens) * BYTES_PER_TOKEN) - _RETRY_BYTES

    def client_class(self) -> Callable[[str], Client]:
        """Imports the SDK."""
        if self.provider == SAME:
            return _no_run
        if self.url is not None:
            from symrepl._analyst import endpoint

            return functools.partial(endpoint.Client, provider_named(self.provider), self.url)
        try:
            module = importlib.import_module(f"symrepl._analyst.{_CLIENTS[self.provider]}")
        except ImportError as error:
            raise UnreachableError(
                f"Asking {self} needs its SDK ({error}). Install it: pip install -U {self.provider}"
            ) from None
        client: Callable[[str], Client] = module.Client
        return client


def _no_run(name: str) -> Client:
    raise UnreachableError(f"--model same takes a run's own model, and there is no run to take it from. {_OTHERWISE}")


def _by_name(name: str) -> Model:
    """Another tool's trace names no server, so the user's own settings choose it."""
    bare = name.removeprefix("openai/").removeprefix("anthropic/")
    if not (re.match(r"claude|(ft:|chat)?gpt-(?!oss)|o\d", bare) or os.environ.get("OPENAI_BASE_URL")):
        raise SymreplError(f"The trace does not say who served {name}. Set OPENAI_BASE_URL to its server. {_OTHERWISE}")
    return Model("anthropic" if bare.startswith("claude") else "openai", bare)


def _recorded(bundle: Path, step: int, name: str) -> Model:
    from symrepl._analyst.endpoint import file_that_names

    request = read_bundle(bundle).steps[step].request
    if request.target is None:
        return _by_name(name)
    provider, url = provider_named(request.name), request.target.url
    usual = next(iter(provider.servers_for(url)), None)
    path = provider.endpoint if "model" in request.body else urlsplit(url).path
    usual_url = usual.base_url(os.environ) + path if usual else None
    if url != usual_url and (provider.server_of(url, os.environ) or file_that_names(url) is not None):
        return Model(provider.name, name, url=url)
    if usual and (url == usual_url or os.environ.get(usual.url_variable)):
        has_sdk = provider.prefix in _CLIENTS and not usual.authorise
        return Model(provider.prefix, name) if has_sdk else Model(provider.name, name, url=usual_url)
    variable = usual.url_variable if usual else ""
    trust = f"If you trust it, set {variable} to {url.partition(path)[0]}. " if variable else ""
    raise SymreplError(
        f"The run asked {name} at {urlsplit(url).netloc}, which only the bundle names, so nothing is sent there. "
        f"{trust}Or name a model with --model anthropic:NAME, openai:NAME or 'command:CMD'."
    )
