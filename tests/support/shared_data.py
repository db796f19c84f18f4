"""The public data sets, which are kept outside the project."""

import os
from pathlib import Path

import pytest


def shared_data(name):
    """The path of a data set's folder or file. Skips the test where it is absent."""
    root = os.environ.get("SYMREPL_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data"
    path = Path(root) / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is absent: set SYMREPL_DATA to the folder that holds it")
    return path
