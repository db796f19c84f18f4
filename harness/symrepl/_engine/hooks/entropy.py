"""The clock, random numbers and temporary paths, caught at their source.

Each reading is a draw, filed under its source, the function that asked, and the lane. The real source is always
read too, so a seeded generator moves on exactly as it would without symrepl.
"""

import ctypes
import datetime
import functools
import gc
import os
import random
import sys
import tempfile
import time
import types
import uuid
from collections.abc import Callable
from typing import Any

from symrepl._bundle.classes import module_name
from symrepl._engine.gate import SCOPE, Value
from symrepl._engine.scope import any_scope, current
from symrepl._project.files import is_library

# What these read never reaches a prompt, varies with the network, or must be true for a server to accept it.
_UNRECORDED = frozenset(
    """anthropic anyio asyncio azure botocore concurrent ddtrace genai_prices google http httpcore httpcore2 httpx
    httpx2 importlib jwt logging multiprocessing openai opentelemetry rich selectors sentry_sdk ssl symrepl
    symrepl_adapters tenacity threading urllib3""".split()  # noqa: SIM905
)
_FILE_HOOKS = ("symrepl._engine.containment.containment", "symrepl._engine.containment.files")
_RELAYS = ("random", "uuid", "tempfile", __name__, *_FILE_HOOKS)
real_time = time.time
real_monotonic = time.monotonic
_replaced: dict[int, tuple[object, object]] = {}
_rebound: set[str] = set()


class ImportClock:
    """Seconds to add to the time while a recorded program is imported, for `TODAY = date.today()`."""

    shift = 0.0


@functools.lru_cache(maxsize=4096)
def _site(module: str, function: str) -> str | None:
    return None if module.partition(".")[0] in _UNRECORDED else f"{module_name(module)}:{function}"


def _draw(source: str, value: Value) -> Value:
    scope = current()
    if scope is None and not ImportClock.shift:
        return value
    frame = sys._getframe(1)
    while frame.f_globals.get("__name__") in _RELAYS and frame.f_back:
        # tempfile's own use of random numbers must stay fresh, or a name would be taken twice.
        if source != "path" and frame.f_globals["__name__"] == "tempfile":
            return value
        frame = frame.f_back
    site = _site(str(frame.f_globals.get("__name__")), frame.f_code.co_qualname)
    if site is None:
        return value
    if scope is not None:
        return scope.gate.draw(scope, source, site, value)
    shifted = source == "time" and isinstance(value, float) and any_scope() is None
    return value + ImportClock.shift if shifted else value  # type: ignore[operator, return-value]


class _Builtin:
    """Stands in for a built-in function. A plain function would not do: stored on a class, it would bind."""

    __name__: str

    def __reduce__(self) -> str:
        return self.__name__


def _replace(owner: object, name: str, make: Callable[[Any], Callable[..., Any]]) -> None:
    real = getattr(owner, name)
    # A class for each, so that a call passes no method on its way: event loops read the clock all the time.
    stand_in = type(name, (_Builtin,), {"__call__": staticmethod(make(real))})()
    functools.update_wrapper(stand_in, real)
    stand_in.__module__ = getattr(owner, "__name__", "random")
    _replaced[id(real)] = (real, stand_in)
    setattr(owner, name, stand_in)


def _stopwatch(real: Callable[[], float]) -> Callable[[], float]:
    """Libraries time their waits and connections by these, so only the user's own readings are draws."""

    def read() -> float:
        scope = SCOPE.get()
        caller = None if scope is None or scope.muted else sys._getframe().f_back
        return real() if caller is None or is_library(caller.f_code.co_filename) else _draw(real.__name__, real())

    return read


def _now() -> float:
    return _draw("time", real_time())


def _sleep(real: Callable[[float], None], seconds: float, /) -> None:
    """No other thread's answer should wait for one that sleeps."""
    if scope := current():
        scope.gate.arrivals.step_aside()
    real(seconds)


def _install_clocks() -> None:
    localtime = time.localtime
    _replace(time, "time", lambda real: _now)
    _replace(time, "time_ns", lambda real: lambda: _draw("time_ns", real()))
    for name in ("monotonic", "perf_counter"):
        _replace(time, name, _stopwatch)
    for name in ("localtime", "gmtime", "ctime"):
        _replace(time, name, lambda real: lambda seconds=None: real(_now() if seconds is None else seconds))
    _replace(time, "asctime", lambda real: lambda *moment: real(*moment or [localtime(_now())]))
    _replace(time, "strftime", lambda real: lambda form, *moment: real(form, *moment or [localtime(_now())]))

    _replace(time, "sleep", lambda real: functools.partial(_sleep, real))

    def today(cls: Any) -> Any:
        return cls.fromtimestamp(_now())

    def now(cls: Any, tz: datetime.tzinfo | None = None) -> Any:
        return cls.fromtimestamp(_now(), tz)

    def utcnow(cls: Any) -> Any:
        return cls.fromtimestamp(_now(), datetime.UTC).replace(tzinfo=None)

    # The classes are built in and refuse setattr; replacing them would miss `from datetime import datetime`.
    for cls, method in ((datetime.date, today), (datetime.datetime, now), (datetime.datetime, utcnow)):
        method.__qualname__ = f"{cls.__name__}.{method.__name__}"
        gc.get_referents(vars(cls))[0][method.__name__] = classmethod(method)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


def _install_random() -> None:
    # `random.choice` and the rest are methods of one hidden generator, which call these two on it.
    for owner in (random, vars(random)["_inst"]):
        _replace(owner, "random", lambda real: lambda: _draw("random", real()))
        _replace(owner, "getrandbits", lambda real: lambda k: _draw(f"bits{k}", real(k)))

    real_seed = random.Random.seed

    @functools.wraps(real_seed)
    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None and current():
            a = _draw("seed", int.from_bytes(os.urandom(16)))
        real_seed(self, a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    vars(uuid)["os"] = _UuidOs("os")


class _UuidOs(types.ModuleType):
    """`os` as the uuid module sees it. The real `os.urandom` makes keys, which must never be recorded."""

    def __getattr__(self, name: str) -> Any:
        return getattr(os, name)

    def urandom(self, size: int) -> bytes:
        return bytes.fromhex(_draw(f"uuid{size}", os.urandom(size).hex()))


def _install_paths() -> None:
    def folder(real: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: _path(real(*args, **kwargs))

    def file(real: Callable[..., Any]) -> Callable[..., Any]:
        def create(*args: Any, **kwargs: Any) -> Any:
            descriptor, path = real(*args, **kwargs)
            return descriptor, _path(path)

        return create

    _replace(tempfile, "mkdtemp", folder)
    _replace(tempfile, "_mkstemp_inner", file)


def _path(path: str | bytes) -> str | bytes:
    return _draw("path", path) if isinstance(path, str) else path


def install() -> None:
    _install_clocks()
    _install_random()
    _install_paths()


def rebind() -> None:
    """Catch up with each `from time import time` that the user's modules ran before `install`."""
    for name in sys.modules.keys() - _rebound:
        _rebound.add(name)
        module = None if name.partition(".")[0] in _UNRECORDED else sys.modules.get(name)
        names = vars(module) if type(module) is types.ModuleType else {}
        if not is_library(names.get("__file__")):
            names.update({key: _replaced[id(value)][1] for key, value in list(names.items()) if id(value) in _replaced})
