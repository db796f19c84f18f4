"""`symrepl mcp`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from symrepl._cli.limits import LimitOptions
from symrepl._cli.options import Jobs


def mcp(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH", exists=True, help="Bundles, other traces or folders. With none, the recorded runs."),
    ] = None,
    *,
    jobs: Jobs = 1,
    limits: LimitOptions,
) -> None:
    """symrepl mcp --max-calls 100"""
    from symrepl._mcp.server import serve  # The SDK is an extra, and `--help` must work without it.

    budget = limits.budget
    given = {"jobs": jobs, "max-calls": budget.calls, "max-tokens": budget.tokens, "timeout": limits.timeout}
    options = [
        *given.items(),
        ("check", limits.check),
        ("max-dollars", budget.dollars),
        *(("allow", name) for name in limits.allow),
    ]
    serve(paths or [], [f"--{name}={value}" for name, value in options if value is not None])
