"""`[tool.symrepl]` in pyproject.toml, and the variables that override it."""

import functools
import os
from collections.abc import Mapping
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
_TYPES = {"dir": str, "model": str, "disable": bool, "effects": dict}


def load_settings(from_file: bool = True) -> Settings:
    file = settings_file() if from_file else None
    settings = _read(file, file.stat().st_mtime_ns) if file else Settings()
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
def _read(file: Path, modified: int) -> Settings:
    import tomllib

    try:
        table = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("symrepl", {})
        _check(table)
    except (OSError, ValueError, AttributeError) as error:
        raise SymreplError(f"Cannot use the settings in {file}: {error}.") from None
    return Settings(**(table | {"dir": file.parent / table["dir"]} if "dir" in table else table))


def _check(table: dict[str, Any]) -> None:
    for name, value in table.items():
        if name not in _TYPES:
            raise ValueError(f"[tool.symrepl] has no setting {name!r}; it has {', '.join(_TYPES)}")
        if not isinstance(value, _TYPES[name]):
            raise ValueError(f"{name} must be a {_TYPES[name].__name__}, not {value!r}")
    for name, effect in table.get("effects", {}).items():
        if effect not in get_args(Effect):
            raise ValueError(f'the effect of {name} must be "read", "state" or "irreversible", not {effect!r}')
