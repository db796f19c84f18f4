"""AgentChat's seams are abstract methods, so each implementation is wrapped: the user's own too."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from symrepl_adapters.patching import wrap


def wrap_everywhere(base: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Wrap a method in `base` and in each subclass that defines it or has it from a mixin, now or later."""
    seen: WeakSet[type] = WeakSet()

    def cover(cls: Any) -> None:
        if cls in seen:
            return
        seen.add(cls)
        owner = next((each for each in cls.__mro__ if name in vars(each)), None)
        is_own = owner is not None and (owner is cls or base not in owner.__mro__)
        if is_own and not getattr(vars(owner)[name], "__isabstractmethod__", False):
            wrap(cls, name, wrapper)
        for subclass in cls.__subclasses__():
            cover(subclass)

    earlier = vars(base).get("__init_subclass__")

    def on_subclass(cls: Any, /, **options: Any) -> None:
        (earlier.__get__(None, cls) if earlier else super(base, cls).__init_subclass__)(**options)
        cover(cls)

    cover(base)
    base.__init_subclass__ = classmethod(on_subclass)
