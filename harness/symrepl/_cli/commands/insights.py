"""What many runs have in common."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, AsJson, Check, ContextWindow, ModelName, Ray, Timeout

commands = Typer()


@commands.command()
def insights(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH", help="Bundles, other traces or folders.", show_default=False)
    ] = None,
    question: Annotated[str | None, Option(metavar="TEXT", help="Steer the search. It needs a model.")] = None,
    count: Annotated[str | None, Option(metavar="PREDICATE", help="Count and test only this pattern.")] = None,
    compare: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Say what changed between two paths, tags or commits.")
    ] = None,
    verify: Annotated[bool, Option("--verify", help="Fork failed bundles, to tell cause from company.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the report: FILE.md or FILE.json.")] = None,
    as_json: AsJson = False,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    jobs: Annotated[int, Option(min=1, help="How many processes read traces, and how many forks run.")] = 1,
    ray: Ray = None,
    allow: Allow = None,
    check: Check = None,
    max_calls: Annotated[
        int, Option(help="The most model calls for the analyst, and for each fork's bundle.")
    ] = MAX_CALLS,
    max_tokens: Annotated[int, Option(help="The most tokens for the same.")] = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Find what failed runs have in common."""
    from symrepl._analyst import Model
    from symrepl._cli.insights import Request, insights
    from symrepl._fork.limits import Limits

    request = Request(
        paths=paths or [],
        question=question,
        count=count,
        compare=compare,
        verify=verify,
        model=Model.chosen(model, context_window),
        limits=Limits.of(allow or (), check, max_calls, max_tokens, timeout),
        jobs=jobs,
        ray=ray,
    )
    raise Exit(insights(request, out, as_json))
