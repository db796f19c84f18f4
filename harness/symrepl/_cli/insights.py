"""`symrepl insights`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symrepl import _insights
from symrepl._analyst import Listener
from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole
from symrepl._bundle.reader import Bundle
from symrepl._cli.analyst import AnalystOptions
from symrepl._cli.limits import ask_about_tools, limit_options
from symrepl._cli.options import AsJson, Ray
from symrepl._cli.output import Errors, emit, fact, safe, say, short, verdict
from symrepl._cli.reruns import Spending, spent
from symrepl._fork.limits import Limits
from symrepl._insights import Insights, summary
from symrepl._insights.verification import Forking
from symrepl._store.reports import jsonable, keep_report
from symrepl._trials.ledger import Tried


def insights(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH", help="Bundles, other traces or folders.", show_default=False)
    ] = None,
    *,
    question: Annotated[str | None, Option(metavar="TEXT", help="Steer the search. It needs a model.")] = None,
    count: Annotated[str | None, Option(metavar="PREDICATE", help="Count and test only this pattern.")] = None,
    compare: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Say what changed between two paths, tags or commits.")
    ] = None,
    verify: Annotated[bool, Option("--verify", help="Fork failed bundles, to tell cause from company.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the report: FILE.md or FILE.json.")] = None,
    model: AnalystOptions,
    jobs: Annotated[int, Option(min=1, help="How many processes read traces, and how many forks run.")] = 1,
    ray: Ray = None,
    limits: Annotated[Limits, limit_options("for the analyst, and for each run that is forked")],
    as_json: AsJson = False,
) -> int:
    """symrepl insights .symrepl/bundles"""
    if not paths and not any(Path(version).exists() for version in compare or ()):
        raise SymreplError("Name the runs: symrepl insights PATH…, such as .symrepl/bundles.")
    if out and (out.suffix not in (".md", ".json") or not out.parent.is_dir()):
        raise SymreplError(f"Cannot write {out}. Name a .md or .json file, in a folder that exists.")
    if out and out.is_file() and not _is_a_report(out):
        raise SymreplError(f"{out} exists, and is not a report of insights. Name another file, or delete it.")
    errors = Errors()
    with Spending("Looking for patterns") as spending:
        read: list[int] = []

        def on_read(runs: int) -> None:
            read.append(runs)
            spending.show(f"Looking for patterns ({sum(read):,} new runs read)")

        report = _insights.insights(
            paths or [],
            model=model,
            question=question,
            budget=limits.budget,
            count=count,
            compare=compare,
            verify=_forking(limits, jobs, ray, spending) if verify else None,
            jobs=jobs,
            ray=ray,
            on_error=errors.report,
            on_read=on_read,
            listener=Listener(on_call=lambda cost: spending.add(cost, "The analyst is at work")),
        )
    if errors.status() and not report.traces:
        return errors.status()
    kept = keep_report("insights", report)
    if out:
        write_whole(
            out, summary.as_markdown(report) if out.suffix == ".md" else json.dumps(jsonable(report)), private=True
        )
    if as_json:
        emit(report)
    else:
        _show(report)
        if report.findings:
            say(f"\nThe report, with every matching run: {short(kept)}", style="dim")
    return errors.status()


def _forking(limits: Limits, jobs: int, ray: str | None, spending: Spending) -> Forking:
    def ask(bundles: Sequence[Bundle]) -> Limits:
        spending.live.stop()  # The questions need the terminal.
        answered = ask_about_tools(bundles, limits)
        spending.live.start()
        return answered

    def on_trial(tried: Tried) -> None:
        spending.add(tried.trial.cost, f"A fork, {tried.label}: {tried.trial.problem or tried.trial.outcome}")

    return Forking(limits=ask, jobs=jobs, ray=ray, on_trial=on_trial)


def _is_a_report(file: Path) -> bool:
    with file.open("rb") as opened:
        return re.match(rb'$|# Insights\r?\n|\{"traces": \d+, "passed"', opened.read(50)) is not None


def _show(report: Insights) -> None:
    for line in summary.opening(report):
        say(line)
    if report.comparison:
        outcomes, *changes = summary.compared(report.comparison)
        say("\nWhat changed", style="bold")
        say(outcomes)
        for change in changes:
            say("  ", change)
    for heading, findings in summary.sections(report):
        say(f"\n{heading}", style="bold")
        for number, finding in findings:
            say(f"\n{number}. ", safe(" ".join(finding.title.split()), "bold"), "  ", verdict(finding.verdict))
            for name, line in summary.facts(finding, report.basis == "within tasks"):
                fact(name, " ".join(line.split()))
            fact("count", safe(summary.count_option(finding.predicate), "dim"))
    if report.cost.calls:
        say(
            f"\nSpent {spent(report.cost)}.",
            f" The analyst's calls: {short(report.analysis)}" if report.analysis else "",
        )
