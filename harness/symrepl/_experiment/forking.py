"""Changing one step of a recorded run, and running on from there."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.tracing import last_anchor_of
from symrepl._defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._engine.results import Cost, Plan
from symrepl._errors import SymreplError
from symrepl._experiment.limits import Limits
from symrepl._runner.jobs import Job, Rerun
from symrepl._runner.pool import Pool


@dataclass(frozen=True, kw_only=True)
class Intervention:
    """What a fork does at its anchor. With neither a hint nor an output, the step is resampled."""

    step: int
    hint: str | None = None
    output: str | None = None

    def as_resample(self) -> "Intervention":
        return Intervention(step=self.step)


@dataclass(frozen=True, kw_only=True)
class Trial(Rerun):
    """One run of a fork."""

    bundle: Path | None
    """None where it never got to the anchor, or its process was lost."""


@dataclass(frozen=True, kw_only=True)
class Fork:
    id: str
    source: Path
    at: int
    trials: tuple[Trial, ...]
    """Fewer than were asked for, if the prefix diverged or the budget ran out."""
    cost: Cost


def fork(
    bundle: str | os.PathLike[str],
    at: int,
    *,
    hint: str | None = None,
    output: str | None = None,
    trials: int = 1,
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = MAX_CALLS,
    max_tokens: int = MAX_TOKENS,
    timeout: float = TIMEOUT,
    jobs: int = 1,
) -> Fork:
    """Replay the steps before `at`, then go live, `trials` times. Each trial writes a bundle of its own.

    `hint` adds guidance to that model step, `output` replaces that step's answer, and with neither it is resampled.
    `allow` names tools that may run although they would be held back, and `check` is `module:function`.
    The budget of `max_calls` and `max_tokens` is for all trials; `jobs` of them run at once.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout)
    return run_fork(read_bundle(Path(bundle)), Intervention(step=at, hint=hint, output=output), trials, limits, jobs)


def run_fork(
    bundle: Bundle,
    intervention: Intervention,
    trials: int,
    limits: Limits,
    workers: int,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> Fork:
    if trials < 1:
        raise SymreplError(f"--trials must be 1 or more, not {trials}.")
    done = []
    with Pool(workers, warm=trials > 1) as pool:
        forks = Forks(bundle, pool, limits)
        for trial in forks.run([intervention] * trials):
            on_trial(trial)
            done.append(trial)
    return Fork(id=bundle.header.id, source=bundle.path, at=intervention.step, trials=tuple(done), cost=forks.spent)


class Forks:
    """Trials of one bundle, under one budget. `for_verdict`: they need a check, and their own output is hidden."""

    def __init__(self, bundle: Bundle, pool: Pool, limits: Limits, for_verdict: bool = False) -> None:
        self.bundle = bundle
        self.limits = limits
        self.workers = pool.workers
        self.spent = Cost()
        self.over_budget = False
        self._pool = pool
        self._for_verdict = for_verdict
        self._diverged = False

    def run(self, interventions: Iterable[Intervention]) -> Iterator[Trial]:
        """A trial for each, in order, until the budget runs out or the prefix diverges."""
        for report in self._pool.map(self._jobs(interventions)):
            self.spent += report.rerun.cost
            if report.refusal is not None:
                raise SymreplError(report.refusal)
            self.over_budget |= report.over_budget
            self._diverged |= report.rerun.divergence is not None
            yield Trial(bundle=report.bundle, **vars(report.rerun))

    def _jobs(self, interventions: Iterable[Intervention]) -> Iterator[tuple[Bundle, Job]]:
        for intervention in interventions:
            if self.over_budget or self._diverged:
                return
            check_anchor(self.bundle, intervention)
            plan = Plan(anchor=intervention.step, hint=intervention.hint, output=intervention.output)
            job = self.limits.job(self.bundle.path, plan, self.spent)
            yield self.bundle, replace(job, needs_check=self._for_verdict, quiet=self._for_verdict)


def check_anchor(bundle: Bundle, intervention: Intervention) -> None:
    step, steps, last = intervention.step, bundle.steps, last_anchor_of(bundle)
    listing = f"`symrepl show {bundle.path}` lists the steps and marks the anchors."
    if not 0 <= step < len(steps):
        span = f"its steps are 0 to {len(steps) - 1}" if steps else "it has no steps"
        raise SymreplError(f"{bundle.path} has no step {step}: {span}. {listing}")
    if step > last:
        lost = f"the result of step {last}" if last >= 0 else "an argument of the run"
        raise SymreplError(f"No fork can start at step {step}, because {lost} could not be stored. {listing}")
    if intervention.hint is not None and intervention.output is not None:
        raise SymreplError("Give --hint or --output, not both: a hint asks the model again, an output answers for it.")
    if intervention.hint is not None and not intervention.hint.strip():
        raise SymreplError("The hint is empty. To resample the step, leave --hint out.")
    if intervention.hint is not None and (kind := steps[step].begin.request.kind) != "model":
        raise SymreplError(
            f"Step {step} is a {kind} step, and only a model takes a hint. Use --output, or another step. {listing}"
        )
