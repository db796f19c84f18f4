"""Repeating a run."""

from enum import StrEnum
from typing import Annotated

from typer import Exit, Option, Typer

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import (
    Allow,
    AsJson,
    Bundles,
    Check,
    EntryName,
    Jobs,
    MaxCalls,
    MaxTokens,
    RecordedCode,
    Timeout,
)

commands = Typer()


class OnDivergence(StrEnum):
    stop = "stop"
    live = "live"


@commands.command()
def replay(
    bundles: Bundles,
    on_divergence: Annotated[OnDivergence, Option(help="Stop at a difference, or run on live.")] = OnDivergence.stop,
    entry: EntryName = None,
    recorded_code: RecordedCode = False,
    break_at: Annotated[int | None, Option(metavar="N", help="Stop in the debugger where step N is asked for.")] = None,
    pdb: Annotated[bool, Option("--pdb", help="Stop in the debugger at a divergence or an exception.")] = False,
    run_tool: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Run this tool's current code for real, and compare its results. Repeatable."),
    ] = None,
    jobs: Jobs = 1,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: MaxCalls = MAX_CALLS,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Run the recorded program again, offline, and check that it does the same."""
    from symrepl._cli.replay import replay
    from symrepl._engine.plan import Stops
    from symrepl._fork.code import Code
    from symrepl._fork.limits import Limits

    limits = Limits.of(allow or (), check, max_calls, max_tokens, timeout)
    code = Code(entry=entry, recorded=recorded_code, stops=Stops(break_at=break_at, on_fault=pdb))
    raise Exit(replay(bundles, on_divergence.value, limits, jobs, as_json, code, tuple(run_tool or ())))
