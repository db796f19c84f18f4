"""Watching for what goes round the gate, so that nothing goes live silently."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from symrepl._engine.effects import declarations
from symrepl._engine.effects.browser import Browsing
from symrepl._engine.gate import Scope, no_run
from symrepl._engine.hooks.stack import frames
from symrepl._engine.playback.halts import CannotGoLive
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record.decorators import stop_import
from symrepl._engine.scope import Outside, any_guard, any_scope, own_guard
from symrepl._project.files import is_library
from symrepl._trace import Effect

ALLOWANCE = "network"
_EVENTS = frozenset({"socket.connect", "socket.sendto", "socket.getaddrinfo", "subprocess.Popen", "os.system"})
_LOCAL_NAMES = (None, "", "localhost", "127.0.0.1", "0.0.0.0", "::1", "::")


class Guard:
    """Over a whole process that symrepl started, or over one run in the user's own."""

    def __init__(self) -> None:
        self.playback: Playback | None = None
        """None while the program is imported, and its arguments are made."""
        self.whole_process = False
        self._thread = threading.get_ident()
        self.network_allowed = False
        self.effects: Mapping[str, Effect] = {}

    def install(self) -> None:
        _listen()
        self.whole_process = Browsing.offline = True
        Outside.guards.append(self)
        Outside.muted = no_run()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        Outside.guards.append(self)
        Browsing.offline = True
        try:
            yield
        finally:
            Outside.guards.remove(self)
            Browsing.offline = bool(Outside.guards)

    def admit(self, name: str, in_code: Effect | None) -> None:
        """An action from a thread that the run did not start, or from after its end."""
        effect, playback = declarations.resolve(name, in_code, self.effects), self.playback
        if playback is None:
            if effect != "state":
                stop_import(f"calls the tool {name}")
                self._refuse(None, f"a call of {name} before the run", "Call it inside the run", RuntimeError)
            return
        harmless = effect == "state" or (playback.is_live and (effect == "read" or playback.live.allows(name)))
        if playback.halted is None and harmless:
            return
        way_out = "Call it before the run returns, from a thread, pool or task that the run starts, and record again"
        self._refuse(None, f"a call of {name} from outside the run", way_out, RuntimeError)

    def _connection(self, address: object) -> None:
        scope, playback = any_scope(), self.playback
        if sys._getframe(2).f_code.co_name.endswith("socketpair"):
            return
        if playback is not None and scope is not None:
            if scope.within is not None and scope.within.route.tried:
                return
            judging = playback.concluded and playback.plan.judged
            if (playback.is_live or judging) and (scope.muted or _in_live_tool(scope)):
                return
        place = ":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address)
        what = f"a connection to {place} that no adapter saw ({_caller()})"
        if not self.network_allowed and self._answers_for_caller():
            way_out = f"Move it into a @symrepl.tool and record again, or let it through with --allow {ALLOWANCE}"
            self._refuse(scope, what, way_out, ConnectionRefusedError)
        elif playback is not None:
            playback.excuse(f"{what} was let through")

    def _answers_for_caller(self) -> bool:
        """In the user's process, other threads and tasks have their own work to do."""
        preparing = self.playback is None and threading.get_ident() == self._thread
        return self.whole_process or preparing or own_guard() is self

    def _process(self, program: object) -> None:
        scope = any_scope()
        if self.playback is None or scope is None or scope.muted or scope.within or not self._answers_for_caller():
            return
        # Libraries ask `uname` and the like; what the user's own code starts may matter.
        files = (frame.f_code.co_filename for frame in frames() if not _is_ours(frame.f_globals, "subprocess"))
        if not is_library(next(files, None)) and isinstance(program, str | bytes | os.PathLike):
            name = os.fsdecode(program).split(" ")[0]
            self.playback.excuse(f"the program started {name} outside a tool, so that ran for real")

    def _refuse(self, scope: Scope | None, what: str, way_out: str, error: type[Exception]) -> None:
        playback = self.playback
        if playback is None or (scope is not None and scope.muted):
            raise error(f"symrepl refused {what}. {way_out}.")
        if playback.concluded or playback.halted is not None:
            playback.excuse(f"{what} was refused, after the run's end")
            raise error(f"symrepl refused {what}. {way_out}.")
        if playback.is_live:
            raise playback.halt(CannotGoLive(f"The fork was stopped at {what}. {way_out}."))
        playback.stop_at(scope.within if scope else None, f"symrepl refused {what}. {way_out}")


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed. With no guard it does nothing."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not isinstance(guard := any_guard(), Guard):
        return
    if event in ("subprocess.Popen", "os.system"):
        guard._process(arguments[0])
    elif event != "socket.getaddrinfo":
        guard._connection(arguments[1])
    elif arguments[0] not in _LOCAL_NAMES:
        guard._connection(arguments[:2])


def _in_live_tool(scope: Scope) -> bool:
    return scope.within is not None and scope.within.route.reaches_out


def _is_ours(names: Mapping[str, Any], *others: str) -> bool:
    return str(names.get("__name__")).startswith(("symrepl", *others))


def _caller() -> str:
    """The user's line that led to the connection, and the library that it called."""
    library = None
    for frame in frames():
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not _is_ours(frame.f_globals):
            if not is_library(frame.f_code.co_filename):
                return f"{frame.f_code.co_filename}:{frame.f_lineno}" + (f", through {library}" if library else "")
            if package not in ("asyncio", "threading", "concurrent", "runpy"):
                library = package
    return f"made by {library or 'asyncio'}"
