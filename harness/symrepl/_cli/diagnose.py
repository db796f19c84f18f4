"""`symrepl diagnose`."""

import contextlib
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from rich.prompt import Confirm
from rich.table import Column
from typer import Option

from symrepl._analyst import Model
from symrepl._analyst.models import BYTES_PER_TOKEN, SAME
from symrepl._base.defaults import MAX_CALLS
from symrepl._base.errors import SymreplError
from symrepl._base.text import shorten
from symrepl._cli.analyst import AnalystOptions
from symrepl._cli.limits import ask_about_tools, limit_options
from symrepl._cli.options import AsJson, Jobs, Runs, WholeConversation
from symrepl._cli.output import Errors, Piece, command, counted, emit, err, fact, one_line, safe, say, table, verdict
from symrepl._cli.reruns import Spending, priced, show_held_back, spent, trial_progress
from symrepl._diagnose.contrast import Difference, Peers
from symrepl._diagnose.diagnosis import COUNTERFACTUAL, RULES, Diagnoses, Diagnosis, calls_for, neighbours
from symrepl._diagnose.judges.log import log_of
from symrepl._diagnose.rules import THIN
from symrepl._diagnose.suspect import Suspect
from symrepl._engine.plan import Cost
from symrepl._engine.prices import cost_of
from symrepl._fork.limits import Limits
from symrepl._store.runs import bundles_in, conversations_in, path_of, traces_in
from symrepl._trace import Trace, Usage, as_text
from symrepl._trace.conversations import FORMAT as CONVERSATION

if TYPE_CHECKING:  # It loads SciPy, which no other method needs.
    from symrepl._diagnose.counterfactual import LockIn

_TEST_TRIALS = 10
_QUESTION_TOKENS = 1500
_MOST_SYMPTOMS = 5
_LONGEST_PATH = 8


Method = Literal["rules", "weigh", "all-at-once", "step-by-step", "binary-search", "continual", "counterfactual"]


def diagnose(
    paths: Runs,
    *,
    method: Annotated[
        Method | None,
        Option(help="By default: rules with no model, else weigh. Only counterfactual forks."),
    ] = None,
    conversation: WholeConversation = False,
    model: AnalystOptions,
    jobs: Jobs = 1,
    max_calls: Annotated[
        int | None, Option(min=0, help=f"The most model calls for each trace: {MAX_CALLS}, or more for counterfactual.")
    ] = None,
    limits: Annotated[Limits, limit_options("for each trace", without=["max_calls"])],
    as_json: AsJson = False,
) -> int:
    """symrepl diagnose 4f3d1e"""
    limits = replace(limits, budget=replace(limits.budget, calls=calls_for(method, max_calls)))
    if conversation and method == COUNTERFACTUAL:
        raise SymreplError("--method counterfactual searches one turn. Name its bundle, and leave --conversation out.")
    errors, paths = Errors(), [path_of(path) for path in paths]
    traces = list(
        (each.as_run() for each in conversations_in(paths)) if conversation else errors.skip(traces_in(paths))
    )
    peers = Peers(itertools.chain(traces, neighbours(() if conversation else paths)))
    if method == COUNTERFACTUAL:
        return _diagnose_by_forks(paths, traces, peers, errors, model, limits, jobs, as_json)

    def diagnosed(model: Model | None) -> list[tuple[Trace, Diagnosis]]:
        found = []
        with call_progress() as on_call, Diagnoses(model, limits, jobs, on_call) as diagnoses:
            diagnoses.require(method)
            diagnoses.peers = peers
            for trace, result in diagnoses.each(traces, method):
                if isinstance(result, SymreplError):
                    errors.report(result)
                elif as_json:
                    emit(result)
                else:
                    found.append((trace, result))
        return found

    found = diagnosed(model)
    if found and len(traces) > 1:
        _list(found)
    elif found:
        _tell(*found[0])
        own = _offer(*found[0]) if method is None and model is None else None
        for pair in diagnosed(own) if own else ():
            _tell(*pair)
    return errors.status()


