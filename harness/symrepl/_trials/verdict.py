"""An intervention against resampling at the same anchor."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from symrepl._base.stats import LEVEL, Difference, Rate, difference
from symrepl._fork.fork import Intervention, Trial
from symrepl._trials.trials import Trials

Verdict = Literal["verified", "flaky", "inconclusive", "unrepaired"]
CONFIRMING = "confirming"
# Giving up early can only make `verified` rarer, so the test keeps its level.
_GIVE_UP_AFTER = 8


@dataclass(frozen=True, kw_only=True)
class Arm:
    passed: int
    trials: int
    interval: tuple[float, float]
    passing: tuple[Path, ...] = ()
    failing: tuple[Path, ...] = ()
    """With `passing`, the bundles that the counts come from."""

    @classmethod
    def of(cls, outcomes: Sequence[tuple[Path | None, bool]]) -> "Arm":
        rate = Rate(sum(passed for _, passed in outcomes), len(outcomes))
        return cls(
            passed=rate.passed,
            trials=rate.trials,
            interval=rate.interval,
            passing=tuple(path for path, passed in outcomes if path and passed),
            failing=tuple(path for path, passed in outcomes if path and not passed),
        )


@dataclass(frozen=True, kw_only=True)
class Comparison:
    verdict: Verdict
    treated: Arm
    control: Arm
    difference: Difference
    simulated: bool = False
    """Some trial met a dry-run answer."""


def compare(
    treated: Arm, control: Arm, *, complete: bool = True, passed_before: bool = False, simulated: bool = False
) -> Comparison:
    """`passed_before`: in the trials that chose the intervention, which are not counted."""
    gain = difference(Rate(treated.passed, treated.trials), Rate(control.passed, control.trials))
    verdict: Verdict
    if not complete:
        # No test on the way: a resumed search would get a second chance at the 5%.
        verdict = "inconclusive"
    elif gain.p <= LEVEL:
        verdict = "verified"
    elif control.passed:
        verdict = "flaky"
    else:
        verdict = "inconclusive" if treated.passed or passed_before else "unrepaired"
    return Comparison(verdict=verdict, treated=treated, control=control, difference=gain, simulated=simulated)


def confirm(
    intervention: Intervention,
    trials: Trials,
    each: int,
    passed_before: bool = False,
    against: int | None = None,
    last_fork: Callable[[Intervention, Trial], Trial | None] = lambda arm, first: first,
) -> Comparison:
    """Interleave `each` trials of the intervention with as many of resampling. The number is fixed beforehand.

    `against` is the step that the control resamples, where that is not the intervention's own. Where a trial may take
    several forks, `last_fork` carries it to its end, or gives None if that was cut short.
    """
    arms = (intervention, intervention.as_resample() if against is None else Intervention(step=against))
    # Plain resampling is its own control: one set of trials stands for both arms.
    distinct = list(dict.fromkeys(arms))

    def counted() -> list[list[Trial]]:
        ended: list[list[Trial]] = [[], []]
        for pair in itertools.zip_longest(*(trials.of(CONFIRMING, arm) for arm in arms)):
            for arm, first, found in zip(arms, pair, ended, strict=True):
                if first and (last := last_fork(arm, first)):
                    found.append(last)
        return ended

    trials.fill(CONFIRMING, distinct, min(each, _GIVE_UP_AFTER))
    if passed_before or any(trial.outcome == "passed" for arm in counted() for trial in arm):
        trials.fill(CONFIRMING, distinct, each)
    ended = counted()
    treated, control = (Arm.of([(trial.bundle, trial.outcome == "passed") for trial in arm]) for arm in ended)
    return compare(
        treated,
        control,
        complete=trials.stopped_because is None,
        passed_before=passed_before,
        simulated=any(trial.simulated for arm in ended for trial in arm),
    )
