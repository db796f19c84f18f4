"""Connections and processes that go round the gate. A recording names each, and a replay's guard is asked first.

These are wrappers and no audit hook, which would slow all of a process that records.
"""

import contextlib
import functools
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import wrapt

from symrepl._engine.gate import Gate, Scope
from symrepl._engine.hooks.stack import frames
from symrepl._engine.scope import any_guard, current
from symrepl._project.files import is_library

CONNECTION = "symrepl.connection"
PROCESS = "symrepl.process"
"""The audit events for those that Python itself does not announce. Their argument is a name."""
# Clients that connect in native code.
_DRIVERS = {
    "psycopg2": ("connect",),
    "psycopg": ("connect", "Connection.connect", "AsyncConnection.connect"),
    "MySQLdb.connections": ("Connection.__init__",),
    "mysql.connector": ("connect",),
    "mariadb": ("connect",),
    "pyodbc": ("connect",),
    "pymssql": ("connect",),
    "oracledb": ("connect",),
    "curl_cffi": ("Curl.perform", "AsyncCurl.add_handle"),
    "grpc._channel": ("_UnaryUnaryMultiCallable._prepare", "_UnaryStreamMultiCallable.__call__"),
    "grpc.aio._channel": ("UnaryUnaryMultiCallable.__call__", "UnaryStreamMultiCallable.__call__"),
    "uvloop": ("Loop.create_connection",),
}
_PLUMBING = (
    "symrepl",
    "wrapt",
    "subprocess",
    "asyncio",
    "anyio",
    "os",
    "threading",
    "concurrent",
    "runpy",
    "contextlib",
)
# These ask the system about itself, fetch a credential, or start what an adapter controls.
_HOUSEKEEPERS = ("platform", "ctypes", "uuid", "distro", "cpuinfo", "playwright", "azure", "google", "botocore")


Lead = Callable[[Any, Any], Any]
"""Given the arguments of a driver's `connect`, the keywords with which it reaches a private copy, or None."""


class Led:
    """The connections to PostgreSQL databases that are declared state."""

    declared: dict[str, Callable[[Any, Any], bool]] = {}  # noqa: RUF012
    leads: list[Lead] = []  # noqa: RUF012
    hosts: list[str] = []  # noqa: RUF012
    own = threading.local()

    @classmethod
    @contextlib.contextmanager
    def by(cls, lead: Lead, host: str = "") -> Iterator[None]:
        cls.leads.append(lead)
        cls.hosts.append(host)
        try:
            yield
        finally:
            cls.leads.remove(lead)
            cls.hosts.remove(host)

    @classmethod
    @contextlib.contextmanager
    def unseen(cls) -> Iterator[None]:
        """For symrepl's own."""
        cls.own.connects = True
        try:
            yield
        finally:
            cls.own.connects = False


def install() -> None:
    for method in ("connect", "connect_ex", "sendall"):
        wrapt.wrap_function_wrapper(socket.socket, method, _send if method == "sendall" else _connect)
    wrapt.wrap_function_wrapper(socket, "getaddrinfo", _look_up)
    os.system = functools.update_wrapper(functools.partial(_system, os.system), os.system)
    _wrap_on_import("ssl", ("SSLSocket.sendall",), _send)
    _wrap_on_import("subprocess", ("Popen.__init__",), _start)
    for module in ("spawn_posix", "spawn_win32", "forkserver"):
        _wrap_on_import(f"multiprocessing.popen_{module}", ("Popen.__init__",), _spawn)
    for module, functions in _DRIVERS.items():
        _wrap_on_import(module, functions, functools.partial(_use_driver, module.partition(".")[0]))


def place_of(address: object) -> str:
    return ":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address)


def program_of(command: Any) -> str:
    """Its name alone: the arguments may hold a secret."""
    with contextlib.suppress(ValueError, TypeError, LookupError):
        if isinstance(command, list) and command[:2] == ["/bin/sh", "-c"]:
            command = command[2]
        words = os.fsdecode(command).split() if isinstance(command, str | bytes | os.PathLike) else command
        return next((os.path.basename(word) for word in map(os.fsdecode, words[:9]) if "=" not in word), "a process")
    return "a process"