def _offer(trace: Trace, diagnosis: Diagnosis) -> Model | None:
    """Where the evidence is thin, names the command that reads the run. On a terminal, offers the run's own model."""
    if trace.outcome == "passed" or any(suspect.score >= THIN for suspect in diagnosis.suspects):
        return None
    named = [Path(trace.source), "--conversation"] if trace.format == CONVERSATION else [_name_of(trace)]
    try:
        own = Model(SAME, "").for_runs([trace])
    except SymreplError:
        say("To have a model read it: ", command("diagnose", *named, "--model"), " PROVIDER:NAME (or 'command:CMD')")
        return None
    tokens = round(2 * (log_of(trace, ()).size / BYTES_PER_TOKEN + _QUESTION_TOKENS), -2)
    cost = f"{own}, up to about {tokens:,.0f} tokens" + priced(
        cost_of(Usage(int(tokens), _QUESTION_TOKENS), own.name, own.url)
    )
    say(f"To have the run's own model read it ({cost}): ", command("diagnose", *named, "--model", SAME))
    is_attended = sys.stdin.isatty() and sys.stdout.isatty()
    with contextlib.suppress(EOFError):
        if is_attended and Confirm.ask("Ask it now?", default=False, console=err):
            return own
    return None


def _name_of(trace: Trace) -> Path:
    return Path(trace.source if trace.format == "bundle" else f"{trace.source}#{trace.id}")


def _diagnose_by_forks(
    paths: list[Path],
    traces: list[Trace],
    peers: Peers,
    errors: Errors,
    model: Model | None,
    limits: Limits,
    jobs: int,
    as_json: bool,
) -> int:
    # A folder holds passing runs too; only one that was named is worth a complaint.
    traces = [trace for trace in traces if trace.outcome != "passed" or Path(trace.source) in paths]
    if not traces and not errors.status():
        raise SymreplError("Every run here passed, so there is no failure to locate.")
    bundles = bundles_in(Path(trace.source) for trace in traces if trace.format == "bundle")
    limits, located = ask_about_tools(list(errors.skip(bundles)), limits), False

    def on_call(trace: Trace, cost: Cost) -> None:
        say(f"Asked {model} for suspects ({spent(cost)})", to=err)

    with Diagnoses(model, limits, jobs, on_call, lambda tried: report(tried.label, tried.trial)) as diagnoses:
        diagnoses.require(COUNTERFACTUAL)
        diagnoses.peers = peers
        for trace in traces:
            with trial_progress() as report:
                results = [result for _, result in diagnoses.each([trace], COUNTERFACTUAL)]
            for result in errors.skip(results):
                located |= result.proven
                if as_json:
                    emit(result)
                else:
                    _tell(trace, result)
    return errors.status(located)


@contextlib.contextmanager
def call_progress() -> Iterator[Callable[[Trace, Cost], None]]:
    """Yields a function to call with each model call's cost."""
    with Spending("Diagnosing") as spending:
        yield lambda trace, cost: spending.add(cost, f"Judging {one_line(trace.id, 60)}")


def _tell(trace: Trace, diagnosis: Diagnosis) -> None:
    say(safe(trace.id, "bold"), "  ", verdict(trace.outcome), f"  {one_line(trace.task, 160)}\n")
    if diagnosis.suspects:
        _tell_suspects(trace, diagnosis)
    else:
        why = "the run passed" if trace.outcome == "passed" else "nothing in this run points to one step"
        say(f"No suspect: {why}.", style="bold")
    if diagnosis.reason:
        fact("check", one_line(diagnosis.reason, 400))
    for at, finding in enumerate(() if diagnosis.suspects else diagnosis.ruled_out):
        fact("" if at else "ruled out", finding)
    for at, symptom in enumerate(diagnosis.symptoms[:_MOST_SYMPTOMS]):
        fact("" if at else "symptoms", f"step {symptom.step}, {symptom.category}: {one_line(symptom.evidence, 140)}")
    if more := diagnosis.symptoms[_MOST_SYMPTOMS:]:
        fact("", f"and {len(more)} more, which --json lists")
    _tell_method(diagnosis)
    say()
    if diagnosis.lock_in is not None:
        show_lock_in(diagnosis.lock_in)
        say()
    elif trace.outcome != "passed":
        _tell_next(trace, diagnosis)


