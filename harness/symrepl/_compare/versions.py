"""The old code and the new, and where they part on each recorded run."""

import contextlib
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.tracing import to_trace
from symrepl._engine.plan import Checkout, Cost, Plan, Problem
from symrepl._engine.prices import estimate
from symrepl._fork.arms import RefusedError, Trial
from symrepl._fork.fork import ForkArm, Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._project.git import git_line
from symrepl._runner.pool import Pool
from symrepl._runner.program.checkouts import changed_files, code_at, full_commit
from symrepl._runner.rerun import made_up
from symrepl._trace import Outcome, Trace

_NO_OUTCOME = ("no-verdict", "made-up")
_NEEDS_THE_RUN = (
    "the check has changed, and the old one cannot judge a run from outside its process. Commit the check's change "
    "by itself, and compare --against that commit"
)


class Side(ForkArm):
    """One version of the code on one run, as an arm. With a `judge`, that check gives the outcome, and not its own."""

    def __init__(self, forks: Forks, intervention: Intervention | None, judge: Forks | None) -> None:
        super().__init__(forks, intervention)
        self._judge = judge

    def __str__(self) -> str:
        return f"{'old' if self.version else 'new'} code on {self.task}"

    def run(self, budget: Cost) -> Trial:
        trial = super().run(budget)
        has_result = trial.outcome != "incomplete" and not trial.error and trial.problem_kind in (None, *_NO_OUTCOME)
        if self._judge and has_result:
            trial = self._judged_again(trial, self._judge)
        # With no check there is no outcome for a made-up answer to spoil, and the changed write is the finding.
        return replace(trial, simulated=False) if trial.outcome == "unknown" else trial

    def _judged_again(self, trial: Trial, judge: Forks) -> Trial:
        said = (judge.onto(trial.bundle) if trial.bundle else judge).trial(None, Cost())
        problem = None
        if said.problem or (said.outcome == "unknown" and said.reason):
            problem = Problem("no-verdict", f"by the old code's check, {said.problem or said.reason}")
        elif self.version and trial.bundle and said.outcome != trial.outcome:
            problem = Problem("no-verdict", _NEEDS_THE_RUN)
        elif trial.simulated and said.outcome != "unknown" and not said.by_trace:
            problem = made_up(trial.held_back)
        trial = replace(trial, outcome=said.outcome, reason=said.reason, by_trace=said.by_trace)
        return replace(trial, problem=problem.text if problem else None, problem_kind=problem.kind if problem else None)


@dataclass(frozen=True)
class Parting:
    """Where the versions first differ on one run. It has no `step` if they never do, or if `problem` hides it."""

    bundle: Bundle
    trace: Trace
    outcome: Outcome = "unknown"
    step: int | None = None
    commit: str | None = None
    problem: str | None = None
    check_changed: bool = False


class Versions:
    """The working tree, with `model` if one is given, and the commit `against`: by default each run's own."""

    def __init__(
        self, pool: Pool, limits: Limits, against: str | None, model: str | None, stack: contextlib.ExitStack
    ) -> None:
        self._pool, self._limits, self._model, self._stack = pool, limits, model, stack
        self._lock = threading.Lock()
        self._checkouts: dict[str, Checkout] = {}
        self.against = against and git_line(
            Path(), "rev-parse", "--verify", "--quiet", "--end-of-options", f"{against}^{{commit}}"
        )
        if against is not None and not self.against:
            raise SymreplError(f"--against names {against!r}, which is no commit here. Fetch it, or name another.")

    def parting(self, bundle: Bundle) -> Parting:
        """By replays, which cost nothing."""
        found = Parting(bundle, to_trace(bundle))
        new = self._replay(bundle, None)
        if new.problem and not new.divergence:
            return replace(found, problem=new.problem)
        old, commit = new, self.against or (self._recorded_commit(bundle) if new.divergence or new.reordered else None)
        if commit is not None:
            old = self._replay(bundle, commit)
        why = old.problem if old.divergence is None else None if self.against else old.divergence.reason
        if why is not None:
            way_out = "Commit before you record, or name the old code with --against"
            return replace(found, problem=f"the commit {str(commit)[:10]} does not repeat it ({why}). {way_out}")
        steps = [side.divergence.step for side in (old, new) if side.divergence]
        # Both replays have one hash seed, so an order that is not the same in both comes of the change.
        steps += [step for step, _ in set(old.reordered) ^ set(new.reordered)]
        if commit and steps and _first_difference(old) == _first_difference(new) and not changed_files(commit):
            steps.clear()
        if self._model:
            asked = (step for step in found.trace.steps if step.kind == "model" and step.name != self._model)
            steps += [step.index for step in asked]
        outcome = found.trace.outcome if new.divergence else new.outcome
        found = replace(found, outcome=outcome, step=min(steps, default=None), commit=commit)
        if commit and steps:
            was, now = (self._check(bundle, version, "fingerprint").trial(None, Cost()) for version in (commit, None))
            return replace(found, check_changed=was.result is None or was.result != now.result)
        return found

    def arms(self, run: Parting) -> tuple[Side, Side]:
        """The old and the new. Both go live at the same step, so the steps before it are paid for by neither.

        A change must not grade itself: if the check differs, the old one judges both.
        """
        judge = self._check(run.bundle, run.commit, "judge") if run.check_changed else None

        def side(version: str, commit: str | None, model: str | None) -> Side:
            plan = replace(self._plan(commit), live_on_divergence=True)
            forks = Forks(run.bundle, self._pool, self._limits, base=plan, version=version, quiet=True)
            is_step = run.step is not None and run.step < len(run.bundle.steps)
            return Side(forks, Intervention.of(run.step or 0, model=model) if is_step else None, judge)

        return side(run.commit or "the recorded model", run.commit, None), side("", None, self._model)

    def estimate(self, run: Parting) -> Cost:
        """Of one trial of each."""
        steps = run.trace.steps[run.step :]
        return estimate(steps) + estimate(steps, self._model)

    def _recorded_commit(self, bundle: Bundle) -> str:
        recorded = bundle.header.setting.commit
        if commit := recorded and full_commit(recorded):
            return commit
        lack = f"its commit, {recorded}, is not here (`git fetch --unshallow`)" if recorded else "it names no commit"
        raise SymreplError(
            f"The replay of {bundle.path} differs from its recording, so the old code must run too, but {lack}. Name "
            "the old code's commit with --against REF."
        )

    def _plan(self, commit: str | None) -> Plan:
        with self._lock:
            if commit and commit not in self._checkouts:
                self._checkouts[commit] = self._stack.enter_context(code_at(commit))
        return Plan(checkout=self._checkouts.get(commit or ""), rereads="changed")

    def _check(self, bundle: Bundle, commit: str | None, purpose: Literal["fingerprint", "judge"]) -> Forks:
        # As in a fork, the bundle has no say in where a rubric's model is asked.
        plan = replace(self._plan(commit), live_on_divergence=True, only_check=purpose)
        return Forks(bundle, self._pool, self._limits, base=plan, quiet=True)

    def _replay(self, bundle: Bundle, commit: str | None) -> Trial:
        try:
            trial = Forks(bundle, self._pool, self._limits, base=self._plan(commit), quiet=True).trial(None, Cost())
        except RefusedError as error:
            return Trial(bundle=None, problem=str(error).rstrip("."))
        # The run was repeated, but its outcome is no evidence.
        return replace(trial, outcome="unknown", problem=None) if trial.problem_kind in _NO_OUTCOME else trial


def _first_difference(trial: Trial) -> tuple[int, str] | None:
    return (trial.divergence.step, trial.divergence.diff) if trial.divergence else None