def is_housekeeping() -> bool:
    """Whether the process that is being started is symrepl's own, or of a library that does no harm with it."""
    for frame in frames():
        module = str(frame.f_globals.get("__name__"))
        if module == "symrepl._project.git":
            return True
        if (package := module.partition(".")[0]) not in _PLUMBING:
            return package in _HOUSEKEEPERS and is_library(frame.f_code.co_filename)
    return False


def is_socket_pair() -> bool:
    """On Windows, Python makes one by connecting to itself."""
    return any(frame.f_code.co_name.endswith("socketpair") for frame in frames())


def caller() -> str:
    """The user's line that led here, and the library that it called."""
    library = None
    for frame in frames():
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not package.startswith("symrepl") and not is_library(frame.f_code.co_filename):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}" + (f", through {library}" if library else "")
        if package not in (*_PLUMBING, "symrepl_adapters"):
            library = package
    return f"made by {library or 'asyncio'}"


def _wrap_on_import(module: str, functions: tuple[str, ...], wrapper: Callable[..., Any]) -> None:
    def wrap(imported: object) -> None:
        for function in functions:
            with contextlib.suppress(AttributeError, TypeError):  # Not every version has it.
                wrapt.wrap_function_wrapper(imported, function, wrapper)

    wrapt.register_post_import_hook(wrap, module)


def _outside_tools() -> Scope | None:
    scope = current()
    return scope if scope is not None and scope.within is None else None


def _missed(what: str) -> None:
    if (scope := _outside_tools()) and scope.gate.playback is None:
        with scope.gate.shield():
            scope.gate.recorder.note(
                f"{what} ({caller()}) is not recorded, and a replay will stop there. Move it into a @symrepl.tool"
            )


class _Servers:
    """The servers that one run reached by itself."""

    def __init__(self, gate: Gate) -> None:
        self.hosts: dict[str, str] = {}
        """By IP address, the name that was looked up."""
        self.named: set[object] = set()


def _look_up(real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    found = real(*args, **kwargs)
    if args and isinstance(args[0], str) and (scope := _outside_tools()):
        scope.gate.part(_Servers).hosts.update({each[4][0]: args[0] for each in found})
    return found


def _missed_server(scope: Scope, address: Any) -> None:
    servers = scope.gate.part(_Servers)
    if isinstance(address, tuple) and len(address) > 1:
        address = (servers.hosts.get(str(address[0]), address[0]), address[1])
    if (place := place_of(address)) not in servers.named:
        servers.named.add(place)
        _missed(f"a connection to {place} that no adapter knows")


def _connect(real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    if args and (scope := _outside_tools()) and not is_socket_pair():
        _missed_server(scope, args[0])
    return real(*args, **kwargs)


def _send(real: Callable[..., Any], sender: socket.socket, args: Any, kwargs: Any) -> Any:
    """The connection may be older than the run, as one in a pool is."""
    if (scope := _outside_tools()) and sender.family in (socket.AF_INET, socket.AF_INET6):
        try:
            address = sender.getpeername()
        except OSError:
            return real(*args, **kwargs)
        _missed_server(scope, address)
        sys.audit(CONNECTION, place_of(address))
    return real(*args, **kwargs)


def _use_driver(driver: str, real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    is_postgres = driver.startswith("psycopg")
    if is_postgres and getattr(Led.own, "connects", False):
        return real(*args, **kwargs)
    containment = getattr(any_guard(), "containment", None)
    for lead in Led.leads if is_postgres and containment and containment.reach() else ():
        if (led := lead(args, kwargs)) is not None:
            return real(*args, **led)
    if not (is_postgres and any(is_state(args, kwargs) for is_state in list(Led.declared.values()))):
        _missed(f"a connection to a server of {driver} that no adapter knows")
    if any_guard() is not None:
        sys.audit(CONNECTION, f"a server of {driver}")
    return real(*args, **kwargs)


def _start(real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    if _outside_tools() and not is_housekeeping():
        _missed(f"the process {program_of(args[0] if args else kwargs.get('args'))}")
    return real(*args, **kwargs)


def _system(real: Callable[..., int], command: Any) -> Any:
    return _start(real, None, (command,), {})


def _spawn(real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    _missed("the process python")
    sys.audit(PROCESS, "python")
    return real(*args, **kwargs)
