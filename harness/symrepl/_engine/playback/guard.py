"""Watching for what goes round the gate, so that a replay does no harm and nothing goes live silently."""

import contextlib
import functools
import os
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn

from symrepl._engine.containment import databases, files, processes
from symrepl._engine.containment.containment import FILES, Containment, Reach, containment_here
from symrepl._engine.effects import declarations
from symrepl._engine.effects.browser import Browsing
from symrepl._engine.gate import SCOPE, Scope, no_run
from symrepl._engine.hooks import audit, escapes
from symrepl._engine.hooks.stack import importing_library
from symrepl._engine.playback.halts import CannotGoLive
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record.registry import Registry, stop_import
from symrepl._engine.scope import Outside, any_guard, any_scope, own_guard
from symrepl._trace import Effect

ALLOWANCE = "network"
SUBPROCESS = "subprocess"
# Audit events, each with the position of its address or command.
_CONNECTIONS = {"socket.connect": 1, "socket.sendto": 1, "socket.sendmsg": 1, escapes.CONNECTION: 0}
_PROCESSES = {
    "subprocess.Popen": 1,
    "os.system": 0,
    "os.posix_spawn": 0,
    "os.exec": 0,
    "os.spawn": 1,
    "os.startfile": 0,
    escapes.PROCESS: 0,
}
_EVENTS = frozenset({*_CONNECTIONS, *_PROCESSES, "socket.getaddrinfo", "os.fork", "os.forkpty"})
_LOCAL_NAMES = (None, "", "localhost", "127.0.0.1", "0.0.0.0", "::1", "::")


