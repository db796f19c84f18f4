"""Proving a fix, and measuring the ways of finding one."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, TIMEOUT, TRIALS
from symrepl._cli.options import (
    Allow,
    AsJson,
    Bundles,
    Check,
    ContextWindow,
    Jobs,
    MaxCalls,
    MaxTokens,
    ModelName,
    Ray,
    Timeout,
)

commands = Typer()
evals = Typer()
_AS_IN_THE_PAPER = 3


class Strategy(Enum):
    symptoms = "symptoms"
    rerun = "rerun"
    self_reflection = "self-reflection"
    critic = "critic"
    random_step = "random-step"
    last_step = "last-step"


Reports = Annotated[
    list[Path] | None,
    Option("--report", metavar="FILE", help="The JSON of diagnose, insights or context. Repeatable."),
]
Plot = Annotated[Path | None, Option("--plot", metavar="FILE.svg", help="Also draw the rates.")]
SoFar = Annotated[bool, Option("--so-far", help="Run nothing: score what the same command has finished.")]


@commands.command()
def repair(
    bundles: Bundles,
    reports: Reports = None,
    trials: Annotated[
        int, Option(metavar="K", help="Fresh trials of the best intervention, 4 or more, and as many of resampling.")
    ] = TRIALS,
    strategy: Annotated[Strategy, Option(help="All but `symptoms` are baselines.")] = Strategy.symptoms,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    jobs: Jobs = 1,
    ray: Ray = None,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: MaxCalls = MAX_CALLS,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Find a hint or a retry that mends a failed run, and prove it against resampling."""
    from symrepl._analyst import Model
    from symrepl._cli.repair import repair
    from symrepl._fork.limits import Limits

    limits, analyst = Limits.of(allow or (), check, max_calls, max_tokens, timeout), Model.chosen(model, context_window)
    raise Exit(repair(bundles, trials, reports or [], strategy.value, analyst, limits, jobs, ray, as_json))


@evals.command("repair")
def eval_repair(
    bundles: Bundles,
    strategy: Annotated[
        list[Strategy] | None, Option(help="Repeatable; the others are tested against the first. By default, all.")
    ] = None,
    attempts: Annotated[int, Option(metavar="K", min=1, help="The most for each failure.")] = _AS_IN_THE_PAPER,
    reports: Reports = None,
    plot: Plot = None,
    so_far: SoFar = False,
    model: ModelName = None,
    context_window: ContextWindow = CONTEXT_WINDOW,
    jobs: Jobs = 1,
    ray: Ray = None,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: Annotated[int, Option(help="The most model calls for each failure and strategy.")] = MAX_CALLS,
    max_tokens: Annotated[int, Option(help="The most tokens for each failure and strategy.")] = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Count the failures that each strategy repairs under one budget."""
    from symrepl._analyst import Model
    from symrepl._cli.repair_evals import Study, eval_repair
    from symrepl._fork.limits import Limits

    limits = Limits.of(allow or (), check, max_calls, max_tokens, timeout)
    study = Study(bundles, reports or [], limits, jobs, ray, so_far=so_far, plot=plot, as_json=as_json)
    raise Exit(
        eval_repair(study, [each.value for each in strategy or ()], attempts, Model.chosen(model, context_window))
    )


@evals.command()
def reproduction(
    bundles: Bundles,
    trials: Annotated[int, Option(metavar="K", min=1, help="Runs of each failure, each way.")] = _AS_IN_THE_PAPER,
    reports: Reports = None,
    plot: Plot = None,
    so_far: SoFar = False,
    jobs: Jobs = 1,
    ray: Ray = None,
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: MaxCalls = MAX_CALLS,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Count how often a failure comes back after a replay to its anchor, and after a rerun."""
    from symrepl._cli.repair_evals import Study, eval_reproduction
    from symrepl._fork.limits import Limits

    limits = Limits.of(allow or (), check, max_calls, max_tokens, timeout)
    study = Study(bundles, reports or [], limits, jobs, ray, so_far=so_far, plot=plot, as_json=as_json)
    raise Exit(eval_reproduction(study, trials))
