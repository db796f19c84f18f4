"""`symrepl context`, and `symrepl eval context`, which scores it."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.prompt import Confirm
from typer import Argument, Option

from symrepl._analyst import Model
from symrepl._base.errors import SymreplError
from symrepl._cli.analyst import AnalystOptions
from symrepl._cli.limits import OF_PROGRAMS, ask_about_tools, limit_options
from symrepl._cli.options import AsJson, Runs
from symrepl._cli.output import Errors, counted, emit, err, fact, one_line, percent, say, table, verdict
from symrepl._cli.reruns import Spending, show_held_back, spent, trial_progress
from symrepl._context import Analysis, ContextReport, Recommendation, analyse
from symrepl._context.analysis import applied
from symrepl._context.report import Count, Verification
from symrepl._engine.plan import Cost
from symrepl._evals.context import evaluate
from symrepl._fork.limits import Limits
from symrepl._store.reports import keep_report
from symrepl._store.runs import path_of, traces_in
from symrepl._trace import Trace

if TYPE_CHECKING:
    from symrepl._context.review import Review

_MOST_SHOWN = 20
_FEW = 5


def context(
    paths: Runs,
    *,
    sources: Annotated[Path, Option(metavar="DIR", help="The folder of the prompts, skills and knowledge files.")],
    verify: Annotated[bool, Option("--verify", help="Fork the bundles with each edit, in a scratch copy.")] = False,
    apply: Annotated[bool, Option("--apply", help="Write the edits that a tool, source or check backs.")] = False,
    yes: Annotated[bool, Option("--yes", help="With --apply, also those that rest on users' words alone.")] = False,
    trials: Annotated[int, Option(min=1, help="For --verify: forks of each run, with the edit and without.")] = 3,
    model: AnalystOptions,
    limits: Annotated[Limits, limit_options("for the analyst, and for each run that is forked")],
    as_json: AsJson = False,
) -> int:
    """symrepl context chats.jsonl --sources kb/ --verify"""
    errors = Errors()
    traces = list(errors.skip(traces_in(map(path_of, paths))))
    if not traces:
        return errors.status()
    if verify:
        _require_verifiable(traces, sources)
    with reviewing(model, limits.budget) as review:
        analysis = analyse(traces, sources, review)
    if verify:
        analysis = _verified(analysis, limits, trials, errors)
    if apply:
        analysis = applied(analysis, lambda found: yes or _is_approved(found), errors.report)
    report = review.added_to(analysis.report) if review else analysis.report
    try:
        keep_report("context", report)
    except OSError as error:
        say(f"No copy of the report was kept: {error}", style="yellow", to=err)
    if as_json:
        emit(report)
    else:
        _show(report, apply)
    verdicts = [each.verification.verdict for each in report.recommendations if each.verification]
    return errors.status(worked=not verify or "verified" in verdicts)


@contextlib.contextmanager
def reviewing(model: Model | None, budget: Cost) -> Iterator["Review | None"]:
    if model is None:
        yield None
        return
    from symrepl._context.review import Review

    with Spending("Reading") as spending:
        yield Review(model, budget, lambda cost: spending.add(cost, f"Asking {model}"))


def _require_verifiable(traces: Sequence[Trace], sources: Path) -> None:
    """Before an analyst is paid."""
    from symrepl._context.verification import place_in_project  # SciPy is slow to load.

    if not any(trace.format == "bundle" for trace in traces):
        raise SymreplError(
            "--verify forks bundles, and these runs are logs. Record with @symrepl.record, or leave it out."
        )
    place_in_project(sources)


def _verified(analysis: Analysis, limits: Limits, trials: int, errors: Errors) -> Analysis:
    from symrepl._context.verification import bundles_of, verified

    limits = ask_about_tools(bundles_of(analysis.proposals), limits)
    with trial_progress() as report:
        return verified(analysis, limits, trials, lambda tried: report(tried.label, tried.trial), errors.report)


def _is_approved(found: Recommendation) -> bool:
    if not (sys.stdin.isatty() and err.is_terminal):
        return False
    users = [f'  "{one_line(each.quote, 140)}"' for each in found.evidence if each.by == "user"]
    for line in (*found.diff.splitlines(), "Only users say so:", *users):
        say(line, to=err)
    return Confirm.ask("Is it true for everyone? Write it?", default=False, console=err)


def _show(report: ContextReport, apply: bool) -> None:
    edits = [each for each in report.recommendations if each.diff]
    shown = report.recommendations[: len(edits) + _MOST_SHOWN]
    for each in shown:
        _show_recommendation(each)
    if len(shown) < len(report.recommendations):
        say(f"{len(report.recommendations) - len(shown):,} more need no edit; --json lists them.")
    for reason in dict.fromkeys(each.reason for each in report.skipped):
        say(
            f"Not read, {reason}: {_some([each.path for each in report.skipped if each.reason == reason])}",
            style="yellow",
        )
    for note in report.notes:
        say(note, style="yellow")
    say(
        f"{counted(len(report.complaints), 'complaint')} in {counted(report.conversations, 'conversation')}, against "
        f"{counted(report.files, 'source file')}: {counted(len(edits), 'edit')}.",
        f" {spent(report.cost)} of {report.model}." if report.model else "",
    )
    if apply:
        waiting = sum(each.grounds == "users" and not each.applied for each in edits)
        say(
            f"{counted(sum(each.applied for each in edits), 'edit')} written.",
            f" Not written: {counted(waiting, 'proposal')} on users' words alone. If you know it to be true, add --yes."
            * bool(waiting),
        )
    elif edits:
        tested = any(each.verification for each in edits)
        say(
            "Nothing was written. ",
            "" if tested else "--verify tests the edits on bundles; ",
            "--apply writes them, and asks about a proposal.",
        )


def _show_recommendation(found: Recommendation) -> None:
    title = "  ".join(filter(None, [found.operation, found.path, found.fault]))
    unconfirmed = found.grounds == "users" or (bool(found.fault) and not found.diff and not found.hint)
    state = "  (a proposal: only users say so)" if found.diff else "  (as claimed)"
    say(title, "  (written)" if found.applied else state * unconfirmed, style="bold")
    fact("why", found.reason)
    if found.expected:
        fact(
            "gap",
            "claimed " if unconfirmed else "expected ",
            f"{one_line(found.expected, 60)}, got {one_line(found.got, 80)}",
        )
    fact("runs", _some([f"{trace} (step {step})" for trace, step in sorted(found.steps.items())]))
    # An answer is shown only with the objection to it.
    for each in found.evidence[: _FEW + any(last.by == "assistant" for last in found.evidence[_FEW - 1 : _FEW])]:
        fact(each.by, f"{each.path}:{each.line}: " if each.path else "", one_line(each.quote, 140))
    for line in found.diff.splitlines():
        say("  ", line, style={"-": "red", "+": "green"}.get(line[:1], "dim"))
    if found.verification:
        _show_verification(found.verification)
    say("")


def _show_verification(tested: Verification) -> None:
    fact(
        "verdict",
        verdict(tested.verdict),
        " (simulated)" if tested.simulated else "",
        f": {tested.now_right} of {counted(tested.complained_of, 'complained-of run')} now right; ",
        f"{tested.changed} of {counted(tested.satisfied, 'satisfied run')} changed",
    )
    if tested.p is not None:
        treated, control = (f"{arm.passed} of {arm.trials}" for arm in (tested.treated, tested.control))
        fact("trials", f"{treated} right with the edit, {control} without (p = {tested.p:.2g}); {spent(tested.cost)}")
    if tested.verdict == "verified" and not tested.by_check:
        fact("shows", "that the agent follows the edit. No check says that the edit is true.")
    for run in (run for run in tested.runs if run.complained_of or not run.good):
        fact("now" if run.complained_of else "changed", f"{run.trace}: {one_line(run.after, 100)}")
    for note in tested.notes[:_FEW]:
        say("  ", note, style="yellow")
    show_held_back(tested.held_back)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_FEW]) + (f" and {len(names) - _FEW:,} more" if len(names) > _FEW else "")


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
