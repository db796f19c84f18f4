"""`symrepl eval attribution`."""

from collections.abc import Sequence
from pathlib import Path

from symrepl._analyst import Model
from symrepl._base.errors import SymreplError
from symrepl._cli.diagnose import call_progress
from symrepl._cli.inputs import Errors
from symrepl._cli.output import counted, emit, err, say, table
from symrepl._cli.reruns import spent
from symrepl._diagnose.diagnosis import COUNTERFACTUAL, Diagnoses
from symrepl._evals.attribution import Evaluation, Labelled, evaluate, labelled_in
from symrepl._fork.limits import Limits


def attribution(
    paths: list[Path], methods: list[str], k: int, model: Model | None, limits: Limits, workers: int, as_json: bool
) -> int:
    if COUNTERFACTUAL in methods:
        raise SymreplError("counterfactual forks a program, and labelled logs have none. Choose another --method.")
    errors = Errors()
    logs, wanted = _labelled(paths, errors), list[str | None](dict.fromkeys(methods)) or [None]
    with call_progress() as on_call, Diagnoses(model, limits, workers, on_call) as diagnoses:
        for method in wanted:
            diagnoses.require(method)
        scored = [evaluate(method, logs, k, diagnoses) for method in wanted]
    for error in (error for each in scored for error in each.errors):
        say(error, to=err)
    if as_json:
        for each in scored:
            emit(each)
    else:
        _show(scored)
    return errors.status()


def _labelled(paths: list[Path], errors: Errors) -> list[Labelled]:
    runs = list(errors.skip(labelled_in(paths)))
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
        ["method", "agent", "step", f"within {first.k}", "top 3"],
        (
            [each.method, *(percent(s.value, s.interval) for s in (each.agent, each.step, each.within, each.top_3))]
            for each in (*scored, *first.baselines)
        ),
    )
    say(f"\n{counted(first.logs, 'labelled log')}, scored by equality, with 95% Wilson intervals.")
    for each in scored:
        lost = f"; no answer on {counted(len(each.errors), 'log')}, counted as wrong" if each.errors else ""
        say(f"{each.method}: ", f"{spent(each.cost)} of {each.model}" if each.model else "no model call", lost, ".")


def percent(value: float, interval: tuple[float, float] | None) -> str:
    """A rate as the tables of every `eval` command give it."""
    return f"{value:.1%}" + (f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else "")
