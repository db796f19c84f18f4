"""`symrepl repair`."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Option

from symrepl._analyst import UnreachableError
from symrepl._base.defaults import MOST_TRIALS
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._cli.analyst import AnalystOptions
from symrepl._cli.limits import LimitOptions, ask_about_tools
from symrepl._cli.options import AsJson, Bundles, Jobs, Ray
from symrepl._cli.output import Errors, command, counted, emit, err, fact, one_line, say, short, table, verdict
from symrepl._cli.reruns import show_excused, show_held_back, spent, tidy_when_terminated, trial_progress
from symrepl._engine.interventions import Intervention
from symrepl._engine.plan import Cost
from symrepl._fork.fork import Forks
from symrepl._repair.batch import Batch, Repair
from symrepl._repair.candidates import Kind
from symrepl._repair.edits import Place
from symrepl._repair.follow_ups import MOST_FORKS
from symrepl._repair.reports import Report, read_report, unused
from symrepl._repair.screen import Screened
from symrepl._repair.strategies import Guide, Strategy
from symrepl._runner.pool import Pool
from symrepl._store.runs import bundles_in, path_of
from symrepl._trials.ledger import Tried
from symrepl._trials.verdict import Comparison, Verdict

_MEANINGS = {
    "verified": "the {0} passes more often than {1}",
    "flaky": "the {0} is not shown to help, and {1} passes at times too",
    "inconclusive": "there are too few passes to be sure",
    "unrepaired": "nothing passed",
}
_NOUNS = {"call": "required call", "arguments": "new call"}
_NO_SYMPTOM = "no symptom"


Reports = Annotated[
    list[Path] | None,
    Option("--report", metavar="FILE", help="The JSON of diagnose, insights or context. Repeatable."),
]


def repair(
    paths: Bundles,
    *,
    files: Reports = None,
    trials: Annotated[
        int, Option(metavar="K", help="The most fresh trials in each arm of a test, 4 or more. It stops early.")
    ] = MOST_TRIALS,
    verify_edit: Annotated[
        bool, Option("--verify-edit", help="Also test a verified hint as an edit of the prompt, in a scratch copy.")
    ] = False,
    strategy: Annotated[Strategy, Option(help="All but `symptoms` are baselines.")] = "symptoms",
    model: AnalystOptions,
    jobs: Jobs = 1,
    ray: Ray = None,
    limits: LimitOptions,
    as_json: AsJson = False,
) -> int:
    """symrepl repair 4f3d1e"""
    errors, results = Errors(), []
    bundles = failures_in(paths, errors)
    guide = Guide(strategy=strategy, reports=reports_on(files or [], bundles), model=model)
    batch = Batch(guide, trials, verifies_edits=verify_edit)
    limits = ask_about_tools(bundles, limits, 2 * trials)
    with tidy_when_terminated(), Pool(jobs, ray=ray) as pool, batch:
        for number, bundle in enumerate(bundles, 1):
            if len(bundles) > 1:
                say(f"Run {number} of {len(bundles)}: {_name(bundle)}", to=err)
            try:
                with search_progress() as on_trial:
                    result = batch.repair(Forks(bundle, pool, limits, for_verdict=True), on_trial)
            except UnreachableError:
                raise
            except SymreplError as error:
                errors.report(error)
                continue
            results.append(result)
            if as_json:
                emit(result)
            else:
                show_repair(result)
    if len(bundles) > 1 and results and not as_json:
        _show_batch(results, left_out=len(bundles) - len(results))
    return errors.status(any((result.edit or result).verdict == "verified" for result in results))


def failures_in(paths: list[Path], errors: Errors) -> list[Bundle]:
    """A folder holds passing runs too; only one that was named is worth a complaint. A run counts once."""
    paths = [path_of(path) for path in paths]
    bundles: dict[str, Bundle] = {}
    for bundle in errors.skip(bundles_in(paths)):
        if bundle.outcome != "passed" or bundle.path in paths:
            bundles.setdefault(bundle.header.id, bundle)
    if not bundles and not errors.status():
        raise SymreplError("Every run here passed, so there is nothing to repair.")
    return list(bundles.values())


def _name(bundle: Bundle) -> str:
    return f"task {bundle.about.task_id}" if bundle.about.task_id else short(bundle.path)


def reports_on(files: Sequence[Path], bundles: Sequence[Bundle]) -> list[Report]:
    reports = [read_report(file) for file in dict.fromkeys(files)]
    runs = {bundle.header.id for bundle in bundles}
    for note in unused(reports, runs) if runs else ():
        say(f"Note: {note}.", style="yellow", to=err)
    for report in reports:
        if concerned := len(runs & report.leads.keys()):
            say(f"{report.path} has leads on {concerned} of {counted(len(runs), 'run')}.", to=err)
    return reports


@contextlib.contextmanager
def search_progress() -> Iterator[Callable[[Tried], None]]:
    with trial_progress() as report:

        def on_trial(tried: Tried) -> None:
            report(f"{tried.phase}, {tried.label}", tried.trial)

        try:
            yield on_trial
        except KeyboardInterrupt:
            say("Interrupted. The same command goes on from the trials that have finished.", to=err)
            raise


def show_repair(result: Repair) -> None:
    say(f"{short(result.source)}", style="bold")
    if result.task:
        fact("task", one_line(result.task, 200))
    fact("anchor", f"step {result.step}" + (f", {result.agent}" if result.agent else ""))
    _show_reasons(result)
    _show_follow_ups(result.follow_ups)
    show_comparison(result, result.stopped_because, result.kind)
    if (place := result.belongs) and result.treated.passed > result.control.passed:
        fact("belongs in", _edit(result, place), "" if result.verdict == "verified" else " (not proved)")
        if diff := place.diff if result.verdict == "verified" else None:
            say(diff.replace("\r", "").rstrip("\n"))
        for lack in _what_the_edit_lacks(result):
            say(lack, style="yellow")
        if diff and result.edit is None:
            say("To test this edit from the first step that it changes, add --verify-edit.")
    if result.edit:
        show_comparison(result.edit, kind="edit")
    screening = counted(sum(each.trials for each in result.screened), "trial")
    chosen = f", with {screening} to choose among {len(result.screened)} candidates" if len(result.screened) > 1 else ""
    lost = f"; {counted(result.lost, 'trial')} could not be counted" if result.lost else ""
    resumed = f"; {counted(result.resumed, 'trial')} came from an earlier command" if result.resumed else ""
    fact("spent", spent(result.cost), chosen, lost, resumed)
    for note in result.notes:
        say(f"Note: {note}.", style="yellow")
    show_held_back(result.held_back)
    show_excused(result.excused)
    if passing := (*result.treated.passing, *result.control.passing):
        say("To see a fork that passed: ", command("diff", result.source, passing[0]))
    say()


def _edit(result: Repair, place: Place) -> str:
    change = "try the call again when it fails" if result.kind == "retry" else result.guidance or ""
    return f"{place.path}:{place.line}, the {place.what}: {change}"


def _what_the_edit_lacks(result: Repair) -> Iterator[str]:
    if result.follow_ups:
        yield "The trials had the follow-ups too. Add what they say."
    if result.kind == "call" or any(each.intervention.required_tools for each in result.follow_ups):
        yield "The trials required calls, which a prompt cannot do. Your code can, with the API's `tool_choice`."


def _required(intervention: Intervention) -> str:
    tools = intervention.required_tools
    return f"a call of {', then of '.join(tools)}" if tools else ""


def _show_follow_ups(follow_ups: Sequence[Screened]) -> None:
    if not follow_ups:
        return
    hinted = [each for each in follow_ups if each.intervention.hint]
    for each in hinted:
        tally = f"{each.passed} of {counted(each.trials, 'fork')} passed"
        fact("follow-up", f"at step {each.intervention.step}, {tally}: {each.intervention.hint}")
        if calls := _required(each.intervention):
            fact("required", calls)
    resampled = counted(sum(each.trials for each in follow_ups if each not in hinted), "time")
    fact("a trial", f"is up to {MOST_FORKS} forks, in both arms; the control's failed forks went on {resampled}")


def _show_reasons(result: Repair) -> None:
    symptom = result.symptom
    if result.strategy != "symptoms":
        fact("strategy", result.strategy)
    elif symptom:
        fact("symptom", f"{symptom.category}: {symptom.evidence}")
    elif result.origin == "general":
        fact("symptom", "none is behind this hint, which is a general one")
    if result.evidence and not (symptom and symptom.evidence.startswith(result.evidence.rstrip("."))):
        fact("evidence", f"{one_line(result.evidence, 400)} (from {result.origin})")
    for each in result.rejected:
        fact("rejected", f"by the analyst, at step {each.step}: {each.evidence}")
    if result.kind == "retry":
        fact("retry", "the same call again; the control goes on from its recorded result")
    elif result.intervention.hint:
        fact("hint", result.intervention.hint, " (by the analyst)" if result.origin == "analyst" else "")
    if calls := _required(result.intervention):
        fact("required", calls)
    if result.marked:
        fact("marked", f"neither the run nor its tools show {', '.join(result.marked)}: its author may know the answer")


def show_comparison(
    result: Comparison, stopped_because: str | None = None, kind: Kind | Literal["edit"] = "hint"
) -> None:
    noun, control = _NOUNS.get(kind, kind), "no retry" if kind == "retry" else "resampled"
    treated = "with calls" if kind == "call" else f"with {noun}"
    arms = {"rerun": result.treated} if kind == "rerun" else {treated: result.treated, control: result.control}
    if kind == "resample":
        arms = {"resampled": result.treated} | ({"kept": result.control} if result.control.trials else {})
    if all(arm.trials for arm in arms.values()):
        for name, arm in arms.items():
            low, high = arm.interval
            fact(name, f"{arm.passed} of {arm.trials} passed (95% interval {low:.0%} to {high:.0%})")
        gain = result.difference
        points, low, high = (100 * value for value in (gain.value, *gain.interval))
        if len(arms) > 1:
            fact("difference", f"{points:+.0f} points ({low:+.0f} to {high:+.0f}), one-sided p = {gain.p:.2g}")
    meaning = _MEANINGS[result.verdict].format(noun, "going on without it" if kind == "retry" else "resampling")
    if kind == "resample":
        meaning = "this step goes wrong by chance, and no intervention is shown to do better than resampling it"
    elif result.verdict == "flaky":
        meaning = "a rerun passes at times" if kind == "rerun" else meaning
        ahead = result.difference.value > 0
        meaning += "; it is ahead, so more --trials might tell" if ahead else ": the failure is chance"
    simulated = " (simulated)" if result.simulated else ""
    fact(
        "the edit" if kind == "edit" else "verdict",
        verdict(result.verdict),
        f"{simulated}: {stopped_because or meaning}",
    )


def _show_batch(results: Sequence[Repair], left_out: int) -> None:
    verdicts: tuple[Verdict, ...] = get_args(Verdict)
    rows: dict[str, Counter[str]] = {}
    for result in results:
        rows.setdefault(result.symptom.category if result.symptom else _NO_SYMPTOM, Counter())[result.verdict] += 1
    ordered = sorted(rows.items(), key=lambda row: (-row[1].total(), row[0]))
    ordered.append(("all", Counter(result.verdict for result in results)))
    table(["symptom", *verdicts], ([name, *(str(counts[each]) for each in verdicts)] for name, counts in ordered))
    verified = [each for each in results if each.verdict == "verified"]
    edits = Counter(
        " ".join([_edit(each, each.belongs), *_what_the_edit_lacks(each)]) for each in verified if each.belongs
    )
    if edits:
        say()
    for edit, runs in edits.most_common():
        fact("to change", f"{edit} (verified on {counted(runs, 'run')})")
    errors = f"; {left_out} more gave an error" if left_out else ""
    cost = spent(sum((each.cost for each in results), Cost()))
    say(f"\n{counted(len(results), 'failed run')}{errors}. Spent: {cost}.")
