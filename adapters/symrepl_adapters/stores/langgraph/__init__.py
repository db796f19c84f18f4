"""LangGraph's checkpointers and stores."""

import functools
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore, Item, SearchItem
from langgraph.store.base.batch import AsyncBatchedBaseStore

from symrepl.adapter import Original, in_run, replaying, storable, wrap
from symrepl_adapters.stores.langgraph.checkpoints import HISTORY, Checkpoints, with_async
from symrepl_adapters.stores.langgraph.items import VERBS, Items


def _as_the_base_does(base: type, name: str, original: Original, store: Any, args: Any, kwargs: Any) -> Any:
    return getattr(base, name)(store, *args, **kwargs) if in_run() or replaying() else original(*args, **kwargs)


def _history(name: str, original: Original, saver: Any, args: Any, kwargs: Any) -> Any:
    """The base class walks the checkpoints one by one, which a shadow sees."""
    if original.__func__ is vars(BaseCheckpointSaver)[name].__wrapped__:  # type: ignore[attr-defined]
        return original(*args, **kwargs)
    return _as_the_base_does(BaseCheckpointSaver, name, original, saver, args, kwargs)


def install() -> None:
    Checkpoints.cover()
    Items.cover()
    storable(Item, SearchItem)
    for name in with_async(HISTORY):
        wrap(BaseCheckpointSaver, name, functools.partial(_history, name), subclasses=True)
    # These queue their calls for a task that may belong to no run.
    for name in (f"a{verb}" for verb in VERBS):
        wrap(AsyncBatchedBaseStore, name, functools.partial(_as_the_base_does, BaseStore, name))
