"""A replay-and-repair debugger for LLM agent teams.

Each name is imported when it is first used, so that recording does not load the analysis.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from symrepl._base.errors import RecordingWarning, SymreplError
    from symrepl._compare.comparison import compare
    from symrepl._compare.results import Comparison
    from symrepl._diagnose.diagnosis import Diagnosis, diagnose
    from symrepl._engine.record.decorators import record, tool
    from symrepl._engine.record.run import current_run
    from symrepl._engine.scope import agent
    from symrepl._engine.state.postgres import Postgres
    from symrepl._fork.arms import Trial
    from symrepl._fork.fork import Fork
    from symrepl._fork.replay import Replay, replay
    from symrepl._fork.what_if import fork
    from symrepl._repair.batch import Repair, repair
    from symrepl._state.store import Store
    from symrepl._store.runs import diff, label, load, load_all
    from symrepl._trace import Step, Trace
    from symrepl._trace.comparison import Diff

__all__ = [
    "Comparison",
    "Diagnosis",
    "Diff",
    "Fork",
    "Postgres",
    "RecordingWarning",
    "Repair",
    "Replay",
    "Step",
    "Store",
    "SymreplError",
    "Trace",
    "Trial",
    "agent",
    "compare",
    "current_run",
    "diagnose",
    "diff",
    "fork",
    "label",
    "load",
    "load_all",
    "record",
    "repair",
    "replay",
    "tool",
]

_HOMES = {
    "_compare.comparison": ("compare",),
    "_compare.results": ("Comparison",),
    "_diagnose.diagnosis": ("Diagnosis", "diagnose"),
    "_engine.record.decorators": ("record", "tool"),
    "_engine.record.run": ("current_run",),
    "_engine.state.postgres": ("Postgres",),
    "_state.store": ("Store",),
    "_engine.scope": ("agent",),
    "_base.errors": ("RecordingWarning", "SymreplError"),
    "_fork.arms": ("Trial",),
    "_fork.fork": ("Fork",),
    "_fork.what_if": ("fork",),
    "_fork.replay": ("Replay", "replay"),
    "_repair.batch": ("Repair", "repair"),
    "_store.runs": ("diff", "label", "load", "load_all"),
    "_trace": ("Step", "Trace"),
    "_trace.comparison": ("Diff",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"symrepl.{module}"), name))
        raise AttributeError(f"module 'symrepl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
