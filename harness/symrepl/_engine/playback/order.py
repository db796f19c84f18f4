"""Which recorded calls a replay or fork serves, and releasing their answers in the recorded order."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from symrepl._bundle.reader import Bundle, Call
from symrepl._engine.gate import Moment
from symrepl._engine.hooks.entropy import real_monotonic
from symrepl._engine.hooks.stack import is_waiting
from symrepl._engine.scope import entered
from symrepl._engine.waits import TURN_ROUNDS, has_work, running_loop

Event = tuple[Call, Moment]

_WATCHER = "symrepl-order"
_SETTLE_SECONDS = 0.25
_POLL_SECONDS = 0.05
_IDLE_PATIENCE = 2.0
_BUSY_PATIENCE = 30.0


class _Ticket(Future[None]):
    blocks = False
    """Its thread stands still for it, where a task would let the loop go on."""

    def result(self, timeout: float | None = None) -> None:
        self.blocks = True
        super().result(timeout)


@dataclass
class _Waiter:
    """A thread or task that waits for its turn."""

    position: int | None
    """None: it waits to be cancelled, as it was when recorded."""
    call: Call | None
    patience: float = 0.0
    ready: Callable[[], bool] | None = None
    """In place of a position: it waits until this holds."""
    thread: int = field(default_factory=threading.get_ident)
    task: object = field(default_factory=lambda: running_loop() and asyncio.current_task())
    loop: asyncio.AbstractEventLoop | None = field(default_factory=running_loop)
    future: _Ticket = field(default_factory=_Ticket)


@dataclass(frozen=True)
class _Turn:
    """A thread that got an answer, and may still be acting on it."""

    task: object = field(default_factory=lambda: running_loop() and asyncio.current_task())
    loop: asyncio.AbstractEventLoop | None = field(default_factory=running_loop)
    since: float = field(default_factory=real_monotonic)


class Order:
    """The recorded sequence of events. If a wait cannot end, `stalled(due, waiting)` must `fail` or `dissolve` it."""

    def __init__(self, events: Iterable[Event], stalled: Callable[[Call | None, list[Call]], None]) -> None:
        self._events = sorted(events, key=lambda event: _stamp(event)[0])
        self._positions = {event: position for position, event in enumerate(self._events)}
        self._stalled = stalled
        self._done: set[int] = set()
        self._cursor = 0
        self._waiters: list[_Waiter] = []
        self._turns: dict[int, _Turn] = {}
        self._progress = real_monotonic()
        self._error: BaseException | None = None
        self._changed = threading.Condition(threading.RLock())
        self._watcher: threading.Thread | None = None
        self.at_work: list[object] = []
        """One item for each call that another process is working on, which no thread here shows."""
        self.bystanders: set[object] = set()
        """Threads and tasks of the process that have no part in the run."""
        self.patient = False
        """Someone is in a debugger, so no wait is too long."""

    def alone(self) -> bool:
        """Whether the caller is the only thread or task, so that nothing can happen while it waits."""
        if set(self._threads()) - {threading.current_thread()}:
            return False
        return running_loop() is None or asyncio.all_tasks() - self.bystanders <= {asyncio.current_task()}

    def _threads(self) -> list[threading.Thread]:
        return [thread for thread in threading.enumerate() if thread.name != _WATCHER and thread not in self.bystanders]

    @property
    def finished(self) -> bool:
        return self._cursor >= len(self._events)

    @property
    def time(self) -> float:
        """How far into the recorded run the replay has come, in seconds."""
        return _stamp(self._events[self._cursor - 1])[1] if self._cursor else 0.0

    def before(self, event: Event) -> Future[None]:
        """Done when it is this event's turn; at once, if the event is no part of the order."""
        return self._wait(_Waiter(self._positions.get(event, 0), event[0]))

    def after(self, event: Event, waiting: Call) -> Future[None]:
        return self._wait(_Waiter(self._positions[event] + 1, waiting))

    def end(self, waiting: Call | None = None) -> Future[None]:
        return self._wait(_Waiter(len(self._events), waiting))

    def until(self, holds: Callable[[], bool], waiting: Call, seconds: float) -> Future[None]:
        """Done soon after `holds()` does, or else when a call that took `seconds` would surely have ended."""
        deadline = real_monotonic() + seconds + _SETTLE_SECONDS

        def ready() -> bool:
            nonlocal deadline
            if holds():  # Whoever timed out may look again at once.
                deadline = min(deadline, real_monotonic() + _POLL_SECONDS)
            return real_monotonic() >= deadline

        return self._wait(_Waiter(None, waiting, seconds, ready))

    def never(self, waiting: Call, patience: float) -> Future[None]:
        return self._wait(_Waiter(None, waiting, patience))

    def done(self, *events: Event, released: bool = False) -> None:
        """With `released`, the next answer waits until the caller has acted on this one."""
        with self._changed:
            fresh = {self._positions[event] for event in events if event in self._positions} - self._done
            if not fresh:
                return
            self._done |= fresh
            self._progress = real_monotonic()
            while self._cursor in self._done:
                self._cursor += 1
            if released:
                self._begin_turn()
            self._release()

    def dissolve(self) -> None:
        """Let everything through from now on."""
        self.done(*self._events)

    def fail(self, error: BaseException) -> None:
        with self._changed:
            self._error = self._error or error
            self._release()
            self._changed.notify()

    def _begin_turn(self) -> None:
        thread = threading.get_ident()
        turn = self._turns[thread] = _Turn()

        def settle(loop: asyncio.AbstractEventLoop, rounds: int) -> None:
            with self._changed:
                if self._turns.get(thread) is turn and rounds and has_work(loop):
                    loop.call_soon(settle, loop, rounds - 1)
                elif self._turns.get(thread) is turn:
                    del self._turns[thread]
                    self._release()

        if turn.loop is not None:
            turn.loop.call_soon(settle, turn.loop, TURN_ROUNDS)

    def _wait(self, waiter: _Waiter) -> Future[None]:
        with self._changed:
            turn = self._turns.get(waiter.thread)
            # Whoever is back at the gate has done what it would with its last answer.
            if turn and turn.task in (None, waiter.task):
                del self._turns[waiter.thread]
            self._waiters.append(waiter)
            self._release()
            if not waiter.future.done():
                self._progress = real_monotonic()
                self._watch_from_now(waiter)
        return waiter.future

    def _watch_from_now(self, waiter: _Waiter) -> None:
        if waiter.position is not None and waiter.position > self._cursor and self.alone():
            self._stall()
        elif self._watcher is None:
            self._watcher = threading.Thread(target=self._watch, name=_WATCHER, daemon=True)
            with entered(None):
                self._watcher.start()
        self._changed.notify()

    def _is_next(self, waiter: _Waiter) -> bool:
        return waiter.position is not None and waiter.position <= self._cursor

    def _release(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            due = self._is_next(waiter) and not self._turns
            due = due or (waiter.ready is not None and waiter.ready())
            if not (due or self._error or waiter.future.cancelled()):
                self._waiters.append(waiter)
            elif waiter.future.set_running_or_notify_cancel():
                waiter.future.set_exception(self._error) if self._error else waiter.future.set_result(None)
        if self._turns and self._waiters:
            self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while self._error is None:
                self._changed.wait(0.001 if self._turns and self._waiters else _POLL_SECONDS)
                self._turns = {thread: turn for thread, turn in self._turns.items() if not self._is_over(turn, thread)}
                self._release()
                if self._waiters and not self.patient and real_monotonic() - self._progress > self._patience():
                    self._lose_patience()

    def _is_over(self, turn: _Turn, thread: int) -> bool:
        """A guess, so none is made while only tasks of the turn's own loop are next: that loop tells for itself."""
        upcoming = filter(self._is_next, self._waiters)
        if turn.loop is not None and all(each.loop is turn.loop and not each.future.blocks for each in upcoming):
            return False
        return real_monotonic() - turn.since > _SETTLE_SECONDS or is_waiting(thread, turn.loop is not None)

    def _lose_patience(self) -> None:
        if any(map(self._is_next, self._waiters)):
            self._turns, self._progress = {}, real_monotonic()
        else:
            self._stall()

    def _patience(self) -> float:
        """A quiet spell may last a few times what it did when recorded, and longer while a thread is at work."""
        others = (thread.ident for thread in self._threads())
        idle = not self.at_work and all(is_waiting(thread) for thread in others if thread is not None)
        gap = 0.0 if self.finished else _stamp(self._events[self._cursor])[1] - self.time
        recorded = max(gap, *(waiter.patience for waiter in self._waiters))
        return (_IDLE_PATIENCE if idle else _BUSY_PATIENCE) + 3 * recorded

    def _stall(self) -> None:
        due = None if self.finished else self._events[self._cursor][0]
        self._stalled(due, [waiter.call for waiter in self._waiters if waiter.call is not None])


def events_of(call: Call) -> list[Event]:
    """A call that was cancelled or never came back has no end to wait for."""
    events: list[Event] = [(call, "begin")]
    if call.end is not None and call.end.result.response is not None:
        events.append((call, "head"))
    if call.answered:
        events.append((call, "end"))
    return events


def _stamp(event: Event) -> tuple[int, float]:
    call, moment = event
    if moment == "begin" or call.end is None:
        return call.begin.tick, call.begin.time
    response = call.end.result.response
    return (response.tick if moment == "head" and response else call.end.tick), call.end.time


@dataclass(frozen=True)
class Prefix:
    """The recorded calls that are served: all of them, or those before a fork's anchor."""

    calls: frozenset[Call]
    anchor: Call | None
    around: tuple[Call, ...]
    """The tools that the anchor is inside of, innermost first. They have to run again."""
    _inner: Mapping[Call, Sequence[Call]]

    @classmethod
    def of(cls, bundle: Bundle, step: int | None) -> Prefix:
        inner = defaultdict[Call, list[Call]](list)
        for call in bundle.calls:
            for tool in bundle.enclosing(call):
                inner[tool].append(call)
        if step is None:
            return cls(frozenset(bundle.calls), None, (), inner)
        anchor = bundle.steps[step]
        around = tuple(bundle.enclosing(anchor))
        before = [call for call in bundle.calls[: anchor.begin.call] if call not in around and _over(call, anchor)]
        return cls(frozenset(before).union(*(inner.get(call, ()) for call in before)), anchor, around, inner)

    @property
    def threshold(self) -> Call | None:
        """The call at which a fork goes live."""
        return self.around[-1] if self.around else self.anchor

    def inside(self, tool: Call) -> Sequence[Call]:
        return self._inner.get(tool, ())

    def awaits(self, unclaimed: Container[Call]) -> bool:
        """Whether a fork that is live has yet to meet its anchor, or a call of its prefix."""
        return self.anchor in unclaimed or any(call in unclaimed for call in self.calls)

    def events(self) -> list[Event]:
        if self.threshold is None:
            return [event for call in self.calls for event in events_of(call)]
        # A tool that runs again is live, and what it does inside cannot be waited for.
        ordered = self.calls.difference(self.inside(self.threshold))
        return [(self.threshold, "begin"), *(event for call in ordered for event in events_of(call))]


def _over(call: Call, anchor: Call) -> bool:
    """Whether the record has the last word on a call: it was answered, or given up on before the anchor began."""
    return call.answered or (call.end is not None and call.end.tick < anchor.begin.tick)
