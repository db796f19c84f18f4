"""Stopping a replay in the user's own frame: in pdb, or in whatever `sys.breakpointhook` starts."""

import asyncio
import bdb
import os
import pdb
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType, TracebackType
from typing import Any

from symrepl._base.text import escaped
from symrepl._engine.hooks.stack import frames
from symrepl._engine.plan import Stops
from symrepl._engine.playback.divergences import called
from symrepl._engine.playback.halts import QUIT, CannotGoLive, Diverged
from symrepl._engine.playback.playback import Playback
from symrepl._engine.waits import running_loop
from symrepl._project.files import OWN_PACKAGES, is_users

# Beyond these, a stack is no longer the run's.
_RUN_BEGINS = ("symrepl._engine.record.run", "symrepl._engine.record.streams")
_LOOP = "asyncio.events"


class Debugger:
    """The stops of one replay: at a chosen step, at a divergence, and where the program raised."""

    def __init__(self, playback: Playback, stops: Stops) -> None:
        self._playback = playback
        self._stops = stops
        self._saw_divergence = False

    def at_step(self, step: int) -> None:
        if step == self._stops.break_at:
            request = self._playback.bundle.steps[step].begin.request
            if not self._stop(f"Step {step}: {called(request)} is about to be answered from the bundle."):
                raise self._playback.halt(CannotGoLive(QUIT))

    def at_halt(self) -> None:
        halt = self._playback.halted
        if self._stops.on_fault and isinstance(halt, Diverged) and not self._playback.concluded:
            self._saw_divergence = True
            difference = halt.divergence.diff if halt.divergence.diff != halt.divergence.reason else ""
            self._stop(f"{halt}.\n{difference}".strip())

    def after(self, error: BaseException | None) -> None:
        if not self._stops.on_fault or self._saw_divergence or not isinstance(error, Exception):
            return
        places = list(traceback.walk_tb(error.__traceback__))
        while places and not is_users(places[-1][0]):
            places.pop()
        if not places or isinstance(error, bdb.BdbQuit):
            return
        _announce(f"The program raised {type(error).__name__}: {error}")
        if not _is_stock():
            _call_hook(*places[-1])
            return
        own = None
        for frame, line in reversed(places):
            if is_users(frame):
                own = TracebackType(own, frame, frame.f_lasti, line)
        pdb.post_mortem(own)

    def _stop(self, message: str) -> bool:
        """Returns whether to go on."""
        self._playback.order.patient = True
        frame = _users_frame()
        _announce(message)
        if not _is_stock():
            _call_hook(frame, frame.f_lineno)
            return True
        return _interact(frame)


def _announce(message: str) -> None:
    sys.stderr.write(escaped(message, keep="\n") + "\n")


def _is_stock() -> bool:
    return sys.breakpointhook is sys.__breakpointhook__ and not os.environ.get("PYTHONBREAKPOINT")


def _interact(frame: FrameType) -> bool:
    """`set_trace` would stop at the next line to run, which is symrepl's. This stops at `frame`, and steps from it."""
    debugger = pdb.Pdb(skip=[f"{package}.*" for package in OWN_PACKAGES], nosigint=True)
    debugger.reset()
    for outer, _ in traceback.walk_stack(frame):
        outer.f_trace, debugger.botframe = debugger.trace_dispatch, outer
    earlier = sys.gettrace()
    debugger.interaction(frame, None)
    goes_on = debugger.stopframe is debugger.botframe and debugger.stoplineno == -1 and not debugger.breaks
    sys.settrace(earlier if goes_on or debugger.quitting else debugger.trace_dispatch)
    return not debugger.quitting


def _call_hook(frame: FrameType, line: int) -> None:
    """A hook stops in its caller, so the caller is made to look like the user's frame, and has its variables."""
    code = compile("\n" * (line - 1) + "__import__('sys').breakpointhook()", frame.f_code.co_filename, "exec")
    exec(code.replace(co_name=frame.f_code.co_name), frame.f_globals, frame.f_locals)


def _users_frame() -> FrameType:
    """Where a framework calls from a thread or task of its own, the user's code is waiting in another."""
    tasks = asyncio.all_tasks() if running_loop() else ()
    stacks = [
        *(list(_awaiting(task.get_coro()))[::-1] for task in tasks),
        *([frame for frame, _ in traceback.walk_stack(top)] for top in sys._current_frames().values()),
    ]
    of_run = (stack for stack in stacks if any(_module(frame) in _RUN_BEGINS for frame in stack))
    found = (frame for stack in (frames(), *of_run) for frame in _inside_run(stack) if is_users(frame))
    return next(found, sys._getframe(1))


def _awaiting(coroutine: Any) -> Iterator[FrameType]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await


def _inside_run(stack: Iterable[FrameType]) -> Iterator[FrameType]:
    for frame in stack:
        if _module(frame) in (*_RUN_BEGINS, _LOOP):
            return
        yield frame


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
