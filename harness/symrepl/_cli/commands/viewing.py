"""Looking at runs in a browser."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, AsJson, Check, Jobs, MaxCalls, MaxTokens, Timeout

commands = Typer()


@commands.command()
def view(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH", help="Bundles, other traces, folders or reports. With none, the recorded runs."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write one self-contained page, and start no server.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The server's port on 127.0.0.1; 0 takes a free one.")] = 0,
    browse: Annotated[bool, Option("--open/--no-open", help="On a terminal, open the link in a browser.")] = True,
    jobs: Jobs = 1,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: MaxCalls = MAX_CALLS,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Look at runs and reports in a browser, and fork from there."""
    from symrepl._cli.view import serve, write
    from symrepl._fork.limits import Limits

    limits = Limits.of(allow or (), check, max_calls, max_tokens, timeout)
    if out is not None:
        raise Exit(write(paths or [], out, as_json))
    raise Exit(serve(paths or [], port, browse, limits, jobs, as_json))
