"""How a test fails on a divergence."""

import os
import shlex
from pathlib import Path
from typing import NoReturn

import pytest

from symrepl._engine.plan import Divergence


def fail(*lines: str) -> NoReturn:
    raise pytest.fail.Exception("\n".join(lines), pytrace=False) from None


def told(divergence: Divergence) -> str:
    agent = f" ({divergence.agent})" if divergence.agent else ""
    lines = [f"Replay diverged at step {divergence.step}{agent}: {divergence.reason}."]
    if divergence.diff != divergence.reason:
        lines.append(divergence.diff)
    return "\n".join([*lines, *(f"Since the recording: {change}." for change in divergence.changes)])


def record_command(item: pytest.Item) -> str:
    test = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}::{item.nodeid.partition('::')[2]}"
    return shlex.join(["pytest", "--symrepl-record", test])


def named(path: Path) -> str:
    return shlex.quote(os.path.relpath(path))