def _tell_next(trace: Trace, diagnosis: Diagnosis) -> None:
    if diagnosis.suspects:
        _tell_tests(trace, diagnosis.suspects)
    elif not diagnosis.contrast.passing:
        say("To contrast it with a passing run of the same task, give that run too.")
    if trace.format == "bundle":
        say("To let forks find the step: ", command("diagnose", Path(trace.source), "--method", COUNTERFACTUAL))


def _tell_suspects(trace: Trace, diagnosis: Diagnosis) -> None:
    (best, *others), proven = diagnosis.suspects, diagnosis.proven
    thin = ", on thin evidence" if diagnosis.method == RULES and best.score < THIN else ""
    say("At fault: " if proven else "Suspect: ", _who(trace, best), thin, style="bold")
    fact("why", "the forks below" if proven else one_line(best.reason, 600))
    if best.quote:
        fact("evidence", f"“{one_line(best.quote, 300)}”")
    differences = (each for each in diagnosis.contrast.differences if each.step == best.step and each.kind == "changed")
    if difference := next(differences, None):
        _tell_arguments(difference)
    fact("reach", _reach(trace, best))
    for at, other in enumerate(others[:2]):
        fact("" if at else "or else", f"{_who(trace, other)}: {one_line(other.reason, 140)}")


def _tell_arguments(difference: Difference) -> None:
    columns = [f"{'':13}{one_line(difference.tool, 60)}", "this run", "a passing run"]
    rows = ((each.name, as_text(each.here), as_text(each.passing)) for each in difference.arguments)
    table(
        columns,
        ([f"{'':13}{one_line(name, 60)}", one_line(here, 400), one_line(there, 400)] for name, here, there in rows),
    )


def _who(trace: Trace, suspect: Suspect) -> str:
    step = trace.steps[suspect.step]
    what = f" ({step.kind} {step.name})" if step.kind == "tool" and step.name else ""
    return one_line(", at ".join(filter(None, [suspect.agent, f"step {suspect.step}{what}"])))


def _reach(trace: Trace, suspect: Suspect) -> str:
    if len(suspect.path) < 2:
        return "this step gives the answer" if suspect.path else "no path leads from its output to the answer"
    steps = [" ".join(filter(None, [str(step), one_line(trace.steps[step].agent or "", 30)])) for step in suspect.path]
    if len(steps) > _LONGEST_PATH:
        steps[4:-3] = [f"{len(steps) - 7} more"]
    return "its output reached the answer by steps " + " → ".join(steps)


def _tell_method(diagnosis: Diagnosis) -> None:
    because = f", as {diagnosis.chosen_because}" if diagnosis.chosen_because else ""
    fact("method", diagnosis.method, because)
    for note in diagnosis.notes:
        fact("", note)
    if diagnosis.model:
        fact("model", diagnosis.model, "" if diagnosis.lock_in else f": {_cost([diagnosis])}")
    if diagnosis.analysis:
        fact("record", command("replay", diagnosis.analysis))


def _tell_tests(trace: Trace, suspects: Sequence[Suspect]) -> None:
    source, whole = Path(trace.source), ["--conversation"] * (trace.format == CONVERSATION)
    steps = [suspect.step for suspect in suspects[:3] if whole or trace.steps[suspect.step].anchor]
    if trace.format not in ("bundle", CONVERSATION):
        say("This is a suspicion. The trace was imported, so there is no program to fork; record one to test it.")
    elif not steps:
        say("This is a suspicion, and no fork can start at that step: an earlier value could not be stored.")
    else:
        say("This is a suspicion. To test it:")
        for step in steps:
            say("  ", command("fork", source, *whole, "--at", step, "--trials", _TEST_TRIALS))


