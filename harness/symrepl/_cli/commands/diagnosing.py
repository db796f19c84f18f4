"""Naming the step at fault."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, AsJson, Check, ContextWindow, ModelName, Timeout, WholeConversation

commands = Typer()
evals = Typer()


class Method(StrEnum):
    rules = "rules"
    all_at_once = "all-at-once"
    step_by_step = "step-by-step"
    binary_search = "binary-search"
    continual = "continual"
    counterfactual = "counterfactual"


@commands.command()
def diagnose(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Bundles, other traces, folders or runs' ids.")],
    method: Annotated[
        Method | None,
        Option(help="By default: rules with no model, else a judge chosen by length. Only counterfactual forks."),
    ] = None,
    conversation: WholeConversation = False,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    jobs: Annotated[int, Option(help="How many traces are judged at once, or how many forks run.")] = 1,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: Annotated[
        int | None, Option(help=f"The most model calls for each trace: {MAX_CALLS}, or more for counterfactual.")
    ] = None,
    max_tokens: Annotated[int, Option(help="The most tokens for each trace.")] = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Name the agent and step at fault."""
    from symrepl._analyst import Model
    from symrepl._cli.diagnose import diagnose
    from symrepl._diagnose.diagnosis import calls_for
    from symrepl._fork.limits import Limits

    name = method.value if method else None
    limits = Limits.of(allow or (), check, calls_for(name, max_calls), max_tokens, timeout)
    raise Exit(diagnose(paths, name, Model.chosen(model, context_window), limits, jobs, as_json, conversation))


@evals.command()
def attribution(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Logs that have `mistake_step`, or folders.")],
    method: Annotated[
        list[Method] | None, Option(help="Repeatable. By default, what `diagnose` would pick for each log.")
    ] = None,
    within: Annotated[int, Option(metavar="K", min=0, help="Also count a step this near to the label.")] = 1,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    jobs: Annotated[int, Option(help="How many logs are judged at once.")] = 1,
    max_calls: Annotated[int, Option(help="The most model calls for each log and method.")] = MAX_CALLS,
    max_tokens: Annotated[int, Option(help="The most tokens for each log and method.")] = MAX_TOKENS,
    as_json: AsJson = False,
) -> None:
    """Score methods of diagnosis against labelled agents and steps, beside trivial baselines."""
    from symrepl._analyst import Model
    from symrepl._cli.evals import attribution
    from symrepl._fork.limits import Limits

    limits, names = Limits.of((), None, max_calls, max_tokens, TIMEOUT), [each.value for each in method or ()]
    raise Exit(attribution(paths, names, within, Model.chosen(model, context_window), limits, jobs, as_json))
