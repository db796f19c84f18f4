"""Naming the cache that may explain a divergence. A call that a warm cache answers never reaches the gate."""

import functools
import re
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType

from symrepl._engine.hooks.stack import attributes, frames, is_own

_CACHE = re.compile(r"cache|^_*memo(iz.*|s?)$", re.IGNORECASE)
_LRU_CACHE = type(functools.cache(len))


def cache_on_stack() -> str | None:
    """The innermost of the user's running functions that has a cache around it, or looks into one."""
    return next((frame.f_code.co_qualname for frame in frames() if is_own(frame.f_globals) and _is_cached(frame)), None)


def caches_with_hits() -> Iterator[str]:
    """The user's functions whose `functools` cache has answered a call."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and is_own(vars(module)):
            values = list(vars(module).values())
            values += [member for each in values if type(each) is type for member in vars(each).values()]
            yield from (each.__qualname__ for each in values if type(each) is _LRU_CACHE and each.cache_info().hits)


def _is_cached(frame: FrameType) -> bool:
    """A cache that is written in C has no frame, and stands under the function's name."""
    first, *rest = frame.f_code.co_qualname.split(".")
    found = frame.f_globals.get(first)
    for name in rest:
        found = vars(found).get(name) if isinstance(found, type) else None
    caller = frame.f_back.f_globals.get("__name__") if frame.f_back else None
    used = () if first == "<module>" else {*frame.f_code.co_names, *frame.f_code.co_freevars} - {"cache_clear"}
    words = (type(found).__name__, *attributes(found), str(caller), *used)
    return any(map(_CACHE.search, words))
