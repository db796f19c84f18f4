"""`symrepl eval context`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from symrepl._cli.analyst import AnalystOptions
from symrepl._cli.context import reviewing
from symrepl._cli.limits import OF_PROGRAMS, limit_options
from symrepl._cli.options import AsJson
from symrepl._cli.output import counted, emit, err, percent, say, table
from symrepl._context.report import Count
from symrepl._evals.context import evaluate
from symrepl._fork.limits import Limits


def scores(
    folders: Annotated[list[Path], Argument(metavar="DIR", help="Labelled projects, as in datasets/context.")],
    model: AnalystOptions,
    limits: Annotated[Limits, limit_options("in all", without=OF_PROGRAMS)],
    as_json: AsJson = False,
) -> int:
    """Score `context` against labelled complaints, beside a trivial baseline."""
    with reviewing(model, limits.budget) as review:
        scored = evaluate(folders, str(model or "rules"), review)
    for note in review.notes if review else ():
        say(note, style="yellow", to=err)
    if as_json:
        for each in scored:
            emit(each)
        return 0
    names = ("fault", "root_cause", "operation", "operation_and_path", "left_alone")
    rows = [[name.replace("_", " "), *(_share(getattr(each, name)) for each in scored)] for name in names]
    edits = ["edits to sound sources", *(str(len(each.sound_sources_edited)) for each in scored)]
    table(["", *(each.method for each in scored)], [*rows, edits])
    faulty, sound = counted(scored[0].fault.trials, "faulty log"), counted(scored[0].left_alone.trials, "sound one")
    say(f"\n{faulty} and {sound}, with 95% Wilson intervals. A root cause is the fault and its step.")
    return 0


def _share(count: Count) -> str:
    return percent(count.passed / count.trials, count.interval) if count.trials else "no logs"
