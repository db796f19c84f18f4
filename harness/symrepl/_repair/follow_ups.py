"""Going on from a fork that failed but got further. A hint changes one model call, and a run may need several."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._engine.interventions import Intervention
from symrepl._fork.arms import Trial
from symrepl._fork.fork import ForkArm
from symrepl._repair.anchors import SURE, takes_hint
from symrepl._repair.answers import Guard
from symrepl._repair.candidates import required
from symrepl._repair.fallback import fork_once
from symrepl._repair.omissions import omissions
from symrepl._repair.screen import Screened
from symrepl._trials.trials import Trials

MOST_FORKS = 3
"""A hint and its follow-ups."""


@dataclass(frozen=True, kw_only=True)
class FollowUp:
    """A further intervention, in a fork that failed."""

    fork: Path
    """The failed fork that it goes on from."""
    intervention: Intervention
    symptom: Symptom | None = None


def follow_up(failed: Trial, at: int, last: FollowUp | None = None) -> FollowUp | None:
    """After a fork made at step `at`: its next omission or symptom, or else the follow-up that made it, once more.

    It goes by what the run did, and never by whether it had a hint, so the control is treated alike.
    """
    if failed.bundle is None or not failed.bundle.exists():
        return last
    trace = to_trace(bundle := read_bundle(failed.bundle))
    guard = Guard(trace, bundle.header.expected)
    for omission in omissions(replace(trace, reason=guard.reason)):
        change = required(omission).intervention
        if omission.is_sure and omission.step > at and guard.without_answers(omission.instruction, omission.step, True):
            with contextlib.suppress(SymreplError):  # Its API cannot require a call.
                change.check(bundle.steps[change.step])
                return FollowUp(fork=failed.bundle, intervention=change)
    own = (each for each in find_symptoms(trace) if each.step >= at and not each.inherited)
    symptom = next((each for each in own if each.confidence >= SURE and takes_hint(trace.steps[each.step])), None)
    if symptom is None or symptom.step == at:  # The fork got no further.
        return last
    hint = guard.without_answers(symptom.instruction, symptom.step, True)
    change = Intervention(step=symptom.step, hint=hint)
    return FollowUp(fork=failed.bundle, intervention=change, symptom=symptom) if hint else last


Rule = Callable[[Trial, int, FollowUp | None], FollowUp | None]


class Chains:
    """Trials of up to `MOST_FORKS` forks. One that began without a hint resamples where the other would get one."""

    def __init__(self, trials: Trials, rule: Rule = follow_up) -> None:
        self._trials, self._rule = trials, rule
        self._ends: dict[Path, Trial | None] = {}
        self._forks = defaultdict[Intervention, list[Trial]](list)

    def further(self, hint: Intervention, trials: Sequence[Trial]) -> int:
        """How many of a hint's failed forks got further."""
        failed = (trial for trial in trials if trial.outcome == "failed" and hint.hint)
        return sum(self._rule(trial, hint.step, None) is not None for trial in failed)

    def last_fork(self, arm: ForkArm, first: Trial) -> Trial | None:
        """The end of the trial that began with `first`, or None if that was cut short."""
        if not (first.bundle and arm.intervention):
            return first
        if first.bundle not in self._ends:
            self._ends[first.bundle] = self._follow(arm.intervention, first, first.bundle.stem[-8:])
        return self._ends[first.bundle]

    @property
    def tallies(self) -> tuple[Screened, ...]:
        return tuple(Screened.of(*item) for item in sorted(self._forks.items(), key=lambda item: item[0].step))

    def _follow(self, arm: Intervention, trial: Trial, name: str) -> Trial | None:
        at, following = arm.step, None
        for number in range(1, MOST_FORKS):
            following = None if trial.outcome == "passed" else self._rule(trial, at, following)
            if following is None:
                break
            change = following.intervention if arm.hint else following.intervention.as_resample()
            if not (made := fork_once(self._trials, f"follow-up {number} of {name}", change, following.fork)):
                return None
            (change, trial), at = made, change.step
            self._forks[change].append(trial)
        return trial
