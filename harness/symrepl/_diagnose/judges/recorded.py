"""Running a judge through the gate, so that its diagnosis is a bundle that replays."""

import functools
from dataclasses import replace
from pathlib import Path

from symrepl._analyst import Listener, Model
from symrepl._analyst.journal import Journal
from symrepl._analyst.recording import on_record
from symrepl._diagnose.judges import Judgement, judge
from symrepl._diagnose.judges.log import Log
from symrepl._engine.plan import Cost
from symrepl._runner.program.loader import JUDGE


def judge_on_record(
    method: str, log: Log, model: Model, budget: Cost, journal: Journal, listener: Listener, about: str
) -> tuple[Judgement, Path | None]:
    """Earlier answers are among the run's arguments, so a resumed diagnosis replays on its own too."""
    function = functools.partial(judge, listener=replace(listener, on_answer=journal.add))
    arguments = (method, log, model, budget, journal.read())
    return on_record(function, JUDGE, arguments, (f"method={method}", f"trace={about}"))
