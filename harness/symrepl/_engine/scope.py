"""Which run, agent and lane the running code belongs to."""

from __future__ import annotations

import itertools
import os
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextvars import Context, ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from symrepl._engine.blocks import around
from symrepl._engine.hooks.stack import importing_library

if TYPE_CHECKING:
    from symrepl._engine.gate import Gate, Passage
    from symrepl._engine.playback.guard import Guard


class Lane:
    """A thread, task or tool call, named by who started it, so that it has the same name in a replay."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.backing_off = False
        """Its last replayed request failed, so a sleep is the wait before a retry."""
        self._started: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def branch(self, label: str) -> Lane:
        path = f"{self.name}/{label}/{next(self._started[label])}"
        return Lane(f"{zlib.crc32(path.encode(errors='replace')):x}")


@dataclass(frozen=True, slots=True)
class Scope:
    gate: Gate
    lane: Lane
    agent: str | None = None
    purpose: str | None = None
    within: Passage | None = None
    muted: bool = False
    """Nothing passes the gate: this is the sending of a request, or a framework's housekeeping."""
    blocks: list[Scope] | None = field(default=None, compare=False, repr=False)
    """The `agent` blocks that are open in the run's first lane. A stream goes on in the innermost."""

    def branch(self, label: str) -> Scope:
        return replace(self, lane=self.lane.branch(label), blocks=None)


class _Handover(threading.local):
    """The lane that this thread was given, and the lane that gave it."""

    parent: Lane | None = None
    lane: Lane | None = None


class Outside:
    """While this process replays or forks, the last of `guards` is asked about what belongs to no run."""

    guards: list[Guard] = []  # noqa: RUF012
    muted: Scope | None = None


_scope: ContextVar[Scope | None] = ContextVar("symrepl", default=None)
_handover = _Handover()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _scope.set(None))


def any_scope() -> Scope | None:
    """The scope of a run that has not ended, muted or not."""
    scope = _scope.get()
    if scope is None or scope.gate.closed:
        return None
    if importing_library():
        return replace(scope, muted=True)
    # `pool.submit(copy_context().run, ...)` brings the parent's lane along with the rest of its context.
    if scope.lane is _handover.parent and _handover.lane is not None:
        return replace(scope, lane=_handover.lane)
    return scope


def own_guard() -> Guard | None:
    """The guard of the replay or fork that started this thread or task, also after that has ended."""
    scope = _scope.get()
    return None if scope is None else scope.gate.guard


def any_guard() -> Guard | None:
    return own_guard() or next(reversed(Outside.guards), None)


def scope_in(context: Context) -> Scope | None:
    return context.get(_scope)


def current() -> Scope | None:
    scope = any_scope()
    return None if scope is None or scope.muted else scope


class entered:  # noqa: N801
    """A block in this scope."""

    __slots__ = ("_scope", "_token")

    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._token = _scope.set(self._scope)

    def __exit__(self, *raised: object) -> None:
        token = self._token
        try:
            _scope.reset(token)
        except ValueError:  # A generator may go on, or be closed, in another context than the one it began in.
            if _scope.get() is self._scope:
                _scope.set(None if token.old_value is token.MISSING else token.old_value)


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
