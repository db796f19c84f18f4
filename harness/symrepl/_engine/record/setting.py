"""What a bundle notes of the process that recorded it."""

import ctypes
import functools
import os
import platform
import sys
import time
from pathlib import Path

from symrepl._base.settings import load_settings
from symrepl._bundle.classes import module_name
from symrepl._bundle.environment import Environment
from symrepl._bundle.records import Entry, Setting
from symrepl._project.git import git_line

COMMIT_VARIABLE = "SYMREPL_COMMIT"
BASE_URL_VARIABLES = (
    *("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT"),
    # Without these, a cloud's SDK cannot say where it would send a request.
    *("AWS_REGION", "AWS_DEFAULT_REGION", "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
    *("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"),
)


def capture(clock: float) -> Setting:
    folder, environment = _here(), Environment.now()
    return Setting(
        folder=str(folder),
        clock=clock,
        timezone=os.environ.get("TZ") or _system_timezone(),
        hash_seed=hash_seed(),
        python=platform.python_version(),
        commit=commit_here(),
        secret_variables=tuple(environment.secrets),
        base_urls={name: os.environ[name] for name in BASE_URL_VARIABLES if name in os.environ},
        variables=environment.names,
        patterns=tuple(load_settings(on_mistake=lambda mistake: None).redact),
    )


def hash_seed() -> int | None:
    """This process's, or None where Python drew one at random."""
    seed = os.environ.get("PYTHONHASHSEED", "")
    return int(seed) if seed.isdecimal() and _is_in_force(int(seed)) else None


@functools.cache
def _is_in_force(seed: int) -> bool:
    """Programs and `.env` files often set the variable once Python has started, where it does nothing."""
    if seed == 0:
        return not sys.flags.hash_randomization
    try:
        key = bytes((ctypes.c_ubyte * 8).in_dll(ctypes.pythonapi, "_Py_HashSecret"))
    except ValueError:  # An embedded Python may not export it.
        return True
    # CPython makes the key from the seed with this generator.
    return key == bytes((seed := seed * 214013 + 2531011) >> 16 & 0xFF for _ in key)


def commit_here() -> str | None:
    return os.environ.get(COMMIT_VARIABLE, "").strip() or _commit(_here())


def trace_id() -> str | None:
    """Of the surrounding OpenTelemetry span. A program that has not imported that library has none."""
    try:
        context = sys.modules["opentelemetry.trace"].get_current_span().get_span_context()
        return f"{context.trace_id:032x}" if context.is_valid else None
    except Exception:
        return None


def entry_of(module: str, function: str | None) -> Entry:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Entry(module=module_name(module), file=file and _relative(file, _here()), function=function)


def _here() -> Path:
    """Every run asks, and parsing a path takes longer than the system call."""
    return _path(os.getcwd())  # noqa: PTH109


_path = functools.lru_cache(maxsize=16)(Path)


@functools.lru_cache(maxsize=256)
def _relative(file: str, folder: Path) -> str | None:
    path = Path(file).resolve()
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else None


@functools.cache
def _system_timezone() -> str:
    """As a value for TZ: the zone's name where the system tells it, else today's offset."""
    if name := os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2]:
        return name
    offset = time.localtime().tm_gmtoff // 60
    return f"<{time.strftime('%z')}>{'-' if offset > 0 else '+'}{abs(offset) // 60}:{abs(offset) % 60:02}"


@functools.lru_cache(maxsize=16)
def _commit(folder: Path) -> str | None:
    if not any((place / ".git").exists() for place in (folder, *folder.parents)):
        return None
    return git_line(folder, "rev-parse", "HEAD", timeout=5)
