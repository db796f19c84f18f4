"""`symrepl replay`."""

from pathlib import Path

from symrepl._bundle.reader import Bundle
from symrepl._bundle.tracing import to_trace
from symrepl._cli.inputs import Errors
from symrepl._cli.output import command, counted, emit, say, short, verdict
from symrepl._cli.reruns import ending, show_divergence, show_excused, show_held_back, show_notes, spent
from symrepl._errors import SymreplError
from symrepl._experiment.limits import Limits
from symrepl._experiment.replaying import OnDivergence, Replay, replay_all
from symrepl._runner.pool import Pool
from symrepl._store import bundles_in, path_of


def replay(paths: list[Path], on_divergence: OnDivergence, limits: Limits, workers: int, as_json: bool) -> int:
    errors, reproduced = Errors(), 0
    bundles = list(errors.skip(bundles_in(map(path_of, paths))))
    if on_divergence == "live":
        from symrepl._cli.effects import ask_about_tools

        limits = ask_about_tools(bundles, limits)
    else:
        show_notes(map(to_trace, bundles))
    with Pool(workers, warm=len(bundles) > 1) as pool:
        for result, bundle in zip(replay_all(bundles, on_divergence, limits, pool), bundles, strict=True):
            if isinstance(result, SymreplError):
                errors.report(result)
                continue
            reproduced += result.status == "reproduced"
            if as_json:
                emit(result)
            else:
                _show(bundle, result)
    if len(bundles) > 1 and not as_json:
        say(f"\n{reproduced} of {len(bundles)} reproduced.")
    return errors.status(reproduced == len(bundles))


def _show(bundle: Bundle, result: Replay) -> None:
    say(
        verdict(result.status),
        f"  {short(result.source)}: {counted(result.replayed, 'step')} replayed, {result.live} live",
    )
    if result.divergence is not None:
        show_divergence(bundle, result.divergence, offer_live=result.fork is None)
    if result.divergence is None or result.fork is not None:
        stopped = "the recording ends here" if not bundle.complete and result.fork is None else ""
        say("Outcome: ", verdict(result.outcome), f"  {ending(result) or stopped}")
    if result.fork is not None:
        say(f"It ran on live ({spent(result.cost)}) into {short(result.fork)}")
    tool = next((call.step for call in bundle.steps if call.begin.request.kind == "tool"), None)
    if result.divergence is None and result.outcome == "failed" and tool is not None:
        fork = command("fork", bundle.path, "--at", tool)
        say(f"Tools gave their recorded answers. To try a change to their code: {fork}", style="dim")
    show_held_back(result.held_back)
    show_excused(result.excused)
