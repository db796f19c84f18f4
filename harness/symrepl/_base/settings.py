"""`[tool.symrepl]` in pyproject.toml, and the variables that override it."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any, get_args

from symrepl._base.errors import SymreplError
from symrepl._base.frozen import Frozen
from symrepl._base.terms import Effect


class Settings(Frozen):
    """A project's settings."""

    dir: Path = Path(".symrepl/bundles")
    """Where bundles go; `.symrepl/bundles` by default. Also `SYMREPL_DIR`."""
    model: str | None = None
    """The analyst, as for `--model`. Also `SYMREPL_MODEL`."""
    disable: bool = False
    """Record nothing, and install no hook. Also `SYMREPL_DISABLE=1`."""
    effects: Mapping[str, Effect] = field(default_factory=dict)
    """Tools' names or patterns, each with `read`, `state` or `irreversible`."""
    sample: float = 1.0
    """The share of runs to record, unless `@record` gives one. Also `SYMREPL_SAMPLE`."""
    state: tuple[str, ...] = ()
    """Databases, files and folders of which each trial gets a copy."""
    keep_cookies: bool = False
    """Store a browser's cookies, so that forks stay logged in."""
    redact: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    """Names, each with a regular expression whose matches become placeholders."""
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Dollars for a million tokens of each kind, by a model's name or a pattern."""


FORKS_FOLDER = "forks"
ANALYSES_FOLDER = "analyses"
"""Under `dir`: the bundles of trials, and of symrepl's own model calls."""
STATE_FOLDER = ".state"
_RATES = {"input", "output", "cached", "cache_write"}
_TYPES: dict[str, tuple[Any, str]] = {
    "dir": (str, "a str"),
    "model": (str, "a str"),
    "disable": (bool, "a bool"),
    "effects": (dict, "a dict"),
    "state": (str | list, "a path or a list of paths"),
    "prices": (dict, "a table of models and their prices"),
    "sample": (int | float, "a number from 0 to 1"),
    "keep_cookies": (bool, "a bool"),
    "redact": (dict, "a table of names and patterns, such as card = '\\d{16}'"),
}


def _refuse(mistake: str) -> None:
    raise SymreplError(mistake)


def load_settings(on_mistake: Callable[[str], None] = _refuse) -> Settings:
    """Where `on_mistake` returns, the settings that are right still hold. One in `redact` disables recording."""
    file = settings_file()
    try:
        settings, mistakes = _read(file, file.stat().st_mtime_ns) if file else (_DEFAULTS, {})
    except OSError as error:  # It may hold patterns. The next call tries again.
        settings, mistakes = _DEFAULTS, {"redact": str(error.strerror)}
    for mistake in mistakes.values():
        on_mistake(f"Cannot use the settings in {file}: {mistake}.")
    changes: dict[str, Any] = {}
    if folder := os.environ.get("SYMREPL_DIR"):
        changes["dir"] = _folder(folder)
    if model := os.environ.get("SYMREPL_MODEL"):
        changes["model"] = model
    if disable := os.environ.get("SYMREPL_DISABLE"):
        changes["disable"] = disable.lower() not in ("0", "false", "no", "off")
    if sample := os.environ.get("SYMREPL_SAMPLE", "").strip():
        if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-\d+)?", sample) and is_share(float(sample)):
            changes["sample"] = float(sample)
        else:
            on_mistake(f"SYMREPL_SAMPLE must be a number from 0 to 1, such as 0.05, not {sample!r}.")
    if any(name.startswith("redact") for name in mistakes):
        changes["disable"] = True
    return replace(settings, **changes) if changes else settings


