"""Naming the steps at fault by asking a model. Code checks each step and quote that it cites."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symrepl._analyst import Analyst, Answer, Listener, Model
from symrepl._diagnose.judges.case import Case
from symrepl._diagnose.judges.continual import continual
from symrepl._diagnose.judges.log import Log
from symrepl._diagnose.judges.methods import all_at_once, binary_search, step_by_step, weigh
from symrepl._diagnose.suspect import Suspect
from symrepl._engine.plan import Cost

__all__ = ["JUDGES", "Judgement", "judge"]

JUDGES: Mapping[str, Callable[[Case], tuple[Suspect, ...]]] = {
    "weigh": weigh,
    "all-at-once": all_at_once,
    "step-by-step": step_by_step,
    "binary-search": binary_search,
    "continual": continual,
}


@dataclass(frozen=True)
class Judgement:
    """What a judge found, and what that cost."""

    suspects: tuple[Suspect, ...]
    notes: tuple[str, ...]
    spent: Cost
    reused: Cost


def judge(
    method: str,
    log: Log,
    model: Model,
    budget: Cost,
    earlier: Mapping[str, Answer],
    listener: Listener | None = None,
) -> Judgement:
    """The entry of an analysis bundle. It reads no file: its arguments are all that a replay needs."""
    with Analyst(model, budget, earlier, listener or Listener()) as analyst:
        case = Case(log, analyst)
        suspects = JUDGES[method](case) if log.entries else ()
    return Judgement(suspects, tuple(case.notes), analyst.spent, analyst.reused)
