"""Memory and knowledge. Both outlive a run, so each use is a step: a replay neither reads nor changes the store."""

import inspect
from typing import Any, Literal

from symrepl.adapter import Action, Answer, aperform, in_run, perform
from symrepl_adapters.patching import Original, wrap

_MEMORY_READS = ("recall", "list_scopes", "list_records", "list_categories", "info", "tree")
# Each with what it returns where a fork holds it back.
_MEMORY_WRITES = {"forget": 0, "update": None, "reset": None, "reset_all": None}


def install_memory() -> None:
    from crewai.memory.unified_memory import Memory

    for method in _MEMORY_READS:
        _freeze(Memory, method, f"memory_{method}", "read")
    for method, nothing in _MEMORY_WRITES.items():
        _freeze(Memory, method, f"memory_{method}", None, nothing)
    # Every kind of `remember` ends here, on a thread of the memory's own.
    _freeze(Memory, "_encode_batch", "memory_save", None, ())


def install_knowledge() -> None:
    from crewai.knowledge.knowledge import Knowledge

    for prefix in ("", "a"):
        _freeze(Knowledge, f"{prefix}query", "knowledge_query", "read")
        # The index only mirrors the sources, so building it again does no harm.
        _freeze(Knowledge, f"{prefix}add_sources", "knowledge_index", "read")
        _freeze(Knowledge, f"{prefix}reset", "knowledge_reset", None)


def _freeze(store: type, method: str, name: str, effect: Literal["read"] | None, nothing: object = None) -> None:
    passing = aperform if inspect.iscoroutinefunction(getattr(store, method)) else perform

    def restore(answer: Answer) -> Any:
        return nothing if effect is None and isinstance(answer.output, str) else answer.output

    def call(original: Original, _: object, args: Any, kwargs: Any) -> Any:
        if not in_run():
            return original(*args, **kwargs)
        arguments = dict(inspect.signature(original).bind(*args, **kwargs).arguments)
        action = Action("tool", name, arguments, effect=effect, restore=restore)
        return passing(action, lambda: original(*args, **kwargs))

    wrap(store, method, call)
