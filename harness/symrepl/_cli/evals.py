"""`symrepl eval`, and its `attribution`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symrepl._base.errors import SymreplError
from symrepl._cli.analyst import AnalystOptions
from symrepl._cli.context import scores
from symrepl._cli.diagnose import Method, call_progress
from symrepl._cli.limits import OF_PROGRAMS, limit_options
from symrepl._cli.options import AsJson, Jobs
from symrepl._cli.output import Errors, counted, emit, err, percent, say, table
from symrepl._cli.repair_evals import eval_repair, eval_reproduction
from symrepl._cli.reruns import spent
from symrepl._diagnose.contrast import Peers
from symrepl._diagnose.diagnosis import COUNTERFACTUAL, Diagnoses
from symrepl._evals.attribution import Accuracy, Evaluation, Labelled, Share, evaluate, labelled_in
from symrepl._fork.limits import Limits
from symrepl._trace import Trace


def attribution(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Logs that have `mistake_step`, or folders.")],
    *,
    methods: Annotated[
        list[Method] | None, Option("--method", help="Repeatable. By default, what `diagnose` would pick for each log.")
    ] = None,
    k: Annotated[int, Option("--within", metavar="K", min=0, help="Also count a step this near to the label.")] = 1,
    model: AnalystOptions,
    workers: Jobs = 1,
    limits: Annotated[Limits, limit_options("for each log and method", without=OF_PROGRAMS)],
    as_json: AsJson = False,
) -> int:
    """Score methods of diagnosis against labelled agents and steps, beside trivial baselines."""
    methods = methods or []
    if COUNTERFACTUAL in methods:
        raise SymreplError("counterfactual forks a program, and labelled logs have none. Choose another --method.")
    errors = Errors()
    runs = list(errors.skip(labelled_in(paths)))
    logs, wanted = _labelled(runs), list[str | None](dict.fromkeys(methods)) or [None]
    with call_progress() as on_call, Diagnoses(model, limits, workers, on_call) as diagnoses:
        for method in wanted:
            diagnoses.require(method)
        diagnoses.peers = Peers(run for run in runs if isinstance(run, Trace))
        scored = [evaluate(method, logs, k, diagnoses) for method in wanted]
    for error in (error for each in scored for error in each.errors):
        say(error, to=err)
    if as_json:
        for each in scored:
            emit(each)
    else:
        _show(scored)
    return errors.status()


def _labelled(runs: Sequence[Labelled | Trace]) -> list[Labelled]:
    logs = [run for run in runs if isinstance(run, Labelled)]
    if not logs:
        raise SymreplError(
            "No run here has a label. Give each log `mistake_step`, counted from 0, and `mistake_agent` if that is "
            "not the step's own agent."
        )
    if len(logs) < len(runs):
        say(f"Left out: {counted(len(runs) - len(logs), 'run')} with no `mistake_step`.", to=err)
    for log in logs:
        if log.mistake:
            where = f"{log.trace.source}, run {log.trace.id}"
            say(f"{where}: the label names {log.mistake}. That counts as a miss for every method.", to=err)
    return logs


def _show(scored: Sequence[Evaluation]) -> None:
    first = scored[0]
    table(
        ["method", "agent", "step", f"within {first.k}", "top 3", "answers", "then right"],
        ([each.method, *(percent(s.value, s.interval) for s in _shares(each))] for each in (*scored, *first.baselines)),
    )
    say(f"\n{counted(first.logs, 'labelled log')}, scored by equality, with 95% Wilson intervals.")
    for each in scored:
        lost = f"; an error on {counted(len(each.errors), 'log')}, counted as wrong" if each.errors else ""
        say(f"{each.method}: ", f"{spent(each.cost)} of {each.model}" if each.model else "no model call", lost, ".")


def _shares(each: Accuracy) -> list[Share]:
    return [each.agent, each.step, each.within, each.top_3, each.answered, each.right_when_answered]


EVALS = {"attribution": attribution, "repair": eval_repair, "reproduction": eval_reproduction, "context": scores}
