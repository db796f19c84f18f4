"""The verdict: whether treated arms pass more often than their controls."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from symrepl._base.stats import LEVEL, Difference, Rate, difference, e_value
from symrepl._base.stats.stratified import Strata
from symrepl._fork.arms import AnyArm, Trial
from symrepl._trials.experiment import Experiment

Verdict = Literal["verified", "flaky", "inconclusive", "unrepaired"]
CONFIRMING = "confirming"
# Giving up early can only make `verified` rarer, so the test keeps its level.
_GIVE_UP_AFTER = 8
_HOPELESS, _HOPELESS_AFTER = 0.15, 4
"""An e-value, and the pairs of trials from which it ends a sequential test."""


@dataclass(frozen=True, kw_only=True)
class Tally:
    """How many of an arm's trials passed, with the bundles that the counts come from."""

    passed: int
    trials: int
    interval: tuple[float, float]
    passing: tuple[Path, ...] = ()
    failing: tuple[Path, ...] = ()

    @classmethod
    def of(cls, outcomes: Sequence[tuple[Path | None, bool]]) -> "Tally":
        rate = Rate(sum(passed for _, passed in outcomes), len(outcomes))
        return cls(
            passed=rate.passed,
            trials=rate.trials,
            interval=rate.interval,
            passing=tuple(path for path, passed in outcomes if path and passed),
            failing=tuple(path for path, passed in outcomes if path and not passed),
        )

    @classmethod
    def of_trials(cls, trials: Iterable[Trial]) -> "Tally":
        return cls.of([(trial.bundle, trial.outcome == "passed") for trial in trials])

    def gain_over(self, control: "Tally") -> Difference:
        return difference(Rate(self.passed, self.trials), Rate(control.passed, control.trials))


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Treated trials against their control's, and the verdict on the difference."""

    verdict: Verdict
    treated: Tally
    control: Tally
    difference: Difference
    simulated: bool = False
    """Some trial met a made-up answer, and counts because its check grades the call itself."""


def confirm(
    experiment: Experiment, pairs: Sequence[tuple[AnyArm, AnyArm]], each: int, *, phase: str = CONFIRMING
) -> Comparison:
    """Run `each` fresh trials of every treated arm in turn with its control, and compare them within each task.

    The number is fixed beforehand. Where trials are missing, the verdict is `inconclusive`, and
    `experiment.why_short` says why.
    """
    arms = [arm for pair in pairs for arm in pair]

    def run(number: int) -> tuple[list[tuple[str, int, Trial]], bool]:
        """Each trial with its task and side, and whether there are all of them."""
        experiment.fill(phase, arms, number, until=lambda: any(map(experiment.gave_up_on, arms)))
        made = [experiment.counted(phase, arm)[:number] for arm in arms]
        rows = [(arms[at].task, at % 2, trial) for at, trials in enumerate(made) for trial in trials]
        return rows, len(rows) == number * len(arms)

    rows, complete = run(min(each, _GIVE_UP_AFTER))
    if complete and any(trial.outcome == "passed" for *_, trial in rows):
        rows, complete = run(each)
    treated, control = (Tally.of_trials(trial for _, side, trial in rows if side == wanted) for wanted in (0, 1))
    simulated = any(trial.simulated for *_, trial in rows)
    return compare(treated, control, _by_task(rows), complete=complete, simulated=simulated)


def confirm_sequentially(
    experiment: Experiment,
    pair: tuple[AnyArm, AnyArm],
    most: int,
    *,
    stride: int = 1,
    passed_before: bool = False,
    to_end: Callable[[AnyArm, Trial], Trial | None] = lambda arm, trial: trial,
) -> Comparison:
    """Run a treated arm and its control, `stride` trials each at a time, until it has won, is hopeless or has `most`.

    All tests of one ledger share the 5%: each has only what the others left, which is their e-values up to 1.
    Where a trial takes several forks, `to_end` carries it on, or gives None if that was cut short.
    """
    key, tests = pair[0].key, experiment.ledger.get("tests", dict[str, float]) or {}
    tests.setdefault(key, 1.0)
    number = list(tests).index(key)
    phase = f"{CONFIRMING} no. {number + 1}" if number else CONFIRMING
    share = math.prod(min(1.0, left) for other, left in tests.items() if other != key)
    each = min(most, max(stride, *(len(experiment.counted(phase, arm)) for arm in pair)))
    experiment.ledger.put("tests", tests)
    while True:
        experiment.fill(phase, pair, each, until=lambda: any(map(experiment.gave_up_on, pair)))
        ends = [[to_end(arm, trial) for trial in experiment.counted(phase, arm)[:each]] for arm in pair]
        made = [list(filter(None, trials)) for trials in ends]
        # No look while trials are missing: those that end first may be the ones that pass.
        if not (complete := len(made[0]) == len(made[1]) == each):
            break
        tests[key] = e_value(*(Rate(sum(trial.outcome == "passed" for trial in trials), each) for trials in made))
        experiment.ledger.put("tests", tests)
        if share * tests[key] >= 1 / LEVEL or each == most or (each >= _HOPELESS_AFTER and tests[key] <= _HOPELESS):
            break
        each = min(most, each + stride)
    treated, control = map(Tally.of_trials, made)
    gain = replace(treated.gain_over(control), p=1 / max(1.0, share * tests[key]))
    simulated = any(trial.simulated for trials in made for trial in trials)
    return compare(treated, control, gain, complete=complete, passed_before=passed_before, simulated=simulated)


def compare(
    treated: Tally,
    control: Tally,
    gain: Difference | None = None,
    *,
    complete: bool = True,
    passed_before: bool = False,
    simulated: bool = False,
) -> Comparison:
    """`passed_before`: in the trials that chose the intervention, which are not counted."""
    gain = gain or treated.gain_over(control)
    verdict: Verdict
    if not complete:
        verdict = "inconclusive"
    elif gain.p <= LEVEL:
        verdict = "verified"
    elif control.passed:
        verdict = "flaky"
    else:
        verdict = "inconclusive" if treated.passed or passed_before else "unrepaired"
    return Comparison(verdict=verdict, treated=treated, control=control, difference=gain, simulated=simulated)


def _by_task(rows: Sequence[tuple[str, int, Trial]]) -> Difference | None:
    """The exact test within tasks. For one task that is Fisher's, which `compare` makes itself."""
    if len({task for task, _, _ in rows}) < 2:
        return None
    tasks, sides, trials = zip(*rows, strict=True)
    strata = Strata(np.array(tasks), np.array([trial.outcome == "passed" for trial in trials]))
    effect = strata.effect(treated := np.array(sides) == 0)
    return Difference(effect.value, effect.interval, strata.p(treated)) if effect else None
