"""`symrepl repair`."""

from pathlib import Path

from symrepl._cli.effects import ask_about_tools
from symrepl._cli.inputs import Errors
from symrepl._cli.output import command, counted, emit, err, fact, say, short, verdict
from symrepl._cli.progress import trial_progress
from symrepl._cli.reruns import show_excused, show_held_back, spent
from symrepl._errors import SymreplError
from symrepl._experiment.forking import Forks
from symrepl._experiment.limits import Limits
from symrepl._experiment.trials import Tried
from symrepl._experiment.verdicts import Comparison
from symrepl._repair.search import Repair, search
from symrepl._runner.pool import Pool
from symrepl._store import bundles_in, path_of

_MEANINGS = {
    "verified": "the hint passes more often than resampling",
    "flaky": "the hint is not shown to help, and resampling alone passes at times: the failure is chance",
    "inconclusive": "there are too few passes to be sure",
    "unrepaired": "nothing passed",
}


def repair(paths: list[Path], trials: int, limits: Limits, workers: int, as_json: bool) -> int:
    errors, verified, paths = Errors(), False, [path_of(path) for path in paths]
    # A folder holds passing runs too; only one that was named is worth a complaint.
    bundles = [
        bundle for bundle in errors.skip(bundles_in(paths)) if bundle.outcome != "passed" or bundle.path in paths
    ]
    if not bundles and not errors.status():
        raise SymreplError("Every run here passed, so there is nothing to repair.")
    limits = ask_about_tools(bundles, limits)
    with Pool(workers) as pool:
        for bundle in bundles:
            try:
                result = search_with_progress(Forks(bundle, pool, limits, for_verdict=True), trials)
            except SymreplError as error:
                errors.report(error)
                continue
            verified |= result.verdict == "verified"
            if as_json:
                emit(result)
            else:
                show_repair(result)
    return errors.status(verified)


def search_with_progress(forks: Forks, trials: int) -> Repair:
    with trial_progress() as report:

        def on_trial(tried: Tried) -> None:
            what = "a hint" if tried.intervention.hint else "resampling"
            report(f"{tried.phase} {what} at step {tried.intervention.step}", tried.trial)

        try:
            return search(forks, trials, on_trial)
        except KeyboardInterrupt:
            say("Interrupted. The same command goes on from the trials that have finished.", to=err)
            raise


def show_repair(result: Repair) -> None:
    say(f"{short(result.source)}", style="bold")
    fact("anchor", f"step {result.step}" + (f", {result.agent}" if result.agent else ""))
    symptom = result.symptom
    fact(
        "symptom",
        f"{symptom.category}: {symptom.evidence}" if symptom else "none found, so the hint is a general one",
    )
    fact("hint", result.intervention.hint or "")
    show_comparison(result, result.stopped_because)
    screening = counted(sum(each.trials for each in result.screened), "trial")
    lost = f"; {counted(result.lost, 'trial')} could not be counted" if result.lost else ""
    fact(
        "spent",
        f"{spent(result.cost)}, with {screening} to choose among {counted(len(result.screened), 'hint')}{lost}",
    )
    show_held_back(result.held_back)
    show_excused(result.excused)
    if passing := (*result.treated.passing, *result.control.passing):
        say("To see a fork that passed: ", command("diff", result.source, passing[0]))
    say()


def show_comparison(result: Comparison, stopped_because: str | None = None) -> None:
    if result.treated.trials and result.control.trials:
        for name, arm in (("with hint", result.treated), ("resampled", result.control)):
            low, high = arm.interval
            fact(name, f"{arm.passed} of {arm.trials} passed (95% interval {low:.0%} to {high:.0%})")
        gain = result.difference
        points, low, high = (100 * value for value in (gain.value, *gain.interval))
        fact("difference", f"{points:+.0f} points ({low:+.0f} to {high:+.0f}), exact one-sided p = {gain.p:.2g}")
    simulated = " (simulated)" if result.simulated else ""
    fact("verdict", verdict(result.verdict), f"{simulated}: {stopped_because or _MEANINGS[result.verdict]}")
