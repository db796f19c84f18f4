"""CrewAI: crews, Flows and single agents."""

import importlib
from typing import Any

from symrepl.adapter import Adapter

_STOP_WORDS = ("stop", "stop_sequences")


def _install() -> None:
    # Tools first: if a later seam has moved, they are frozen all the same.
    for part in ("tools", "crews", "people"):
        importlib.import_module(f"{__name__}.{part}").install()


def _with_sorted_stop_words(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    return body | {key: sorted(body[key], key=str) for key in _STOP_WORDS if isinstance(body.get(key), list)}


ADAPTER = Adapter(
    name="CrewAI",
    distribution="crewai",
    tested=("1.15",),
    install=_install,
    # Every Flow opens a LanceDB memory. LanceDB itself does not survive a fork, but most of its time goes on these.
    preload=("crewai.hooks.contexts", "crewai.skills.tool", "lance_namespace", "pandas", "pyarrow.dataset"),
    excuses={"CrewAI keeps stop words in a set, whose order varies": _with_sorted_stop_words},
)