class Guard:
    """The watch over a whole process that symrepl started, or over one run in the user's own."""

    def __init__(self) -> None:
        self.playback: Playback | None = None
        """None while the program is imported, and its arguments are made."""
        self.whole_process = False
        self.network_allowed = False
        self.effects: Mapping[str, Effect] = {}
        self.containment: Containment | None = None
        self.has_stopped_run = False
        self._processes_allowed = self._files_allowed = True
        self._trusts_processes = False
        self._thread = threading.get_ident()
        self._forking: int | None = None

    def install(self) -> None:
        _listen()
        self.whole_process = Browsing.offline = True
        Outside.guards.append(self)
        Outside.muted = no_run()

    def contain(self, allow: Collection[str], unless_state: Collection[str] = ()) -> None:
        """From now on the program writes to scratch copies and starts no process, unless one of these says so."""
        self._trusts_processes = SUBPROCESS in allow
        self._processes_allowed, self._files_allowed = (each in (*allow, *unless_state) for each in (SUBPROCESS, FILES))
        if not self._files_allowed:
            self.contain_state()

    def contain_state(self) -> Containment:
        """Declared state needs the scratch layer, whatever else may be written for real."""
        self.containment = self.containment or Containment(self._reach, self._refuse_write)
        self.containment.trusts_processes = self._trusts_processes
        return self.containment

    @contextlib.contextmanager
    def watching(self, allow: Collection[str]) -> Iterator[None]:
        _listen()
        self.contain(allow)
        Outside.guards.append(self)
        Browsing.offline = True
        try:
            if self.containment is not None:
                databases.watch_open_connections(self.containment)
            yield
        finally:
            Outside.guards.remove(self)
            Browsing.offline = bool(Outside.guards)
            self.clear()

    def clear(self) -> None:
        """Throw away what the run wrote."""
        if self.containment is not None:
            self.containment.close()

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

    def _reach(self) -> Reach | None:
        if not self._answers_for_caller():
            return None
        if self._files_allowed:
            return "real"
        scope, playback = any_scope(), self.playback
        tool = scope.within if scope else None
        if tool is not None and playback is not None and tool.route.reaches_out:
            if tool.route.tried or (playback.live.allows(tool.request.name) and not tool.route.stands_in):
                return "real"
            if tool.request.effect != "state":
                return "either"
        # A library's own thread may have begun in the run, and lives on in the user's process.
        is_left_over = scope is None and (ended := SCOPE.get()) is not None and ended.muted
        return "either" if importing_library() or (is_left_over and not self.whole_process) else "scratch"

    def _connection(self, address: object) -> None:
        scope, playback = any_scope(), self.playback
        if self.containment is not None and self.containment.has_stores:
            is_state = scope is not None and scope.within is not None and scope.within.request.effect == "state"
            if is_state or self.containment.is_working:  # A store's copy may be on a server.
                return
        if playback is not None and scope is not None:
            tool = scope.within
            judging = playback.concluded and playback.plan.judged
            may_reach_out = (playback.is_live or judging) and (scope.muted or (tool and tool.route.reaches_out))
            if may_reach_out or (tool is not None and tool.route.tried):
                return
        if address is None or escapes.is_socket_pair():
            return
        what = f"a connection to {escapes.place_of(address)} that no adapter saw ({escapes.caller()})"
        if not self.network_allowed and self._answers_for_caller():
            self._refuse(scope, what, _way_out(ALLOWANCE), ConnectionRefusedError)
        elif playback is not None:
            playback.excuse(f"{what} was let through")

    def _process(self, command: object, is_led: bool) -> None:
        """A tool that runs, a check and a factory of arguments are meant to, and may start what they need."""
        scope, playback = any_scope(), self.playback
        if not is_led and (containment := containment_here()) and not escapes.is_housekeeping():
            containment.require_trust(f"the process {escapes.program_of(command)}")
        is_factory = playback is None and not Registry.importing
        is_meant = is_factory or importing_library() or (scope is not None and (scope.muted or scope.within))
        if is_meant or not self._answers_for_caller() or escapes.is_housekeeping():
            return
        what = f"the process {escapes.program_of(command)}, started outside a tool ({escapes.caller()})"
        if not self._processes_allowed:
            self._refuse(scope, what, _way_out(SUBPROCESS), PermissionError)
        elif playback is not None:
            playback.excuse(f"{what} ran for real")

    def _before_fork(self) -> None:
        """The new process has no scope, and must have the same scratch layer."""
        self._forking = threading.get_ident() if self._answers_for_caller() else None
        if self.containment is not None and self._forking and not self.containment.closed:
            with self.containment.working() as overlay:
                overlay.folder("files")

    def _answers_for_caller(self) -> bool:
        """In the user's process, other threads and tasks have their own work to do."""
        preparing = self.playback is None and threading.get_ident() == self._thread
        return self.whole_process or preparing or own_guard() is self

    def _refuse_write(self, what: str, way_out: str) -> NoReturn:
        self._refuse(any_scope(), f"{what} ({escapes.caller()})", way_out, PermissionError)

    def _refuse(self, scope: Scope | None, what: str, way_out: str, error: type[Exception]) -> NoReturn:
        playback = self.playback
        if playback is None or (scope is not None and scope.muted):
            raise error(f"symrepl refused {what}. {way_out}.")
        if playback.concluded or playback.halted is not None:
            playback.excuse(f"{what} was refused, after the run's end")
            raise error(f"symrepl refused {what}. {way_out}.")
        self.has_stopped_run = True
        if playback.is_live:
            raise playback.halt(CannotGoLive(f"The fork was stopped at {what}. {way_out}."))
        playback.stop_at(scope.within if scope else None, f"symrepl refused {what}. {way_out}")


def _way_out(allowance: str) -> str:
    return f"Move it into a @symrepl.tool and record again, or let it through with --allow {allowance}"


@functools.cache
def _listen() -> None:
    """For good, as an audit hook cannot be removed. With no guard, none of these does anything."""
    audit.listen(_EVENTS, _audit)
    files.install()
    databases.install()
    processes.install()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_follow_fork)


def _follow_fork() -> None:
    for guard in Outside.guards:
        if isinstance(guard, Guard) and guard._forking == threading.get_ident():
            guard.whole_process = True


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not isinstance(guard := any_guard(), Guard):
        return
    if event in _PROCESSES:
        guard._process(arguments[_PROCESSES[event]], is_led=event in ("subprocess.Popen", "os.system"))
    elif event in _CONNECTIONS:
        guard._connection(arguments[_CONNECTIONS[event]])
    elif event != "socket.getaddrinfo":
        guard._before_fork()
    elif arguments[0] not in (*_LOCAL_NAMES, *escapes.Led.hosts):
        guard._connection(arguments[:2])
