"""The old code and the new, and where they part on each recorded run."""

import contextlib
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.tracing import to_trace
from symrepl._engine.plan import Checkout, Cost, Plan
from symrepl._engine.prices import estimate
from symrepl._fork.arms import RefusedError, Trial
from symrepl._fork.fork import ForkArm, Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._project.git import git_line
from symrepl._runner.pool import Pool
from symrepl._runner.program.checkouts import changed_files, code_at, full_commit
from symrepl._trace import Outcome, Trace

_NO_OUTCOME = ("no-verdict", "made-up")


class Side(ForkArm):
    """One version of the code on one run, as an arm."""

    def __str__(self) -> str:
        return f"{'old' if self.version else 'new'} code on {self.task}"

    def run(self, budget: Cost) -> Trial:
        trial = super().run(budget)
        # With no check there is no outcome for a made-up answer to spoil, and the changed write is the finding.
        return replace(trial, simulated=False) if trial.outcome == "unknown" else trial


@dataclass(frozen=True)
class Parting:
    """Where the versions first differ on one run. It has no `step` if they never do, or if `problem` hides it."""

    bundle: Bundle
    trace: Trace
    outcome: Outcome = "unknown"
    step: int | None = None
    commit: str | None = None
    problem: str | None = None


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
        old, commit = new, self.against or (self._recorded_commit(bundle) if new.divergence else None)
        if commit is not None:
            old = self._replay(bundle, commit)
        why = old.problem if old.divergence is None else None if self.against else old.divergence.reason
        if why is not None:
            way_out = "Commit before you record, or name the old code with --against"
            return replace(found, problem=f"the commit {str(commit)[:10]} does not repeat it ({why}). {way_out}")
        steps = [side.divergence.step for side in (old, new) if side.divergence]
        if commit and steps and _first_difference(old) == _first_difference(new) and not changed_files(commit):
            steps.clear()
        if self._model:
            asked = (step for step in found.trace.steps if step.kind == "model" and step.name != self._model)
            steps += [step.index for step in asked]
        outcome = found.trace.outcome if new.divergence else new.outcome
        return replace(found, outcome=outcome, step=min(steps, default=None), commit=commit)

    def arms(self, run: Parting) -> tuple[Side, Side]:
        """The old and the new. Both go live at the same step, so the steps before it are paid for by neither."""

        def side(version: str, commit: str | None, model: str | None) -> Side:
            plan = replace(self._plan(commit), live_on_divergence=True)
            forks = Forks(run.bundle, self._pool, self._limits, base=plan, version=version, quiet=True)
            is_step = run.step is not None and run.step < len(run.bundle.steps)
            return Side(forks, Intervention.of(run.step or 0, model=model) if is_step else None)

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
            f"The change touches {bundle.path}, so the old code must run too, but {lack}. Name the old code's commit "
            "with --against REF."
        )

    def _plan(self, commit: str | None) -> Plan:
        with self._lock:
            if commit and commit not in self._checkouts:
                self._checkouts[commit] = self._stack.enter_context(code_at(commit))
        return Plan(checkout=self._checkouts.get(commit or ""), rereads="changed")

    def _replay(self, bundle: Bundle, commit: str | None) -> Trial:
        try:
            trial = Forks(bundle, self._pool, self._limits, base=self._plan(commit), quiet=True).trial(None, Cost())
        except RefusedError as error:
            return Trial(bundle=None, problem=str(error).rstrip("."))
        # The run was repeated, but its outcome is no evidence.
        return replace(trial, outcome="unknown", problem=None) if trial.problem_kind in _NO_OUTCOME else trial


def _first_difference(trial: Trial) -> tuple[int, str] | None:
    return (trial.divergence.step, trial.divergence.diff) if trial.divergence else None
