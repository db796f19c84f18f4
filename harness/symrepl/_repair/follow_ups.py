"""Going on from a fork that failed but got further. A hint changes one model call, and a run may need several."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._fork.fork import ForkArm, Intervention, Trial
from symrepl._repair.anchors import takes_hint
from symrepl._repair.hints import worded
from symrepl._trace import Trace
from symrepl._trials.trials import Trials

MOST_FORKS = 3
"""A hint and its follow-ups."""
_SURE = 0.5


@dataclass(frozen=True, kw_only=True)
class FollowUp:
    fork: Path
    """The failed fork that it goes on from."""
    intervention: Intervention
    symptom: Symptom


def follow_up(failed: Trial, at: int, last: FollowUp | None = None) -> FollowUp | None:
    """What comes after a fork made at step `at`: its next symptom, or else the follow-up that made it, once more.

    It goes by what the run did, and never by whether it had a hint, so the control is treated alike.
    """
    if failed.bundle is None or not failed.bundle.exists():
        return last
    trace = to_trace(read_bundle(failed.bundle))
    symptom = _next_symptom(trace, at)
    if symptom is None:
        return last
    hinted = worded(trace, symptom.step, symptom.instruction).intervention
    return FollowUp(fork=failed.bundle, intervention=hinted, symptom=symptom)


def _next_symptom(fork: Trace, at: int) -> Symptom | None:
    """The fork's first sure symptom on a model's step from `at` on, provided that step `at` itself went well."""
    own = (each for each in find_symptoms(fork) if each.step >= at and not each.inherited)
    first = next((each for each in own if each.confidence >= _SURE and takes_hint(fork.steps[each.step])), None)
    return first if first and first.step > at else None


class Chains:
    """Trials of up to `MOST_FORKS` forks. One that began without a hint resamples where the other would get one."""

    def __init__(
        self, trials: Trials, rule: Callable[[Trial, int, FollowUp | None], FollowUp | None] = follow_up
    ) -> None:
        self._rule = rule
        self._trials = trials
        self._ends: dict[Path, Trial | None] = {}
        self.followed: list[tuple[Intervention, Trial]] = []

    def got_further(self, trial: Trial, at: int) -> bool:
        return trial.outcome == "failed" and self._rule(trial, at, None) is not None

    def last_fork(self, arm: ForkArm, first: Trial) -> Trial | None:
        if first.bundle is None or arm.intervention is None:
            return first
        if first.bundle not in self._ends:
            self._ends[first.bundle] = self._follow(arm.intervention, first, first.bundle.stem[-8:])
        return self._ends[first.bundle]

    def _follow(self, arm: Intervention, trial: Trial, name: str) -> Trial | None:
        at, following = arm.step, None
        for number in range(1, MOST_FORKS):
            following = None if trial.outcome == "passed" else self._rule(trial, at, following)
            if following is None:
                break
            change = following.intervention if arm.hint else following.intervention.as_resample()
            phase = f"follow-up {number} of {name}"
            self._trials.run(phase, [change], 1, following.fork)
            if not (done := self._trials.of(phase, change)):
                return None
            trial, at = done[0], change.step
            self.followed.append((change, trial))
        return trial
