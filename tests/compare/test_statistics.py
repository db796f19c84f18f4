import itertools
import math
import runpy
from pathlib import Path

import pytest

from symrepl._compare.pairs import Pair, weigh

simulate = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/compare_simulation.py"))["simulate"]


def test_a_change_that_does_nothing_is_seldom_worse_and_a_loss_is_mostly_caught():
    assert simulate("nothing, at 90%, on 20 tasks", 200)["worse"] <= 10
    assert simulate("nothing, at 50%", 40)["worse"] <= 2
    assert simulate("reshuffles a model that never varies, at 80%", 40)["worse"] <= 2
    assert simulate("57% to 42%", 40)["worse"] >= 32


@pytest.mark.parametrize("chances", [(0.9, 0.75), (0.3, 0.6)])
def test_more_trials_of_runs_that_disagree_leave_the_rates_unbiased(chances):
    means = [0, 0]
    for sides in itertools.product(itertools.product((True, False), repeat=3), repeat=2):
        weight = math.prod(p if passed else 1 - p for p, side in zip(chances, sides, strict=True) for passed in side)
        seen = [side if sides[0][0] != sides[1][0] else side[:1] for side in sides]
        means = [mean + weight * rate for mean, rate in zip(means, Pair("t", *seen).rates, strict=True)]
    assert means == pytest.approx(chances)


def test_a_task_counts_once_and_runs_that_could_not_be_judged_may_hide_a_loss():
    fixed = [Pair("often", [False] * 4, [True] * 4)] * 5
    same = [Pair(str(task), [True], [True]) for task in range(9)]
    sure, unsure = weigh(fixed + same), weigh(fixed + same, unjudged=["a", "b"])
    assert (sure.verdict, sure.before, sure.after, unsure.verdict) == ("better", 0.9, 1, "not-shown")
    assert unsure.difference.interval[0] == pytest.approx(sure.difference.interval[0] - 2 / 12)
