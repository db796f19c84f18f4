"""From complaints to an edit of the context."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, AsJson, Check, ContextWindow, ModelName, Timeout

commands = Typer()
evals = Typer()

_MaxCalls = Annotated[
    int, Option(help="The most model calls: for the analyst in all, and for each run that is forked.")
]
_MaxTokens = Annotated[int, Option(help="The most tokens, likewise.")]


@commands.command()
def context(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Bundles, chat logs, other traces, or folders.")],
    sources: Annotated[Path, Option(metavar="DIR", help="The folder of the prompts, skills and knowledge files.")],
    verify: Annotated[bool, Option("--verify", help="Fork the bundles with each edit, in a scratch copy.")] = False,
    apply: Annotated[bool, Option("--apply", help="Write the edits; with --verify, only the verified.")] = False,
    trials: Annotated[int, Option(min=1, help="For --verify: forks of each run, with the edit and without.")] = 3,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: _MaxCalls = MAX_CALLS,
    max_tokens: _MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Trace users' complaints to a prompt, skill or knowledge file, and propose the edit."""
    from symrepl._analyst import Model
    from symrepl._cli.context import context
    from symrepl._fork.limits import Limits

    limits, analyst = Limits.of(allow or (), check, max_calls, max_tokens, timeout), Model.chosen(model, context_window)
    raise Exit(context(paths, sources, analyst, limits, trials if verify else None, apply, as_json))


@evals.command("context")
def eval_context(
    folders: Annotated[list[Path], Argument(metavar="DIR", help="Labelled projects, as in datasets/context.")],
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    max_calls: Annotated[int, Option(help="The most model calls in all.")] = MAX_CALLS,
    max_tokens: Annotated[int, Option(help="The most tokens in all.")] = MAX_TOKENS,
    as_json: AsJson = False,
) -> None:
    """Score `context` against labelled complaints, beside a trivial baseline."""
    from symrepl._analyst import Model
    from symrepl._cli.context_scores import scores
    from symrepl._fork.limits import Limits

    budget = Limits.of((), None, max_calls, max_tokens, TIMEOUT).budget
    raise Exit(scores(folders, Model.chosen(model, context_window), budget, as_json))
