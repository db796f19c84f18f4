"""`symrepl patch`."""

import contextlib
import shlex
import signal
from collections.abc import Iterator
from pathlib import Path

from symrepl._analyst import Model
from symrepl._base.errors import SymreplError
from symrepl._cli.output import command, counted, emit, err, fact, safe, say, short, verdict
from symrepl._cli.reruns import show_held_back, spent
from symrepl._engine.plan import Cost
from symrepl._patcher import patching
from symrepl._patcher.proposers import Proposer
from symrepl._patcher.proposers.analyst import AnalystProposer
from symrepl._patcher.proposers.command import CommandProposer
from symrepl._patcher.proposers.verified import VerifiedProposer
from symrepl._patcher.results import Options, Patch, Round
from symrepl._patcher.summary import rate_text
from symrepl._runner.remote.sandbox import IMAGE, Sandbox


def choose_proposer(given: str | None, timeout: float, model: str | None, context_window: int) -> Proposer:
    if given is None:
        if chosen := Model.chosen(model, context_window):
            chosen.client_class()(chosen.name).close()  # A missing SDK or key, before anything is spent.
        return AnalystProposer(chosen) if chosen else VerifiedProposer()
    if model is not None:
        raise SymreplError("Give --proposer or --model, not both: one of them writes the edits.")
    if not given.strip():
        raise SymreplError("--proposer is empty. Give a command that reads the brief on stdin and edits files.")
    if not 0 < timeout < 1e9:
        raise SymreplError(f"--proposer-timeout must be a number of seconds above 0, not {timeout:g}.")
    return CommandProposer(given, timeout)


def choose_sandbox(kind: str | None, image: str | None) -> Sandbox | None:
    if image is not None and kind is None:
        raise SymreplError("--image is the sandbox's image. Add --sandbox docker.")
    return Sandbox(image=image or IMAGE) if kind else None


def patch(options: Options, proposer: Proposer, as_json: bool) -> int:
    # Being told to end cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _progress() as progress:
            result = patching.patch(options, proposer, progress)
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here, and pays for no run twice.", to=err)
        raise
    if as_json:
        emit(result)
    else:
        _show(result)
    return 0 if result.accepted else 1


@contextlib.contextmanager
def _progress() -> Iterator[patching.Progress]:
    stages = ["Starting"]
    with err.status(stages[0]) as status:

        def on_stage(stage: str) -> None:
            stages.append(stage)
            status.update(safe(stage))
            if not err.is_terminal:
                say(stage, to=err)

        def on_run(cost: Cost) -> None:
            status.update(safe(f"{stages[-1]} ({spent(cost)} so far)"))

        def on_round(ended: Round) -> None:
            word = verdict("accepted" if ended.commit else "rejected")
            say(f"Round {ended.round}, ", word, f": {ended.reason}.", to=err)

        def on_note(note: str) -> None:
            say(f"Note: {note}.", style="yellow", to=err)

        yield patching.Progress(on_stage=on_stage, on_run=on_run, on_round=on_round, on_note=on_note)


def _show(result: Patch) -> None:
    held_out = result.held_out
    for each in result.rounds:
        fact(f"round {each.round}", verdict("accepted" if each.commit else "rejected"), f"  {each.title}")
        fact("", each.reason)
        if each.commit:
            fact("", f"changes {', '.join(each.files)}")
    rates = rate_text(held_out.before, held_out.before_interval)
    if result.accepted:
        rates = f"before {rates}, after {rate_text(held_out.after, held_out.after_interval)}"
    fact("held out", f"{rates}, on {counted(held_out.tasks, 'task')}{' (simulated)' if result.simulated else ''}")
    fact("stopped", result.stopped_because)
    fact("spent", f"{spent(result.cost)}; screening saved {counted(result.saved_calls, 'call')}")
    fact("summary", short(result.summary))
    show_held_back(result.held_back)
    if result.branch is None:
        say("No edit was accepted, so there is no branch.")
        return
    fact("branch", result.branch)
    place = [] if result.repo == Path.cwd() else ["-C", short(result.repo)]
    say("To review it: ", shlex.join(["git", *place, "log", "-p", f"{result.base[:8]}..{result.branch}"]))
    if result.regressions:
        say("Once it is merged, to replay the mended runs: ", command("replay", result.regressions[0].parent))
