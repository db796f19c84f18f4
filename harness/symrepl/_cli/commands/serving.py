"""Handing the work to a coding agent."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, Check, Jobs, MaxCalls, MaxTokens, Timeout

commands = Typer()


@commands.command()
def mcp(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH", exists=True, help="Bundles, other traces or folders. With none, the recorded runs."),
    ] = None,
    jobs: Jobs = 1,
    allow: Allow = None,
    check: Check = None,
    max_calls: MaxCalls = MAX_CALLS,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Serve a coding agent over MCP, on stdin and stdout. The limits hold for each of its calls."""
    from symrepl._fork.limits import Limits
    from symrepl._mcp.server import serve

    Limits.of(allow or (), check, max_calls, max_tokens, timeout)  # A mistake shows now, not at the first fork.
    limits = [f"--jobs={jobs}", f"--max-calls={max_calls}", f"--max-tokens={max_tokens}", f"--timeout={timeout}"]
    limits += [f"--allow={name}" for name in allow or ()] + ([f"--check={check}"] if check else [])
    serve(paths or [], limits)
