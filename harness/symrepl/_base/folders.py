"""Folders for what quotes a run."""

from pathlib import Path


def make_private(folder: Path) -> None:
    """Each level that is missing is made for the owner alone. One that exists keeps the mode that its owner chose."""
    try:
        folder.mkdir(0o700, exist_ok=True)
    except FileNotFoundError:
        if folder.parent == folder:
            raise
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
