"""Refusing the connections that no adapter saw, so that nothing goes live silently."""

import sys
from typing import Any

from symrepl._engine.browsing import Browsing
from symrepl._engine.callers import frames, is_library
from symrepl._engine.playback.halts import CannotGoLive
from symrepl._engine.playback.playback import Playback
from symrepl._engine.scope import any_scope

ALLOWANCE = "network"
_LOCAL_NAMES = (None, "", "localhost", "127.0.0.1", "0.0.0.0", "::1", "::")


class NetworkGuard:
    """An audit hook cannot be removed, so this is only for a process that symrepl started."""

    def __init__(self) -> None:
        self.playback: Playback | None = None
        """None while the program is imported."""
        self.allowed = False

    def install(self) -> None:
        sys.addaudithook(self._audit)
        Browsing.offline = True

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto"):
            self._refuse(arguments[1])
        elif event == "socket.getaddrinfo" and arguments[0] not in _LOCAL_NAMES:
            self._refuse(arguments[:2])

    def _refuse(self, address: object) -> None:
        scope, playback = any_scope(), self.playback
        if self.allowed or sys._getframe(2).f_code.co_name.endswith("socketpair"):
            return
        in_live_tool = scope is not None and scope.within is not None and scope.within.route.origin == "live"
        if playback is not None and playback.is_live and (scope is None or scope.muted or in_live_tool):
            return
        place = ":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address)
        what = f"a connection to {place} that no adapter saw ({_caller()})"
        way_out = f"Move it into a @symrepl.tool and record again, or let it through with --allow {ALLOWANCE}"
        if playback is None or (scope is not None and scope.muted) or playback.concluded:
            raise ConnectionRefusedError(f"symrepl refused {what}. {way_out}.")
        if playback.is_live:
            raise playback.halt(CannotGoLive(f"The fork was stopped at {what}. {way_out}."))
        playback.stop_at(scope.within if scope else None, f"symrepl refused {what}. {way_out}")


def _caller() -> str:
    """The user's line that led to the connection, and the library that it called."""
    library = None
    for frame in frames():
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not package.startswith("symrepl"):
            if not is_library(frame.f_code.co_filename):
                return f"{frame.f_code.co_filename}:{frame.f_lineno}" + (f", through {library}" if library else "")
            if package not in ("asyncio", "threading", "concurrent", "runpy"):
                library = package
    return f"made by {library or 'asyncio'}"
