"""symrepl's own work with a model, recorded like any run, so that it is a bundle that replays."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._bundle.records import Entry
from symrepl._engine.hooks import installer
from symrepl._engine.record.run import Execution, Program

T = TypeVar("T")


def on_record(
    function: Callable[..., T], entry: Entry, arguments: tuple[object, ...], tags: tuple[str, ...] = ()
) -> tuple[T, Path | None]:
    """What the function returns, and its bundle if one was written. A replay calls `entry` with the arguments."""
    settings = load_settings()
    if settings.disable:
        return function(*arguments), None
    installer.install()
    execution = Execution(Program(function=function, entry=entry, tags=tags), settings.dir / ANALYSES_FOLDER, {})
    result, path = execution.call(arguments, {}), execution.gate.recorder.path
    return result, path if path and path.exists() else None
