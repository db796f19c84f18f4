"""AG2's cache of model answers (`cache=`, `cache_seed`)."""

import functools
from collections.abc import Callable
from typing import Any

from autogen import Cache, OpenAIWrapper
from autogen.oai.client import LEGACY_CACHE_DIR

from symrepl.adapter import Action, Answer, in_run, muted, perform, replaying
from symrepl_adapters.patching import Original, wrap


class _FrozenCache:
    """A hit makes no request, so each look-up is recorded. A replay or fork leaves the real cache alone: its trials
    would repeat each other, and the answer to a hint would be kept under the prompt without it."""

    def __init__(self, opened: Callable[[], Any]) -> None:
        self._opened = functools.cache(opened)

    def __enter__(self) -> "_FrozenCache":
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def get(self, key: object, default: object = None) -> Any:
        def look_up() -> Any:
            if replaying():
                return default
            with self._opened() as cache:
                return cache.get(key, default)

        def save(response: Any) -> Answer:
            if getattr(response, "message_retrieval_function", None) is not None:
                response = response.model_copy(update={"message_retrieval_function": None})
            return Answer(response, detail=None if response is default else key)

        def restore(answer: Answer) -> Any:
            return answer.output if answer.detail == key else default

        # The key is no argument, so that a changed prompt diverges at the model's step.
        return perform(Action("internal", "cache", None, save=save, restore=restore), look_up)

    def set(self, key: object, value: object) -> None:
        if not replaying():
            with muted(), self._opened() as cache:
                cache.set(key, value)


def _create_config(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    request, options = original(*args, **kwargs)
    cache, seed = options.get("cache"), options.get("cache_seed")
    if in_run() and (cache is not None or seed is not None):
        options["cache"] = _FrozenCache(lambda: Cache.disk(seed, LEGACY_CACHE_DIR) if cache is None else cache)
    return request, options


def install() -> None:
    wrap(OpenAIWrapper, "_separate_create_config", _create_config)
