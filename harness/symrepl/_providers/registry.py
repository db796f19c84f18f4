"""The providers that symrepl knows: those in the modules of `apis/`."""

import importlib
import pkgutil
import re
from collections.abc import Iterator, Mapping

from symrepl._providers import apis
from symrepl._providers.loose import mapping, mappings, sequence, string
from symrepl._providers.provider import ModelRequest, Provider

_PROMPTS = {"messages", "message", "prompt", "input", "inputs", "contents", "instances", "query", "question", "text"}
_SAMPLING = re.compile(r"(?i)top_?p|max_?(new_?|output_?)?tokens|n_predict")
_ASKING = re.compile(r"(?i)chat|generat|complet|predict|infer|invo[kc]|llm")
_OTHER_JOB = re.compile(
    r"(?i)embed|rerank|token|moderat|batch|tuning|assistants|agents|threads|sessions|cached|image|audio|video|evals"
    r"|/(logs?|traces?|spans?|runs?|events?|jobs?|ingest\w*|create)\b"
)
_ANSWERED = {"response", "output", "completion", "answer", "choices", "usage"}
"""A body with one of these reports a call that was made."""


def _subclasses(base: type[Provider]) -> Iterator[type[Provider]]:
    """Each comes before its own base, so that it can claim some of that one's requests."""
    for subclass in base.__subclasses__():
        yield from _subclasses(subclass)
        yield subclass


def _discover() -> dict[str, Provider]:
    for module in pkgutil.iter_modules(apis.__path__):
        importlib.import_module(f"{apis.__name__}.{module.name}")
    return {subclass.name: subclass() for subclass in _subclasses(Provider) if "name" in vars(subclass)}


PROVIDERS: Mapping[str, Provider] = _discover()
_UNKNOWN = Provider()


def provider_named(name: str) -> Provider:
    """The provider of a recorded model call. For a name not known here, one that reads and changes nothing."""
    return PROVIDERS.get(name, _UNKNOWN)


def provider_of(request: ModelRequest) -> Provider | None:
    """The provider that this POST asks for an answer, or None if it is no model call."""
    known = next((provider for provider in PROVIDERS.values() if provider.recognises(request)), None)
    return known or (_UNKNOWN if _asks_a_model(request) else None)


def _asks_a_model(request: ModelRequest) -> bool:
    """A fork sends a model call again unasked, so a `model` alone, which a car has too, is not enough."""
    body, path = request.body, request.path
    names_model = bool(string(body.get("model")))
    samples = any(map(_SAMPLING.fullmatch, [*body, *(key for each in body.values() for key in mapping(each))]))
    if not (names_model or samples) or _OTHER_JOB.search(path) or not _ANSWERED.isdisjoint(body):
        return False
    roles = [turn.get("role") for each in body.values() for turn in mappings(sequence(each)[-1:])]
    has_prompt = not _PROMPTS.isdisjoint(body)
    signs = (names_model, samples, bool(_ASKING.search(path)), any(role in ("user", "tool") for role in roles))
    return (has_prompt or signs[-1]) and sum(signs) >= 2
