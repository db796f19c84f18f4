"""Running a function over a task file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, AsJson, Check, Jobs, MaxCalls, MaxTokens, Ray, Timeout

commands = Typer()


@commands.command()
def run(
    target: Annotated[
        str, Argument(metavar="MODULE:FUNCTION", help="A function with @symrepl.record.", show_default=False)
    ],
    tasks: Annotated[Path, Option(metavar="FILE", help="JSON Lines, JSON or CSV, with id, input and expected.")],
    repeat: Annotated[int, Option(metavar="K", help="How many times to run each task.")] = 1,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the bundles go. Runs that it holds are not made again.")
    ] = None,
    jobs: Jobs = 1,
    ray: Ray = None,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: MaxCalls = MAX_CALLS,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Run a function on every task of a file, a bundle for each run, and report its pass rate."""
    from symrepl._cli.run import run
    from symrepl._fork.limits import Limits

    limits = Limits.of(allow or (), check, max_calls, max_tokens, timeout)
    raise Exit(run(target, tasks, repeat, out, limits, jobs, ray, as_json))
