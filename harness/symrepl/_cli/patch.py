"""`symrepl patch`."""

import contextlib
import shlex
import signal
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from symrepl._analyst import Model
from symrepl._analyst.models import SAME
from symrepl._base.defaults import CONTEXT_WINDOW
from symrepl._base.errors import SymreplError
from symrepl._cli.analyst import ContextWindow, ModelName
from symrepl._cli.limits import limit_options
from symrepl._cli.options import (
    AsJson,
    Group,
    Jobs,
    MatchRule,
    Ray,
)
from symrepl._cli.output import command, counted, emit, err, fact, safe, say, short, verdict
from symrepl._cli.reruns import say_estimate, show_held_back, spent
from symrepl._engine.plan import Cost
from symrepl._fork.limits import Limits
from symrepl._patcher import patch as patching
from symrepl._patcher.proposers import AnalystProposer, CommandProposer, Proposer, VerifiedProposer
from symrepl._patcher.results import Options, Patch, Round
from symrepl._patcher.summary import rate_text
from symrepl._runner.remote.containers import IMAGE, Sandbox


def choose_proposer(
    given: Annotated[
        str | None,
        Option(
            "--proposer",
            metavar="COMMAND",
            help="Edits a scratch checkout, given the brief on stdin. Else --model does.",
        ),
    ] = None,
    seconds: Annotated[
        float, Option("--proposer-timeout", help="The most seconds for each call of --proposer.")
    ] = 1800,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
) -> Proposer:
    if given is None:
        if (chosen := Model.chosen(model, context_window)) and chosen.provider != SAME:
            chosen.client_class()(chosen.name).close()  # A missing SDK or key, before anything is spent.
        return AnalystProposer(chosen) if chosen else VerifiedProposer()
    if model is not None:
        raise SymreplError("Give --proposer or --model, not both: one of them writes the edits.")
    if not given.strip():
        raise SymreplError("--proposer is empty. Give a command that reads the brief on stdin and edits files.")
    if not 0 < seconds < 1e9:
        raise SymreplError(f"--proposer-timeout must be a number of seconds above 0, not {seconds:g}.")
    return CommandProposer(given, seconds)


def choose_sandbox(
    kind: Annotated[Literal["docker"] | None, Option("--sandbox", help="Run edited code in containers.")] = None,
    image: Annotated[
        str | None, Option(metavar="NAME", help="The sandbox's image, with symrepl and the program's packages.")
    ] = None,
) -> Sandbox | None:
    if image is not None and kind is None:
        raise SymreplError("--image is the sandbox's image. Add --sandbox docker.")
    return Sandbox(image=image or IMAGE) if kind else None


def patch(
    repo: Annotated[Path, Argument(metavar="REPO", help="The program's folder, in a git repository.")],
    *,
    target: Annotated[str, Option(metavar="MODULE:FUNCTION", help="The recorded function that answers a task.")],
    tasks: Annotated[Path, Option(metavar="FILE", help="JSON Lines, JSON or CSV, with 10 tasks or more.")],
    rounds: Annotated[int, Option(metavar="N", help="The most edits to try.")] = 5,
    revisions: Annotated[
        int, Option(metavar="N", help="How often a proposer may see its edit run, and revise it.")
    ] = 2,
    trials: Annotated[int, Option(metavar="K", help="Runs of a task, with an edit and without.")] = 2,
    repairs: Annotated[int, Option(metavar="N", help="Failed runs on which a brief tries hints.")] = 2,
    test: Annotated[
        str | None, Option(metavar="COMMAND", help="An edit must keep this passing. By default pytest; '' for none.")
    ] = None,
    protect: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Reject an edit of these paths too. Repeatable.")
    ] = None,
    proposer: Annotated[Proposer, Group(choose_proposer)],
    sandbox: Annotated[Sandbox | None, Group(choose_sandbox)],
    match: MatchRule = None,
    jobs: Jobs = 1,
    ray: Ray = None,
    limits: Annotated[Limits, limit_options("of this command", scale=10)],
    as_json: AsJson = False,
) -> int:
    """symrepl patch . --target app:support --tasks tasks.jsonl"""
    options = Options(
        repo=repo,
        target=target,
        tasks=tasks,
        limits=replace(limits, match=match),
        rounds=rounds,
        revisions=revisions,
        trials=trials,
        repairs=repairs,
        test=test,
        protect=tuple(protect or ()),
        jobs=jobs,
        ray=ray,
        sandbox=sandbox,
    )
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

        yield patching.Progress(
            on_stage=on_stage,
            on_run=on_run,
            on_round=on_round,
            on_note=on_note,
            on_estimate=lambda cost: say_estimate(cost, "each round's trials, by the first runs"),
        )


def _show(result: Patch) -> None:
    held_out = result.held_out
    for each in result.rounds:
        fact(f"round {each.round}", verdict("accepted" if each.commit else "rejected"), f"  {each.title}")
        for number, revision in enumerate(each.revisions, 1):
            fact("", f"revision {number}, {'kept' if revision.kept else 'dropped'}: {revision.reason}")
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
