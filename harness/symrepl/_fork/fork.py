"""Changing one step of a recorded run, and running on from there."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.tracing import last_answerable
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.code import Code, Fn, Workers
from symrepl._fork.limits import Limits
from symrepl._fork.request_edits import Edit
from symrepl._runner.jobs import Job, Report, Rerun
from symrepl._store.runs import RunName
from symrepl._trace import Json, as_text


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
    timed_out: bool = False


def trial_of(report: Report) -> Trial:
    """Raises where the job was refused."""
    if report.refusal is not None:
        raise SymreplError(report.refusal)
    return Trial(bundle=report.bundle, timed_out=report.timed_out, **vars(report.rerun))


@dataclass(frozen=True, kw_only=True)
class Fork:
    id: str
    source: Path
    at: int
    trials: tuple[Trial, ...]
    """Fewer than were asked for, if the prefix diverged or the budget ran out."""
    cost: Cost


def fork(
    bundle: RunName,
    at: int,
    *,
    hint: str | None = None,
    output: Json = None,
    edit: Edit | None = None,
    use_model: str | None = None,
    trials: int = 1,
    conversation: bool = False,
    user: str | Sequence[str] = "record",
    fn: Fn = None,
    recorded_code: bool = False,
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = MAX_CALLS,
    max_tokens: int = MAX_TOKENS,
    timeout: float = TIMEOUT,
    jobs: int = 1,
) -> Fork:
    """Replay the steps before `at`, then go live, `trials` times. Each trial writes a bundle of its own.

    `hint` adds guidance to that model step, `output` replaces that step's answer, and with neither it is resampled.
    `edit` changes its request: fields to set, or a function from request to request. `use_model` answers from there on.
    With `conversation`, `at` counts through all turns, and `user` is "record", "simulated" or the later messages.
    Of an imported trace only that one model call is asked again, which is weaker evidence.
    `allow` names tools that may run although they would be held back, and `check` is `module:function`.
    The budget of `max_calls` and `max_tokens` is for all trials; `jobs` of them run at once.
    `fn` and `recorded_code` say which code runs, as for `replay`.
    """
    from symrepl._fork.what_if import WhatIf  # It is built on this module.

    limits = Limits.of(allow, check, max_calls, max_tokens, timeout)
    if not isinstance(at, int) or not isinstance(hint, str | None):
        raise SymreplError("`at` must be a step's number, and `hint` text.")
    intervention = Intervention(step=at, hint=hint, output=None if output is None else as_text(output))
    what_if = WhatIf.of(bundle, intervention, edit, use_model, conversation, user)
    code = (
        Code.of(what_if.bundles[0], fn, recorded_code) if what_if.bundles else Code(recorded=recorded_code or bool(fn))
    )
    return what_if.run(trials, limits, jobs, code)


def run_fork(
    bundle: Bundle,
    intervention: Intervention,
    trials: int,
    limits: Limits,
    workers: int,
    on_trial: Callable[[Trial], None] = lambda trial: None,
    code: Code | None = None,
    edit: str | None = None,
) -> Fork:
    require_trials(trials)
    done = []
    with (code or Code()).ready(bundle, workers, warm=trials > 1) as (pool, plan):
        forks = Forks(bundle, pool, limits, base=replace(plan, edit=edit))
        for trial in forks.run([intervention] * trials):
            on_trial(trial)
            done.append(trial)
    return Fork(id=bundle.header.id, source=bundle.path, at=intervention.step, trials=tuple(done), cost=forks.spent)


def require_trials(trials: int) -> None:
    if trials < 1:
        raise SymreplError(f"--trials must be 1 or more, not {trials}.")


class Forks:
    """Trials of one bundle, under one budget. `for_verdict`: they need a check, and their own output is hidden."""

    def __init__(
        self, bundle: Bundle, pool: Workers, limits: Limits, for_verdict: bool = False, base: Plan | None = None
    ) -> None:
        self.bundle = bundle
        self.limits = limits
        self.workers = pool.workers
        self.spent = Cost()
        self.over_budget = False
        self._pool = pool
        self._base = base or Plan()
        self._for_verdict = for_verdict
        self._diverged = False

    def run(self, interventions: Iterable[Intervention]) -> Iterator[Trial]:
        return (trial for _, trial in self.as_finished(interventions))

    def as_finished(self, interventions: Iterable[Intervention]) -> Iterator[tuple[Intervention, Trial]]:
        """A trial for each, in the order in which they end, until the budget runs out or the prefix diverges."""
        running: dict[int, tuple[Intervention, Cost]] = {}  # By position, with the share of the budget that it has.

        def jobs() -> Iterator[tuple[Bundle, Job]]:
            for at, intervention in enumerate(interventions):
                if self.over_budget or self._diverged:
                    return
                promised = sum((share for _, share in running.values()), self.spent)
                share = (self.limits.budget - promised) // (self.workers - len(running))
                running[at] = intervention, share
                yield self.bundle, self._job(self._plan(intervention), share)

        for at, report in self._pool.map_unordered(jobs()):
            self.spent += report.rerun.cost
            trial = trial_of(report)
            self.over_budget |= report.over_budget
            self._diverged |= trial.divergence is not None
            yield running.pop(at)[0], trial

    def require_failure(self) -> None:
        """Trials tell nothing unless the check that judges them fails the recorded run."""
        bundle, passed = self.bundle, self.bundle.finish is not None and self.bundle.finish.outcome == "passed"
        if self.limits.check is not None or (bundle.finish is not None and bundle.finish.outcome == "unknown"):
            (report,) = self._pool.map([(bundle, self._job(Plan(), Cost()))])
            judged = trial_of(report)
            if judged.outcome == "unknown" and judged.problem:
                raise SymreplError(
                    f"On the recorded run, {judged.problem}. It is called as check(result, *args, **kwargs)."
                )
            passed = judged.outcome == "passed"
        if passed or (bundle.outcome == "passed" and self.limits.check is None):
            raise SymreplError(
                f"{bundle.path} passed its check or is labelled as passed, so no trial could do better. If the run "
                "is wrong, name a check that fails it with --check MODULE:FUNCTION."
            )

    def _plan(self, intervention: Intervention) -> Plan:
        if self._for_verdict and intervention == Intervention(step=len(self.bundle.steps)):
            return Plan()  # No step is left to go live at: the recorded run, judged again.
        check_anchor(self.bundle, intervention)
        return Plan(anchor=intervention.step, hint=intervention.hint, output=intervention.output)

    def _job(self, plan: Plan, budget: Cost) -> Job:
        base = self._base
        plan = replace(plan, judged=self._for_verdict, entry=base.entry, checkout=base.checkout, edit=base.edit)
        job = self.limits.job(self.bundle.path, plan, budget)
        return replace(job, quiet=self._for_verdict)


def require_step(bundle: Bundle, step: int) -> None:
    if not isinstance(step, int) or not 0 <= step < len(bundle.steps):
        span = f"its steps are 0 to {len(bundle.steps) - 1}" if bundle.steps else "it has no steps"
        raise SymreplError(f"{bundle.path} has no step {step}: {span}. {_listing(bundle)}")


def _listing(bundle: Bundle) -> str:
    return f"`symrepl show {bundle.path}` lists the steps and marks the anchors."


def check_anchor(bundle: Bundle, intervention: Intervention) -> None:
    step, steps, listing = intervention.step, bundle.steps, _listing(bundle)
    require_step(bundle, step)
    # An argument that could not be stored is for the program to supply, or to be told that it must.
    if step > (last := last_answerable(bundle)):
        lost = f"the result of step {last} could not be stored"
        raise SymreplError(f"No fork can start at step {step}, because {lost}. {listing}")
    _check_output(steps[step], intervention.output)
    if intervention.hint is not None and intervention.output is not None:
        raise SymreplError("Give --hint or --output, not both: a hint asks the model again, an output answers for it.")
    if intervention.hint is not None and not intervention.hint.strip():
        raise SymreplError("The hint is empty. To resample the step, leave --hint out.")
    if intervention.hint is not None and (kind := steps[step].begin.request.kind) != "model":
        raise SymreplError(
            f"Step {step} is a {kind} step, and only a model takes a hint. Use --output, or another step. {listing}"
        )


def _check_output(step: Call, output: str | None) -> None:
    """Plain words may stand for any answer, but what begins like JSON was meant as JSON."""
    recorded = step.end.result if step.end and step.begin.request.kind != "model" else None
    if output and output.lstrip()[:1] in ("{", "[") and recorded and isinstance(recorded.output, dict | list):
        try:
            json.loads(output)
        except ValueError as error:
            raise SymreplError(f"Step {step.step} gave data, and --output is not valid JSON: {error}.") from None
