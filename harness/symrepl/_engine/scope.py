"""Which run, agent and lane the running code belongs to."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar, cast

from symrepl._engine.gate import SCOPE, Lane, Scope, Sentry
from symrepl._engine.hooks.stack import importing_library

_Parameters = ParamSpec("_Parameters")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Block:
    """A `with` block, or a decorator, that runs a generator up to its `yield` and on to its end however it ends.

    `contextlib.contextmanager` assigns to the traceback of what passes through it, which a frozen exception refuses.
    """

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


class _Handover(threading.local):
    """The lane that this thread was given, and the lane that gave it."""

    parent: Lane | None = None
    lane: Lane | None = None


class Outside:
    """What belongs to no run. While this process replays or forks, the last of `guards` is asked about it."""

    guards: list[Sentry] = []  # noqa: RUF012
    muted: Scope | None = None


_handover = _Handover()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: SCOPE.set(None))


def any_scope() -> Scope | None:
    """The scope of a run that has not ended, muted or not."""
    scope = SCOPE.get()
    if scope is None or scope.gate.closed:
        return None
    if importing_library():
        return replace(scope, muted=True)
    # `pool.submit(copy_context().run, ...)` brings the parent's lane along with the rest of its context.
    if scope.lane is _handover.parent and _handover.lane is not None:
        return replace(scope, lane=_handover.lane)
    return scope


def own_guard() -> Sentry | None:
    """The guard of the replay or fork that started this thread or task, also after that has ended."""
    scope = SCOPE.get()
    return None if scope is None else scope.gate.guard


def any_guard() -> Sentry | None:
    return own_guard() or next(reversed(Outside.guards), None)


def current() -> Scope | None:
    scope = any_scope()
    return None if scope is None or scope.muted else scope


class entered:  # noqa: N801
    """A block in this scope."""

    __slots__ = ("_scope", "_token")

    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._token = SCOPE.set(self._scope)

    def __exit__(self, *raised: object) -> None:
        token = self._token
        try:
            SCOPE.reset(token)
        except ValueError:  # A generator may go on, or be closed, in another context than the one it began in.
            if SCOPE.get() is self._scope:
                SCOPE.set(None if token.old_value is token.MISSING else token.old_value)


@around
def handed_over(parent: Lane, scope: Scope) -> Iterator[None]:
    """Enter `scope` on a thread that `parent` gave work to."""
    _handover.parent, _handover.lane = parent, scope.lane
    try:
        with entered(scope):
            yield
    finally:
        _handover.parent = _handover.lane = None


@around
def agent(name: str) -> Iterator[None]:
    """Name the agent that makes the calls inside this block. Outside a recorded run it does nothing."""
    scope = any_scope()
    named = scope and replace(scope, agent=str(name), purpose=None)
    blocks = named.blocks if named else None
    if named and blocks is not None:
        blocks.append(named)
    try:
        with entered(named):
            yield
    finally:
        if named and blocks is not None:
            blocks[:] = [block for block in blocks if block is not named]  # An outer one may be equal.


@around
def purpose(text: str) -> Iterator[None]:
    """Say what a framework asks the model for inside this block, such as "progress ledger"."""
    scope = any_scope()
    with entered(scope and replace(scope, purpose=text)):
        yield


@around
def muted() -> Iterator[None]:
    """Leave what happens inside out of the run. In a replay its connections are refused, with no divergence."""
    scope = any_scope()
    with entered(replace(scope, muted=True) if scope else Outside.muted):
        yield


def note(text: str) -> None:
    """Warn of something that will not replay, and tell the bundle's readers too. Outside a run it does nothing."""
    if scope := any_scope():
        scope.gate.recorder.note(text)


def in_run() -> bool:
    """Whether calls made here concern the gate. An adapter can skip its work where they do not."""
    scope = any_scope()
    return any_guard() is not None if scope is None else not scope.muted


def replaying() -> bool:
    """Whether the program runs in a replay or a fork, before or after the anchor."""
    return own_guard() is not None or any(guard.whole_process for guard in Outside.guards)