def is_share(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1


def settings_file() -> Path | None:
    """The nearest pyproject.toml, in the working folder or above it."""
    # Each call of a recorded function asks, sampled or not, and pathlib would take several times as long.
    return next((file for name, file in _places(os.getcwd()) if os.access(name, os.F_OK)), None)  # noqa: PTH109


_DEFAULTS = Settings()
_folder = functools.lru_cache(maxsize=16)(lambda name: Path(name).expanduser())


@functools.lru_cache(maxsize=16)
def _places(folder: str) -> list[tuple[str, Path]]:
    files = (place / "pyproject.toml" for place in (Path(folder), *Path(folder).parents))
    return [(str(file), file) for file in files]


@functools.lru_cache(maxsize=16)
def _read(file: Path, modified: int) -> tuple[Settings, Mapping[str, str]]:
    """With the mistakes, each by the setting that it costs."""
    import tomllib

    content = file.read_bytes()
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        table = dict(document.get("tool", {}).get("symrepl", {}))
    except (ValueError, AttributeError, TypeError) as error:
        cause = "it is not in UTF-8, as TOML must be" if isinstance(error, UnicodeError) else str(error)
        cause += "; write a pattern between single quotes" * cause.startswith("Unescaped")
        return _DEFAULTS, {"redact" if b"redact" in content.replace(b"\0", b"") else "": cause}
    mistakes = {name: mistake for name, value in table.items() if (mistake := _mistake(name, value))}
    good = {name: value for name, value in table.items() if name not in mistakes}
    mistakes |= _misplaced(document)
    if "dir" in good:
        good["dir"] = file.parent / _folder(good["dir"])
    if "state" in good:
        names = [good["state"]] if isinstance(good["state"], str) else good["state"]
        good["state"] = tuple(name if "://" in name else str(file.parent / _folder(name)) for name in names)
    if "redact" in good:
        good["redact"] = {name: re.compile(pattern) for name, pattern in good["redact"].items()}
    return Settings(**good), mistakes


def _misplaced(document: Mapping[str, Any]) -> dict[str, str]:
    """Patterns under a misspelt heading would otherwise hide nothing, and say nothing."""
    for above, table in {"": document, "tool.": document.get("tool"), "tools.": document.get("tools")}.items():
        for name, settings in table.items() if isinstance(table, dict) else ():
            is_misspelt = name.lower() == "symrepl" and above + name != "tool.symrepl"
            if is_misspelt and isinstance(settings, dict) and "redact" in settings:
                return {"redact": f"[{above}{name}.redact] must be written [tool.symrepl.redact]"}
    return {}


def _mistake(name: str, value: Any) -> str | None:
    if name not in _TYPES:
        return f"[tool.symrepl] has no setting {name!r}; it has {', '.join(_TYPES)}"
    kind, wanted = _TYPES[name]
    if not isinstance(value, kind) or (name == "sample" and not is_share(value)):
        return f"{name} must be {wanted}, not {value!r}"
    if name == "state" and not (value != "" and all(each and isinstance(each, str) for each in value)):
        return f"{name} must be {wanted}, not {value!r}"
    for tool, effect in value.items() if name == "effects" else ():
        if effect not in get_args(Effect):
            return f'the effect of {tool} must be "read", "state" or "irreversible", not {effect!r}'
    for model, rates in value.items() if name == "prices" else ():
        has_names = isinstance(rates, dict) and {"input", "output"} <= rates.keys() <= _RATES
        if not has_names or not all(type(rate) in (int, float) and 0 <= rate < 1e9 for rate in rates.values()):
            return (
                f'the price of {model} must be written "NAME" = {{ input = 3, output = 15 }}, in dollars for a million '
                "tokens; cached and cache_write may be added"
            )
    return next(filter(None, map(_pattern_mistake, value, value.values())), None) if name == "redact" else None


def _pattern_mistake(name: str, pattern: Any) -> str | None:
    if name == "dir" and re.fullmatch(r"[\w./~-]+", str(pattern)):
        return "dir stands under [tool.symrepl.redact]; move it up under [tool.symrepl]"
    if not isinstance(pattern, str) or not pattern or "\b" in pattern:  # Between double quotes, \b is a backspace.
        return f"redact.{name} must be a regular expression between single quotes"
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return f"redact.{name} is no regular expression ({error})"
    return None
