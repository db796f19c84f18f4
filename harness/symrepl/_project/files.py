"""The files of a user's project."""

import functools
import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

_STDLIB = sysconfig.get_path("stdlib")
OWN_PACKAGES = ("symrepl", "symrepl_adapters")
TEST_BUNDLES_FOLDER = "__symrepl__"
"""Beside a test's file, for its bundles."""
_INSTALLED = ("node_modules", "site-packages", "__pycache__")
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def is_installed(folder: Path) -> bool:
    """Whether a tool filled this folder: a virtual or conda environment, installed packages, or bytecode."""
    return folder.name in _INSTALLED or any(os.path.lexists(folder / mark) for mark in _MARKS_OF_AN_ENVIRONMENT)


def project_files(root: Path) -> Iterator[Path]:
    """In a fixed order. It goes into no folder that is hidden or installed."""
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not (name.startswith(".") or is_installed(Path(parent, name))))
        yield from (Path(parent, name) for name in sorted(names))


@functools.lru_cache(maxsize=4096)
def is_library(file: str | None) -> bool:
    """Whether code of this file is Python's own, or an installed package's."""
    return file is None or "site-packages" in file or "dist-packages" in file or file.startswith((_STDLIB, "<frozen"))


def is_users(frame: FrameType) -> bool:
    """Whether a frame runs the user's code, and neither a library's nor symrepl's."""
    package = str(frame.f_globals.get("__package__")).partition(".")[0]
    return package not in OWN_PACKAGES and not is_library(frame.f_code.co_filename)
