"""`with` blocks around the user's code.

`contextlib.contextmanager` assigns to the traceback of what passes through it, which a frozen exception refuses.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar, cast

_Parameters = ParamSpec("_Parameters")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Block:
    """Runs a generator up to its `yield`, and on to its end however the block ends. It decorates a function too."""

    def __init__(self, steps: Callable[[], Iterator[None]]) -> None:
        self._steps = steps

    def __enter__(self) -> None:
        self._running = self._steps()
        next(self._running)

    def __exit__(self, *raised: object) -> None:
        next(self._running, None)

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def inside(*args: Any, **kwargs: Any) -> Any:
            with Block(self._steps):
                return function(*args, **kwargs)

        return cast(_Function, inside)


def around(steps: Callable[_Parameters, Iterator[None]]) -> Callable[_Parameters, Block]:
    @functools.wraps(steps)
    def block(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> Block:
        return Block(functools.partial(steps, *args, **kwargs))

    return block
