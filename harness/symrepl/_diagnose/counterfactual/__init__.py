"""Naming the step at fault by experiment: the last one from which forks still pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from symrepl._base.errors import SymreplError
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.counterfactual.lock_in import LockIn, Probe, summary_of, suspects_of
from symrepl._diagnose.counterfactual.search import MAX_TRIALS, Anchor, measuring, search
from symrepl._diagnose.suspect import Suspect
from symrepl._engine.interventions import Intervention
from symrepl._fork.arms import Trial
from symrepl._fork.fork import Forks
from symrepl._trace import Step, Trace
from symrepl._trials.experiment import OnTrial
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import Tally

__all__ = ["LockIn", "anchors_of", "locate", "locate_in"]

_NO_SHARP_DROP = f"{MAX_TRIALS} trials left it in doubt: the pass rate is very low, or falls over several steps"
_LEAST_PATIENCE, _SHARE_OF_REPAIR = 12, 0.6
_QUIET_TOOL = 0.2
"""Most tools answer the same call in the same way, so one that raised nothing is seldom the fault."""


def locate(forks: Forks, trace: Trace, suspects: Sequence[Suspect], on_trial: OnTrial | None = None) -> LockIn:
    """Find the step after which failure is locked in. `suspects` are tried early, and prove nothing."""
    if not (anchors := anchors_of(trace, suspects, forks.limits.may_change)):
        raise SymreplError(
            f"{forks.bundle.path} has no step at which a fork could go another way: that takes a model step, or a "
            f"tool that may run again. `symrepl show {forks.bundle.path}` marks the anchors."
        )
    forks.require_failure()
    trials = Trials(forks, "counterfactual", on_trial)
    found = _located(_Resamples(trials), trace, anchors, suspects)
    if (why_short := trials.why_short()) is None:
        trials.close()
    if found is None:
        raise SymreplError(f"No fork was completed: {why_short}.")
    return found


def locate_in(trials: Trials, most: int) -> LockIn | None:
    """As part of a repair, whose ledger keeps the forks. It leaves budget for hints, and gives up if none passes."""
    trace, limits = to_trace(trials.forks.bundle), trials.forks.limits
    source = _Resamples(trials, max(_LEAST_PATIENCE, most // 2), _SHARE_OF_REPAIR * limits.budget.calls)
    anchors = anchors_of(trace, (), limits.may_change)
    return _located(source, trace, anchors, ()) if anchors else None


def _located(
    source: "_Resamples", trace: Trace, anchors: Sequence[Anchor], suspects: Sequence[Suspect]
) -> LockIn | None:
    trials, forks = source.trials, source.trials.forks
    found = search(anchors, source, batch=forks.pool.workers)
    if not (probed := tuple(map(source.probe, sorted({step for _, step in source.used})))):
        return None
    sides = [] if found.step is None else [anchor.step for anchor in anchors if anchor.step >= found.step][:2]
    probes = (source.probe(step, measuring(sides[0]) if found.measured else None) for step in sides)
    before, after = next(probes, None), next(probes, None)
    out_of_reach = any(not step.anchor and forks.limits.may_change(step) for step in trace.steps)
    result = LockIn(
        source=forks.bundle.path,
        summary="",
        suspects=(),
        step=None if after is None and out_of_reach else found.step,
        before=before,
        after=after,
        fresh=found.measured,
        difference=before.gain_over(after) if found.measured and before and after else None,
        probed=probed,
        held_back=trials.held_back,
        simulated=any(trial.simulated for used in source.used.values() for trial in used),
        lost=len(trials.lost),
        problems=trials.problems,
        cost=trials.cost,
        stopped_because=None if found.finished else trials.why_short() or _NO_SHARP_DROP,
    )
    summary = summary_of(result, trace, found)
    return replace(result, summary=summary, suspects=tuple(suspects_of(trace, found, probed, summary, suspects)))


def anchors_of(trace: Trace, suspects: Sequence[Suspect], may_change: Callable[[Step], bool]) -> list[Anchor]:
    suspicion = {suspect.step: suspect.score for suspect in sorted(suspects, key=lambda suspect: suspect.score)}
    found, calls = [], 0
    for step in reversed(trace.steps):
        calls += step.kind == "model"
        if step.anchor and may_change(step):
            weight = 1.0 if step.kind == "model" or step.error else _QUIET_TOOL
            # One more for the process, so that a fork that calls no model is not free.
            found.append(Anchor(step.index, calls + 1, weight, suspicion.get(step.index, 0.0)))
    return found[::-1]


class _Resamples:
    """The search's source of outcomes. It runs dry after `patience` trials with no pass, or after so many `calls`."""

    def __init__(self, trials: Trials, patience: float = math.inf, calls: float = math.inf) -> None:
        self.trials, self._patience, self._calls = trials, patience, calls
        self.used: dict[tuple[str, int], list[Trial]] = {}

    def outcomes(self, phase: str, steps: Sequence[int], each: int) -> list[list[bool]]:
        made = [trial for trials in self.used.values() for trial in trials]
        is_hopeless = len(made) >= self._patience and not any(trial.outcome == "passed" for trial in made)
        if is_hopeless or sum(trial.cost.calls for trial in made) >= self._calls:
            taken = {step: self.used.get((phase, step), []) for step in steps}
        else:
            self.trials.run(phase, [Intervention(step=step) for step in steps], each)
            # A resumed search has more on disk than it has asked for so far.
            taken = {step: self.trials.of(phase, Intervention(step=step))[:each] for step in steps}
        self.used |= {(phase, step): trials for step, trials in taken.items() if trials}
        return [[trial.outcome == "passed" for trial in taken[step]] for step in steps]

    def probe(self, step: int, phase: str | None = None) -> Probe:
        mine = (trials for (of, at), trials in self.used.items() if at == step and phase in (None, of))
        return Probe(step=step, **vars(Tally.of_trials(trial for trials in mine for trial in trials)))
