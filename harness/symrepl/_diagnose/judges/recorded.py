"""Running a judge through the gate, so that its diagnosis is a bundle that replays."""

import functools
from dataclasses import replace
from pathlib import Path

from symrepl._analyst import Listener, Model
from symrepl._analyst.journal import Journal
from symrepl._diagnose.judges import Judgement, judge
from symrepl._diagnose.judges.log import Log
from symrepl._engine import hooks
from symrepl._engine.results import Cost
from symrepl._engine.run import Execution, Program
from symrepl._runner.programs import JUDGE
from symrepl._settings import ANALYSES_FOLDER, load_settings


def judge_on_record(
    method: str, log: Log, model: Model, budget: Cost, journal: Journal, listener: Listener, about: str
) -> tuple[Judgement, Path | None]:
    """Earlier answers are among the run's arguments, so a resumed diagnosis replays on its own too."""
    settings, arguments = load_settings(), (method, log, model, budget, journal.read())
    function = functools.partial(judge, listener=replace(listener, on_answer=journal.add))
    if settings.disable:
        return function(*arguments), None
    hooks.install()
    program = Program(function=function, entry=JUDGE, tags=(f"method={method}", f"trace={about}"))
    execution = Execution(program, settings.dir / ANALYSES_FOLDER, {})
    judgement, path = execution.call(arguments, {}), execution.gate.recorder.path
    return judgement, path if path and path.exists() else None
