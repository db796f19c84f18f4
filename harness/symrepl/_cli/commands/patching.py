"""From failing tasks to commits."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, AsJson, Check, ContextWindow, Jobs, ModelName, Ray, Timeout

commands = Typer()


@commands.command()
def patch(
    repo: Annotated[Path, Argument(metavar="REPO", help="The program's folder, in a git repository.")],
    target: Annotated[str, Option(metavar="MODULE:FUNCTION", help="The recorded function that answers a task.")],
    tasks: Annotated[Path, Option(metavar="FILE", help="JSON Lines, JSON or CSV, with 10 tasks or more.")],
    proposer: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Edits a scratch checkout, given the brief on stdin. Else --model does."),
    ] = None,
    rounds: Annotated[int, Option(metavar="N", help="The most edits to try.")] = 5,
    trials: Annotated[int, Option(metavar="K", help="Runs of a task, with an edit and without.")] = 2,
    repairs: Annotated[int, Option(metavar="N", help="Failed runs on which a brief tries hints.")] = 2,
    test: Annotated[
        str | None, Option(metavar="COMMAND", help="An edit must keep this passing. By default pytest; '' for none.")
    ] = None,
    protect: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Reject an edit of these paths too. Repeatable.")
    ] = None,
    sandbox: Annotated[Literal["docker"] | None, Option(help="Run edited code in containers.")] = None,
    image: Annotated[
        str | None, Option(metavar="NAME", help="The sandbox's image, with symrepl and the program's packages.")
    ] = None,
    proposer_timeout: Annotated[float, Option(help="The most seconds for each call of --proposer.")] = 1800,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    jobs: Jobs = 1,
    ray: Ray = None,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: Annotated[int, Option(help="The most model calls of this command.")] = 10 * MAX_CALLS,
    max_tokens: Annotated[int, Option(help="The most tokens of this command.")] = 10 * MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Try edits against failing tasks, and leave those that hold on unseen tasks on a new branch."""
    from symrepl._cli.patch import choose_proposer, choose_sandbox, patch
    from symrepl._fork.limits import Limits
    from symrepl._patcher.results import Options

    options = Options(
        repo=repo,
        target=target,
        tasks=tasks,
        limits=Limits.of(allow or (), check, max_calls, max_tokens, timeout),
        rounds=rounds,
        trials=trials,
        repairs=repairs,
        test=test,
        protect=tuple(protect or ()),
        jobs=jobs,
        ray=ray,
        sandbox=choose_sandbox(sandbox, image),
    )
    raise Exit(patch(options, choose_proposer(proposer, proposer_timeout, model, context_window), as_json))
