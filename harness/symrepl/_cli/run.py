"""`symrepl run`."""

import itertools
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from typer import Argument, Option

from symrepl._base.errors import SymreplError
from symrepl._base.text import counted, one_line
from symrepl._batch.batch import EARLIER_FOLDER, Batch, RunLine, Summary, open_batch
from symrepl._cli.limits import LimitOptions
from symrepl._cli.options import AsJson, Jobs, MatchRule, Ray
from symrepl._cli.output import command, emit, err, fact, say, short, table, verdict
from symrepl._cli.reruns import say_estimate, show_excused, show_held_back, spent, tidy_when_terminated
from symrepl._formats.tasks import read_tasks
from symrepl._runner.pool import Pool
from symrepl._trials.ledger import Tried
from symrepl._trials.tasks import Tasks

_MAX_LISTED = 15
_INTERRUPTED = 130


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
                target = Tasks(name, tasks, pool, limits, source=file)
            with open_batch(name, tasks, repeat, limits, out) as batch:
                _say_start(batch)
                _follow(batch, target, jobs)
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from here.", to=err)
        return _INTERRUPTED
    summary = batch.summary()
    (emit if as_json else _show)(summary)
    return int(summary.pass_rate is None or summary.not_run > 0 or summary.no_verdict > 0)


def _say_start(batch: Batch) -> None:
    if batch.set_aside is not None:
        say(f"Starting anew after a change to {batch.change}. The earlier runs: {short(batch.set_aside)}", to=err)
    if batch.edited:
        say(f"The runs of {counted(len(batch.edited), 'edited task')} move to {EARLIER_FOLDER} in the folder.", to=err)
    if batch.resumed == batch.size:
        say(f"{short(batch.folder)} holds all these runs. For new ones, raise --repeat or change --out.", to=err)
    elif batch.resumed:
        say(f"Going on from {batch.resumed:,} of {counted(batch.size, 'run')} in {short(batch.folder)}.", to=err)


def _follow(batch: Batch, target: Tasks, jobs: int) -> None:
    """A terminal gets a bar, and a log a line for each run."""
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("", total=batch.size, completed=batch.resumed)
        finished = itertools.count()

        def on_run(tried: Tried) -> None:
            passed = sum(trial.counts and trial.outcome == "passed" for trial in batch.runs.values())
            progress.update(bar, advance=1, description=f"{passed:,} passed; {spent(batch.cost)}")
            if tried.trial.counts and next(finished) == 0 and (rest := batch.size - len(batch.runs)):
                say_estimate(tried.trial.cost * rest, f"the other {counted(rest, 'run')}, by the first")
            if tried.trial.problem or not err.is_terminal:
                ending = one_line(tried.trial.problem or tried.trial.outcome)
                place = f"Run {len(batch.runs)} of {batch.size}, task {one_line(tried.task)}"
                say(f"{place}: {ending} ({spent(batch.cost)} so far)", to=err)

        batch.run(target, jobs, on_run)


def _show(summary: Summary) -> None:
    _show_unpassed(summary.results)
    in_rate = [run for run in summary.results if run.counted or run.problem_kind == "no-verdict"]
    say(f"{summary.passed:,} of {counted(len(in_rate), 'run')} passed", style="bold")
    if summary.pass_rate is not None and summary.interval is not None:
        (low, high), rated = summary.interval, len({run.task_id for run in in_rate})
        part = f", on {rated:,} of {counted(summary.tasks, 'task')}" if rated < summary.tasks else ""
        fact("pass rate", f"{summary.pass_rate:.0%} (95% interval {low:.0%} to {high:.0%}){part}")
    k = max((k for k, chance in summary.pass_at_k.items() if chance is not None), default=1)
    if k > 1:
        fact(f"pass@{k}", f"{summary.pass_at_k[k]:.0%} (one of {k} runs of a task passes)")
        fact(f"pass^{k}", f"{summary.pass_hat_k[k]:.0%} (all {k} pass)")
    problems = Counter((_treatment(run), run.problem) for run in summary.results if run.problem)
    for (treatment, problem), number in problems.most_common(_MAX_LISTED):
        fact("problem", f"{counted(number, 'run')}, {treatment}: {one_line(problem, 400)}")
    if summary.not_run:
        fact("not run", f"{counted(summary.not_run, 'run')}, as --max-dollars ran out or the provider kept failing")
    fact("spent", spent(summary.cost))
    fact("bundles", short(summary.dir))
    show_held_back(summary.held_back)
    show_excused(summary.excused[:_MAX_LISTED])
    if summary.uncounted:
        say(f"To make the runs with no outcome again: the same command with --out {short(summary.dir)}")
    if failure := next((run.bundle for run in summary.results if run.outcome == "failed" and not run.problem), None):
        say("To find what the failures share: ", command("insights", summary.dir))
        say("To mend one: ", command("repair", failure))


def _treatment(run: RunLine) -> str:
    return "counted as failed" if run.counted else "not passed" if run.problem_kind == "no-verdict" else "not counted"


def _show_unpassed(results: tuple[RunLine, ...]) -> None:
    by_task = defaultdict[str, list[RunLine]](list)
    for run in results:
        by_task[run.task_id].append(run)
    rows = []
    for name, runs in by_task.items():
        unpassed = [run for run in runs if not (run.counted and run.outcome == "passed")]
        if worst := max(unpassed, key=lambda run: run.counted, default=None):
            lost = sum(_treatment(run) == "not counted" for run in runs)
            tally = f"{len(runs) - len(unpassed)} of {len(runs) - lost}" + f", {lost} not counted" * bool(lost)
            run_id = worst.bundle.stem.rpartition("-")[2] if worst.bundle else ""
            outcome = verdict("unknown" if worst.problem_kind == "made-up" else worst.outcome)
            why = one_line(worst.problem or worst.error or worst.reason or "", 70)
            rows.append((one_line(name, 30), tally, run_id, outcome, why))
    if rows:
        table(("Task", "Passed", "Run", "Outcome", ""), rows[:_MAX_LISTED])
        say(f"… and {counted(len(rows) - _MAX_LISTED, 'more task')}.\n" if len(rows) > _MAX_LISTED else "")
