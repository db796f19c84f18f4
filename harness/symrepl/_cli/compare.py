"""`symrepl compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from symrepl._base.defaults import PAIRED_TRIALS
from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole
from symrepl._cli.limits import ask_about_tools, limit_options
from symrepl._cli.options import AsJson, Bundles, Jobs
from symrepl._cli.output import counted, emit, err, fact, safe, say, verdict
from symrepl._cli.reruns import say_estimate, show_held_back, tidy_when_terminated, trial_progress
from symrepl._compare import summary
from symrepl._compare.comparison import BUDGETS, all_bundles, compare_runs
from symrepl._compare.results import Comparison
from symrepl._engine.plan import Cost
from symrepl._fork.limits import Limits
from symrepl._store.reports import well_formed

_INTERRUPTED = 130


def compare(
    paths: Bundles,
    *,
    against: Annotated[str | None, Option(metavar="REF", help="The old code. By default, each run's commit.")] = None,
    use_model: Annotated[str | None, Option(metavar="NAME", help="Ask this model in the new code.")] = None,
    trials: Annotated[
        int, Option(metavar="K", help="Trials of each version, on a run where the first two disagree.")
    ] = PAIRED_TRIALS,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write a summary for a pull request.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    jobs: Jobs = 1,
    limits: Annotated[Limits, limit_options("of this command", scale=BUDGETS)],
    as_json: AsJson = False,
) -> int:
    """symrepl compare .symrepl/bundles --max-dollars 5"""

    def on_estimate(touched: int, cost: Cost) -> None:
        if touched:
            more = f"; up to {trials} times that if all disagree" * (trials > 1)
            say_estimate(cost, f"one trial of each version on {counted(touched, 'touched run')}{more}")

    for file in filter(None, (markdown, junit)):
        if file.is_dir() or not file.parent.is_dir():
            raise SymreplError(f"Cannot write {file}. Name a file in a folder that exists.")
    bundles = all_bundles(paths)
    limits = ask_about_tools(bundles, limits, trials=0)
    try:
        with tidy_when_terminated(), trial_progress() as report:
            found = compare_runs(
                bundles,
                limits,
                against,
                use_model,
                trials,
                jobs,
                on_estimate,
                lambda tried: report(tried.label, tried.trial),
            )
    except KeyboardInterrupt:
        say("Stopped, with no verdict. The same command goes on from here.", to=err)
        return _INTERRUPTED
    (emit if as_json else _show)(found)
    for path, text in ((markdown, summary.as_markdown), (junit, summary.as_junit)):
        if path is not None:
            write_whole(path, well_formed(text(found)))
    return 2 if found.stopped_because else int(found.verdict == "worse")


def _show(found: Comparison) -> None:
    say(verdict(found.verdict), "  ", "\n".join(summary.headline(found)))
    for heading, runs in summary.groups(found):
        say(f"\n{heading}", style="bold")
        for run in runs:
            say("  ", safe(summary.name_of(run), "bold"), f"  {summary.finding(run)}")
            if run.change != "fixed":
                say(f"    {summary.command_for(run)}", style="dim")
    say()
    for name, text in summary.facts(found):
        fact(name, text)
    show_held_back(found.held_back)
