"""`[tool.symrepl]` in pyproject.toml, and the variables that override it."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from symrepl._errors import SymreplError
from symrepl._trace import Effect


@dataclass(frozen=True)
class Settings:
    dir: Path = Path(".symrepl/bundles")
    model: str | None = None
    disable: bool = False
    effects: Mapping[str, Effect] = field(default_factory=dict)


FORKS_FOLDER = "forks"
ANALYSES_FOLDER = "analyses"
"""Under `dir`: the bundles of trials, and of symrepl's own model calls."""
_TYPES: dict[str, Any] = {"dir": str, "model": str, "disable": bool, "effects": dict}


def _refuse(mistake: str) -> None:
    raise SymreplError(mistake)


def load_settings(on_mistake: Callable[[str], None] = _refuse) -> Settings:
    """Where `on_mistake` returns, the settings that are right still hold."""
    file = settings_file()
    settings, mistakes = _read(file, file.stat().st_mtime_ns) if file else (Settings(), ())
    for mistake in mistakes:
        on_mistake(f"Cannot use the settings in {file}: {mistake}.")
    disable = os.environ.get("SYMREPL_DISABLE", "").lower()
    return replace(
        settings,
        dir=Path(os.environ.get("SYMREPL_DIR") or settings.dir).expanduser(),
        model=os.environ.get("SYMREPL_MODEL") or settings.model,
        disable=disable not in ("0", "false", "no", "off") if disable else settings.disable,
    )


def settings_file() -> Path | None:
    """The nearest pyproject.toml, in the working folder or above it."""
    folder = Path.cwd()
    return next(filter(Path.is_file, (place / "pyproject.toml" for place in (folder, *folder.parents))), None)


@functools.lru_cache(maxsize=16)
def _read(file: Path, modified: int) -> tuple[Settings, tuple[str, ...]]:
    import tomllib

    try:
        table = dict(tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("symrepl", {}))
    except (OSError, ValueError, AttributeError, TypeError) as error:
        return Settings(), (str(error),)
    mistakes = {name: mistake for name, value in table.items() if (mistake := _mistake(name, value))}
    good = {
        name: file.parent / value if name == "dir" else value for name, value in table.items() if name not in mistakes
    }
    return Settings(**good), tuple(mistakes.values())


def _mistake(name: str, value: Any) -> str | None:
    if name not in _TYPES:
        return f"[tool.symrepl] has no setting {name!r}; it has {', '.join(_TYPES)}"
    if not isinstance(value, _TYPES[name]):
        return f"{name} must be a {_TYPES[name].__name__}, not {value!r}"
    for tool, effect in value.items() if name == "effects" else ():
        if effect not in get_args(Effect):
            return f'the effect of {tool} must be "read", "state" or "irreversible", not {effect!r}'
    return None
