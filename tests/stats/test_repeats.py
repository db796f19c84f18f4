import numpy as np
import pytest

from symrepl._base.stats import Rate
from symrepl._base.stats.repeats import mean_over_tasks, pass_all, pass_any


def test_repeating_tasks_that_always_end_alike_adds_no_certainty():
    once, often = ([Rate(n * (task < 6), n) for task in range(20)] for n in (1, 50))
    assert mean_over_tasks(once)[1] == pytest.approx(Rate(6, 20).interval)
    assert mean_over_tasks(often) == mean_over_tasks(once)


@pytest.mark.parametrize("shape", [(0.2, 0.2), (0.3, 1.7), (20, 20)], ids=["all or nothing", "mostly hard", "alike"])
def test_the_interval_covers_the_true_rate_although_runs_cluster_by_task(shape):
    chance, truth = np.random.default_rng(0), shape[0] / sum(shape)
    batches = chance.binomial(8, chance.beta(*shape, size=(300, 15)))
    intervals = [mean_over_tasks([Rate(int(passed), 8) for passed in batch])[1] for batch in batches]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.92


def test_pass_at_k_and_pass_to_the_k_use_the_tasks_that_have_k_runs():
    tasks = [Rate(2, 4), Rate(4, 4), Rate(0, 1)]
    assert (pass_any(tasks, 2), pass_all(tasks, 2)) == pytest.approx((11 / 12, 7 / 12))
    assert pass_any(tasks, 5) is None
