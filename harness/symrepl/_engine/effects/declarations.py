"""What a tool does to the world, as its code and the settings declare it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from symrepl._base.terms import Effect

_MARK = "__symrepl_effect__"
_STAND_IN = "__symrepl_stand_in__"
_CAUTION: dict[Effect | None, int] = {"read": 0, "state": 1, None: 2, "irreversible": 3}
_by_name: dict[str, dict[str, Effect | None]] = {}


def declare(function: Callable[..., Any], name: str, effect: Effect | None, stand_in: object) -> None:
    setattr(function, _STAND_IN, stand_in)
    setattr(function, _MARK, effect)
    _by_name.setdefault(name, {})[f"{function.__module__}:{function.__qualname__}"] = effect


def declared(name: str, function: Callable[..., Any] | None) -> Effect | None:
    """The effect that `@tool` gave this function or, where a framework hides the function, this name."""
    if function is not None:
        marked = inspect.unwrap(function, stop=lambda layer: hasattr(layer, _MARK))
        if hasattr(marked, _MARK):
            effect: Effect | None = getattr(marked, _MARK)
            return effect
    namesake = _most_cautious(_by_name.get(name, {}).values())
    # A function that is known and unmarked may only happen to share the name.
    return namesake if function is None or namesake == "irreversible" else None


def stand_in_of(function: Callable[..., Any] | None) -> object:
    marked = function and inspect.unwrap(function, stop=lambda layer: hasattr(layer, _MARK))
    return getattr(marked, _STAND_IN, None)


def resolve(name: str, in_code: Effect | None, settings: Mapping[str, Effect]) -> Effect | None:
    """Code has the last word, except that the settings can always make a tool irreversible."""
    configured = settings.get(name) or _most_cautious(
        effect for pattern, effect in settings.items() if fnmatchcase(name, pattern)
    )
    return configured if configured == "irreversible" else in_code or configured


def _most_cautious(effects: Iterable[Effect | None]) -> Effect | None:
    return max(effects, key=_CAUTION.__getitem__, default=None)