def _row(trace: Trace, diagnosis: Diagnosis) -> list[Piece]:
    if diagnosis.suspects:
        best = diagnosis.suspects[0]
        agent, step, why = best.agent or "", str(best.step), best.reason
    else:
        agent, step, why = "", "", "; the check says: ".join(filter(None, ["no suspect", diagnosis.reason]))
    # A run is named by the end of its id, and a sub-agent's id begins as its session's does.
    run, file = shorten(trace.id, 25, around=len(trace.id)), one_line(Path(trace.source).name)
    return [run, file, verdict(trace.outcome), one_line(agent, 24), step, one_line(why, 120)]


def _list(pairs: Sequence[tuple[Trace, Diagnosis]]) -> None:
    rows, found = [_row(*pair) for pair in pairs], [diagnosis for _, diagnosis in pairs]
    run, file, step = Column("run", no_wrap=True), Column("file", max_width=20), Column("step", justify="right")
    table([run, file, "outcome", Column("agent", no_wrap=True), step, "why"], rows)
    methods = ", ".join(f"{count} by {name}" for name, count in Counter(each.method for each in found).most_common())
    cost = f" Spent: {_cost(found)}." if any(each.model for each in found) else ""
    say(f"\n{counted(len(rows), 'run')}: {methods}.{cost} For the evidence, name one run, or add --json.", style="dim")
    if unexplained := sum(each.outcome != "passed" and not each.suspects and not each.model for each in found):
        say(
            f"{counted(unexplained, 'run')} with no evidence. To have a model read them, add --model {SAME}.",
            style="dim",
        )


def _cost(found: Sequence[Diagnosis]) -> str:
    cost, reused = sum((each.cost for each in found), Cost()), sum(each.reused.calls for each in found)
    return spent(cost) + (f", with {counted(reused, 'call')} taken from an unfinished command" if reused else "")


def show_lock_in(lock_in: "LockIn") -> None:
    say(lock_in.summary, " (simulated)" if lock_in.simulated else "", style="bold")
    if lock_in.probed:
        table(
            ["fork at", "passed", "95% interval", ""],
            (
                [
                    f"step {probe.step}",
                    f"{probe.passed} of {probe.trials}",
                    f"{probe.interval[0]:.0%} to {probe.interval[1]:.0%}",
                    "the last that passes" if probe.step == lock_in.step else "",
                ]
                for probe in lock_in.probed
            ),
        )
    if lock_in.fresh:
        fact("rates", "the sentence counts only fresh trials, run once the step was chosen; the table counts all")
    elif lock_in.before:
        fact("rates", "from the trials that chose the step, which flatter it")
    if drop := lock_in.difference:
        low, high = drop.interval
        points = f"{100 * drop.value:.0f} points ({100 * low:.0f} to {100 * high:.0f})"
        fact("drop", f"{points}, exact one-sided p = {drop.p:.2g}")
    if lock_in.stopped_because:
        fact("stopped", lock_in.stopped_because)
    trials = counted(sum(probe.trials for probe in lock_in.probed), "trial")
    lost = f"; {lock_in.lost} more could not be counted" if lock_in.lost else ""
    fact("spent", f"{spent(lock_in.cost)}, in {trials} at {counted(len(lock_in.probed), 'anchor')}{lost}")
    for problem in lock_in.problems:
        say(f"Note: {problem}.", style="yellow")
    show_held_back(lock_in.held_back)
    if lock_in.before and lock_in.before.passing:
        say("To see a fork that passed: ", command("diff", lock_in.source, lock_in.before.passing[0]))
    elif not lock_in.stopped_because and not any(probe.passed for probe in lock_in.probed):
        say("To try hints, which can help where resampling does not: ", command("repair", lock_in.source))
