"""`symrepl demo`."""

import contextlib
import os
import shlex
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from symrepl._base.defaults import TRIALS
from symrepl._base.settings import load_settings
from symrepl._bundle.tracing import to_trace
from symrepl._cli import output
from symrepl._cli.options import AsJson
from symrepl._cli.output import command, emit, fact, say, verdict
from symrepl._cli.repair import search_progress, show_comparison, show_repair
from symrepl._cli.show import show_steps
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._fork.fork import Forks
from symrepl._fork.limits import Limits
from symrepl._repair.anchors import rank_anchors
from symrepl._repair.batch import search
from symrepl._runner.pool import Pool
from symrepl._setup import demo as _demo

_FOLDER = Path("symrepl-demo")


def demo(
    live: Annotated[bool, Option("--live", help="Run the trials afresh on your model.")] = False,
    model: Annotated[str | None, Option(metavar="PROVIDER:NAME", help="With --live; else SYMREPL_MODEL.")] = None,
    trials: Annotated[int, Option(help="With --live: trials in each arm.")] = TRIALS,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the program and its bundles here.")] = None,
    as_json: AsJson = False,
) -> int:
    """symrepl demo --out symrepl-demo"""
    name = _demo.reach(model or load_settings().model) if live else None
    out = out or (_FOLDER if live else None)
    output.out.quiet = as_json
    with contextlib.ExitStack() as stack:
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        _demo.unpack(folder)
        stack.enter_context(contextlib.chdir(folder))
        recordings = _demo.Recordings.read(Path())
        workers = 1 if live else min(4, os.cpu_count() or 1)
        pool = stack.enter_context(Pool(workers))
        _show_failure(recordings, pool)
        if live:
            say(f"\n2. Fresh trials on {name or 'your model'}\n", style="bold")
            with search_progress() as on_trial:
                repair = search(Forks(recordings.failure, pool, Limits(model=name), for_verdict=True), trials, on_trial)
            show_repair(repair)
            result = vars(repair)
        else:
            result = _show_recorded_repair(recordings, pool)
    _show_next(out)
    if as_json:
        emit(result | {"fresh_trials": live, "ran_program": True})
    return int(result["verdict"] != "verified")


def _show_failure(recordings: _demo.Recordings, pool: Pool) -> None:
    trace = to_trace(recordings.failure)
    say(f"1. A recording of an AG2 team that failed, on the model {trace.steps[0].name}\n", style="bold")
    say(f"Task: {trace.task}")
    show_steps(trace.steps)
    say("\nteam.py is the same team without AG2. It runs now, and must send the very requests that were recorded.")
    (replay,) = _demo.replay([recordings.failure], pool)
    how = f" through team.py, offline: {replay.replayed} steps replayed, {replay.live} live. Outcome: "
    say(verdict(replay.status), how, verdict(replay.outcome))


def _show_recorded_repair(recordings: _demo.Recordings, pool: Pool) -> dict[str, object]:
    trace = to_trace(recordings.failure)
    anchor = rank_anchors(trace, find_symptoms(trace))[0]
    symptom, parent = anchor.symptoms[0], recordings.treated[0].header.parent
    assert parent is not None
    say("\n2. The symptom, found by rules\n", style="bold")
    fact("anchor", f"step {anchor.step}, {trace.steps[anchor.step].agent}")
    fact("symptom", f"{symptom.category}: {symptom.evidence}")
    forks = len(recordings.treated) + len(recordings.control)
    say(
        f"\n3. Recordings of {forks} forks from step {parent.at} on that model, each replayed and checked again\n",
        style="bold",
    )
    fact("hint", parent.hint or "")
    with output.err.status("Replaying"):
        comparison = _demo.count(recordings, pool)
    show_comparison(comparison)
    intervention = {"step": parent.at, "hint": parent.hint, "output": None}
    return vars(comparison) | {"step": parent.at, "intervention": intervention, "symptom": symptom}


def _show_next(out: Path | None) -> None:
    unpack = "" if out else f"{command('demo', '--out', _FOLDER)} && "
    fork = command("fork", _demo.FAILURE, "--at", 3, "--output", "It is in Porto.")
    say(f"\nNext, change a step yourself:\n  {unpack}cd {shlex.quote(str(out or _FOLDER))} && {fork}")
