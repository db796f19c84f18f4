"""Changing one step of a recorded run, and running on from there."""

import copy
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private
from symrepl._base.settings import FORKS_FOLDER, load_settings
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.tracing import last_answerable
from symrepl._engine.interventions import Intervention as Intervention
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.arms import Budget, RefusedError, Trial, digest_of, run_trials, trial_of
from symrepl._fork.code import Code, Workers
from symrepl._fork.limits import Limits


@dataclass(frozen=True, kw_only=True)
class Fork:
    """The trials of one intervention in one run."""

    id: str
    source: Path
    at: int
    trials: tuple[Trial, ...]
    """Fewer than were asked for, if the prefix diverged or the budget ran out."""
    cost: Cost


@dataclass(frozen=True)
class ForkOptions:
    """How the trials of a user's fork are run."""

    trials: int
    limits: Limits
    jobs: int
    code: Code
    on_trial: Callable[[Trial], None] = lambda trial: None


def run_fork(bundle: Bundle, intervention: Intervention, options: ForkOptions) -> Fork:
    with options.code.ready(bundle, options.jobs, warm=options.trials > 1) as (pool, plan):
        forks = Forks(bundle, pool, options.limits, base=plan)
        done = forks.run([intervention] * options.trials, options.on_trial)
    return Fork(id=forks.name, source=bundle.path, at=intervention.step, trials=done, cost=forks.budget.spent)


class Forks:
    """One bundle, with the workers and limits to fork it. It makes the arms of an experiment on that run.

    `for_verdict`: the trials need a check. `version` names the code, where the workers do not run the working folder
    as it is: by a git tree's id, or by the edit that their copy has.
    """

    def __init__(
        self,
        bundle: Bundle,
        pool: Workers,
        limits: Limits,
        for_verdict: bool = False,
        base: Plan | None = None,
        *,
        version: str = "",
        quiet: bool = False,
        folder: Path | None = None,
    ) -> None:
        self.bundle = bundle
        self.pool = pool
        self.limits = limits
        self.budget = Budget(limits.budget)
        self.version = version
        self.sources: dict[str, str] = {}
        self.name = bundle.header.id
        self._base = replace(base or Plan(), judged=for_verdict)
        self._quiet = quiet or for_verdict
        self._folder = folder

    def arm(self, intervention: Intervention | None = None) -> "ForkArm":
        """With no intervention, a replay that goes live where the base plan lets it."""
        return ForkArm(self, intervention)

    def onto(self, fork: Path) -> "Forks":
        """Forks of an earlier trial's bundle, which count towards the same run."""
        further = copy.copy(self)
        further.bundle = read_bundle(fork)
        return further

    def run(
        self, interventions: Iterable[Intervention], on_trial: Callable[[Trial], None] = lambda trial: None
    ) -> tuple[Trial, ...]:
        """A trial for each, in the order in which they end, until the budget runs out or the prefix diverges."""
        return run_trials((self.arm(each).run for each in interventions), self.budget, on_trial, self.pool.workers)

    def trial(self, intervention: Intervention | None, budget: Cost) -> Trial:
        bundle, plan = self.bundle, self._base
        # Past the last step nothing is left to go live at: that is the recorded run, judged again.
        if intervention is not None and not (plan.judged and intervention == Intervention(step=len(bundle.steps))):
            check_anchor(bundle, intervention)
            plan = replace(plan, anchor=intervention.step, changes=intervention.texts)
        job = self.limits.job(bundle.path, plan, budget)
        job = replace(job, quiet=self._quiet, folder=forks_folder(self._folder) if plan.forks else job.folder)
        (report,) = self.pool.map([(bundle, job)])
        self.sources |= report.sources
        trial = trial_of(report)
        if plan.judged and not plan.live_on_divergence and (divergence := trial.divergence):
            raise RefusedError(
                f"The program no longer does what the bundle holds: at step {divergence.step}, {divergence.reason}. "
                f"`symrepl replay {bundle.path}` shows the difference. Undo it, or record again."
            )
        return trial

    def require_failure(self) -> None:
        """Trials tell nothing unless the check that judges them fails the recorded run."""
        bundle, passed = self.bundle, self.bundle.finish is not None and self.bundle.finish.outcome == "passed"
        if self.limits.check is not None or (bundle.finish is not None and bundle.finish.outcome == "unknown"):
            judged = self.trial(None, Cost())
            if judged.problem_kind == "no-verdict":
                raise SymreplError(
                    f"On the recorded run, {judged.problem}. It is called as check(result, *args, **kwargs)."
                )
            passed = judged.outcome == "passed"
        if passed or (bundle.outcome == "passed" and self.limits.check is None):
            raise SymreplError(
                f"{bundle.path} passed its check or is labelled as passed, so no trial could do better. If the run "
                "is wrong, name a check that fails it with --check MODULE:FUNCTION."
            )


class ForkArm:
    """A bundle and an intervention, as an arm."""

    def __init__(self, forks: Forks, intervention: Intervention | None) -> None:
        self.forks = forks
        self.intervention = intervention
        self.key = digest_of(forks.name, forks.version, intervention)
        self.task = forks.bundle.about.task_id or forks.name
        self.version = forks.version
        self.sources = forks.sources

    def __str__(self) -> str:
        if (change := self.intervention) is None:
            return "a replay"
        is_retry = any(call.begin.request.kind != "model" for call in self.forks.bundle.steps[change.step :][:1])
        what = " and ".join(each.noun for each in change.changes) or ("a retry" if is_retry else "resampling")
        return f"{what} at step {change.step}"

    def run(self, budget: Cost) -> Trial:
        return self.forks.trial(self.intervention, budget)


def require_step(bundle: Bundle, step: int) -> None:
    if not isinstance(step, int) or not 0 <= step < len(bundle.steps):
        span = f"its steps are 0 to {len(bundle.steps) - 1}" if bundle.steps else "it has no steps"
        raise SymreplError(f"{bundle.path} has no step {step}: {span}. {_listing(bundle)}")


def _listing(bundle: Bundle) -> str:
    return f"`symrepl show {bundle.path}` lists the steps and marks the anchors."


def check_anchor(bundle: Bundle, intervention: Intervention) -> None:
    require_step(bundle, step := intervention.step)
    # An argument that could not be stored is for the program to supply, or to be told that it must.
    if step > (last := last_answerable(bundle)):
        lost = f"the result of step {last} could not be stored"
        raise SymreplError(f"No fork can start at step {step}, because {lost}. {_listing(bundle)}")
    intervention.check(bundle.steps[step])


def forks_folder(folder: Path | None = None) -> Path:
    """Where trials are recorded. Raises, before one is paid for, if nothing can be written there."""
    folder = folder or load_settings().dir / FORKS_FOLDER
    try:
        make_private(folder)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SymreplError(
            f"Cannot write a fork's bundle in {folder}: {error.strerror}. Set SYMREPL_DIR to another folder."
        ) from None
    return folder
