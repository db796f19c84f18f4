"""Making a method an action, where users may have overridden it on a subclass or on an object."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

from symrepl.adapter import Action, aperform, in_run, perform
from symrepl_adapters.patching import Original, wrap

_wrapping = threading.Lock()


def freeze(target: Any, name: str, step: Callable[..., Action[Any]]) -> None:
    """Make a method the action `step(self, *args, **kwargs)`, wherever a class or an object has it from."""
    with _wrapping:
        places = (target, *type(target).__mro__)
        owner = next((place for place in places if name in getattr(place, "__dict__", ())), target)
        if getattr(vars(owner).get(name), "_self_frozen", False):
            return
        gate: Original = aperform if inspect.iscoroutinefunction(getattr(owner, name)) else perform
        holder = None if isinstance(owner, type) else owner

        def call(original: Original, instance: Any, args: Any, kwargs: Any) -> Any:
            run = functools.partial(original, *args, **kwargs)
            return gate(step(holder or instance, *args, **kwargs), run) if in_run() else run()

        wrap(owner, name, call)
        vars(owner)[name]._self_frozen = True
