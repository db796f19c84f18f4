"""The functions that have `@record`. A command asks for them, and must not pay for importing the engine."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from symrepl._base.frozen import Frozen

if TYPE_CHECKING:
    from symrepl._engine.record.run import Program


class ImportStopped(BaseException):
    """A program that is being imported for a replay was about to do something for real."""


class Recordable(Frozen):
    """A function that has `@record`, with its options."""

    program: Program
    module: str
    dir: Path | None
    sample: float | None = None


class Registry:
    """The recorded functions of this process."""

    functions: dict[tuple[str, str], Recordable] = {}  # noqa: RUF012
    """All that has `@record`, by module and name: a replay starts nothing else."""
    importing = False


def stop_import(what: str) -> None:
    if Registry.importing:
        raise ImportStopped(what)
