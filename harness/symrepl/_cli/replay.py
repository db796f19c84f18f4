"""`symrepl replay`."""

import contextlib
import os
import sys
from typing import Annotated

from typer import Option

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.tracing import to_trace
from symrepl._cli.limits import LimitOptions, ask_about_tools
from symrepl._cli.options import AsJson, Bundles, EntryName, Jobs, RecordedCode
from symrepl._cli.output import Errors, command, counted, emit, say, short, verdict
from symrepl._cli.reruns import (
    ending,
    show_divergence,
    show_excused,
    show_held_back,
    show_notes,
    show_opinion,
    spent,
    tidy_when_terminated,
)
from symrepl._engine.plan import Stops
from symrepl._fork.code import Code
from symrepl._fork.replay import OnDivergence, Replay, replay_with
from symrepl._store.runs import bundles_in, path_of


def replay(
    paths: Bundles,
    *,
    on_divergence: Annotated[OnDivergence, Option(help="Stop at a difference, or run on live.")] = "stop",
    entry: EntryName = None,
    recorded_code: RecordedCode = False,
    break_at: Annotated[int | None, Option(metavar="N", help="Stop in the debugger where step N is asked for.")] = None,
    pdb: Annotated[bool, Option("--pdb", help="Stop in the debugger at a divergence or an exception.")] = False,
    run_tool: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Run this tool's current code for real, and compare its results. Repeatable."),
    ] = None,
    jobs: Jobs = 1,
    limits: LimitOptions,
    as_json: AsJson = False,
) -> int:
    """symrepl replay 4f3d1e"""
    code = Code(entry=entry, recorded=recorded_code, stops=Stops(break_at=break_at, on_fault=pdb))
    errors, reproduced = Errors(), 0
    bundles = list(errors.skip(bundles_in(map(path_of, paths))))
    if code.stops and len(bundles) == 1:
        _take_hash_seed(bundles[0])
    if on_divergence == "live":
        limits = ask_about_tools(bundles, limits)
    else:
        show_notes(map(to_trace, bundles))
    results = replay_with(code, bundles, on_divergence, limits, tuple(run_tool or ()), jobs)
    with tidy_when_terminated(), contextlib.closing(results):
        for bundle in bundles:
            # Under a debugger the program runs in this process, and must not print among the JSON.
            with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
                result = next(results)
            if isinstance(result, SymreplError):
                errors.report(result)
                continue
            reproduced += result.status == "reproduced"
            if as_json:
                emit(result)
            else:
                _show(bundle, result, ran_tools=bool(run_tool))
    if len(bundles) > 1 and not as_json:
        say(f"\n{reproduced} of {len(bundles)} reproduced.")
    return errors.status(reproduced == len(bundles))


def _take_hash_seed(bundle: Bundle) -> None:
    """It can only be set as a process starts, so the command starts over, as the same process."""
    seed = bundle.header.setting.hash_seed
    is_command = (
        os.name == "posix" and sys.argv[1:2] == ["replay"] and sys.orig_argv[1 - len(sys.argv) :] == sys.argv[1:]
    )
    if is_command and seed is not None and os.environ.get("PYTHONHASHSEED") != str(seed):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONHASHSEED": str(seed)})


def _show(bundle: Bundle, result: Replay, ran_tools: bool) -> None:
    say(
        verdict(result.status),
        f"  {short(result.source)}: {counted(result.replayed, 'step')} replayed, {result.live} live",
    )
    if result.divergence is not None:
        show_divergence(bundle, result.divergence, offer_live=result.fork is None)
    if result.divergence is None or result.fork is not None:
        stopped = "the recording ends here" if not bundle.complete and result.fork is None else ""
        say("Outcome: ", verdict(result.outcome), f"  {ending(result) or stopped}")
        show_opinion(result)
    if result.fork is not None:
        say(f"It ran on live ({spent(result.cost)}) into {short(result.fork)}")
    has_tools = any(call.begin.request.kind == "tool" for call in bundle.steps)
    if result.divergence is None and result.outcome == "failed" and has_tools and not ran_tools:
        again = command("replay", bundle.path, "--run-tool", "NAME")
        say(f"Tools gave their recorded answers. To try a change to their code: {again}", style="dim")
    show_held_back(result.held_back)
    show_excused(result.excused)
