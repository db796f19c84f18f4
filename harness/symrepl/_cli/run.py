"""`symrepl run`."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from typer import Argument, Option

from symrepl._base.errors import SymreplError
from symrepl._batch.batch import Batch, RunLine, Summary, open_batch
from symrepl._batch.ledger import EARLIER_FOLDER
from symrepl._batch.task_runs import Target
from symrepl._cli.limits import LimitOptions
from symrepl._cli.options import AsJson, Jobs, MatchRule, Ray
from symrepl._cli.output import command, counted, emit, err, fact, one_line, say, short, table, verdict
from symrepl._cli.reruns import show_excused, show_held_back, spent, tidy_when_terminated
from symrepl._formats.tasks import read_tasks
from symrepl._runner.pool import Pool

_MAX_LISTED = 15
_INTERRUPTED = 130
_COUNTED = ("passed", "failed")


def run(
    name: Annotated[
        str, Argument(metavar="MODULE:FUNCTION", help="A function with @symrepl.record.", show_default=False)
    ],
    *,
    file: Annotated[
        Path, Option("--tasks", metavar="FILE", help="JSON Lines, JSON or CSV, with id, input and expected.")
    ],
    repeat: Annotated[int, Option(metavar="K", help="How many times to run each task.")] = 1,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the bundles go. Runs that it holds are not made again.")
    ] = None,
    match: MatchRule = None,
    jobs: Jobs = 1,
    ray: Ray = None,
    limits: LimitOptions,
    as_json: AsJson = False,
) -> int:
    """symrepl run app:support --tasks tasks.jsonl --repeat 4"""
    if repeat < 1:
        raise SymreplError(f"--repeat must be 1 or more, not {repeat}.")
    tasks, limits = read_tasks(file), replace(limits, match=match)
    try:
        with tidy_when_terminated(), Pool(jobs, warm=len(tasks) * repeat > 1, ray=ray) as pool:
            with err.status(f"Importing {name}"):
                target = Target(name, tasks, pool, limits, source=file)
            with open_batch(name, tasks, repeat, limits, out) as batch:
                _say_start(batch)
                _follow(batch, target)
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from here.", to=err)
        return _INTERRUPTED
    summary = batch.summary()
    (emit if as_json else _show)(summary)
    return int(summary.pass_rate is None or summary.not_run > 0)


def _say_start(batch: Batch) -> None:
    if batch.set_aside is not None:
        say(f"Starting anew after a change to {batch.change}. The earlier runs: {short(batch.set_aside)}", to=err)
    if batch.edited:
        say(f"The runs of {counted(len(batch.edited), 'edited task')} move to {EARLIER_FOLDER} in the folder.", to=err)
    if batch.resumed == batch.size:
        say(f"{short(batch.folder)} holds all these runs. For new ones, raise --repeat or change --out.", to=err)
    elif batch.resumed:
        say(f"Going on from {batch.resumed:,} of {counted(batch.size, 'run')} in {short(batch.folder)}.", to=err)


def _follow(batch: Batch, target: Target) -> None:
    """A terminal gets a bar, and a log a line for each run."""
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}"))
    passed = sum(run.outcome == "passed" for run in batch.runs.values())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("", total=batch.size, completed=batch.resumed)
        for run in batch.run(target):
            passed += run.outcome == "passed"
            progress.update(bar, advance=1, description=f"{passed:,} passed; {spent(batch.cost)}")
            if run.problem or not err.is_terminal:
                ending = one_line(run.problem or run.outcome)
                place = f"Run {len(batch.runs)} of {batch.size}, task {one_line(run.task_id)}"
                say(f"{place}: {ending} ({spent(batch.cost)} so far)", to=err)


def _show(summary: Summary) -> None:
    _show_unpassed(summary.results)
    say(f"{summary.passed:,} of {counted(summary.passed + summary.failed, 'run')} passed", style="bold")
    if summary.pass_rate is not None and summary.interval is not None:
        low, high = summary.interval
        rated = len({run.task_id for run in summary.results if run.outcome in _COUNTED})
        part = f", on {rated:,} of {counted(summary.tasks, 'task')}" if rated < summary.tasks else ""
        fact("pass rate", f"{summary.pass_rate:.0%} (95% interval {low:.0%} to {high:.0%}){part}")
    k = max((k for k, chance in summary.pass_at_k.items() if chance is not None), default=1)
    if k > 1:
        fact(f"pass@{k}", f"{summary.pass_at_k[k]:.0%} (one of {k} runs of a task passes)")
        fact(f"pass^{k}", f"{summary.pass_hat_k[k]:.0%} (all {k} pass)")
    again = f"the same command with --out {short(summary.dir)}"
    for label, number, meaning in (
        ("timed out", summary.timed_out, "counted as failed; see --timeout"),
        ("no budget", summary.over_budget, "counted as failed; see --max-calls and --max-tokens"),
        ("crashed", summary.crashed, f"not counted; to try again: {again}"),
        ("no verdict", summary.uncounted - summary.crashed, f"not counted; to try again: {again}"),
        ("not run", summary.not_run, "as the model's provider kept failing"),
        ("simulated", sum(run.simulated for run in summary.results), "after a dry-run answer"),
    ):
        if number:
            fact(label, f"{counted(number, 'run')}, {meaning}")
    fact("spent", spent(summary.cost))
    fact("bundles", short(summary.dir))
    show_held_back(summary.held_back)
    show_excused(summary.excused[:_MAX_LISTED])
    if failure := next((run.bundle for run in summary.results if run.outcome == "failed" and not run.problem), None):
        say("To find what the failures share: ", command("insights", summary.dir))
        say("To mend one: ", command("repair", failure))


def _show_unpassed(results: tuple[RunLine, ...]) -> None:
    by_task = defaultdict[str, list[RunLine]](list)
    for run in results:
        by_task[run.task_id].append(run)
    rows = []
    for name, runs in by_task.items():
        unpassed = (run for run in runs if run.outcome != "passed")
        if worst := min(unpassed, key=lambda run: run.outcome != "failed", default=None):
            lost = sum(run.outcome not in _COUNTED for run in runs)
            tally = f"{sum(run.outcome == 'passed' for run in runs)} of {len(runs) - lost}"
            tally += f", {lost} not counted" if lost else ""
            run_id = worst.bundle.stem.rpartition("-")[2] if worst.bundle else ""
            why = one_line(worst.problem or worst.error or "", 70)
            rows.append((one_line(name, 30), tally, run_id, verdict(worst.outcome), why))
    if rows:
        table(("Task", "Passed", "Run", "Outcome", ""), rows[:_MAX_LISTED])
        say(f"… and {counted(len(rows) - _MAX_LISTED, 'more task')}.\n" if len(rows) > _MAX_LISTED else "")
