import itertools

import numpy as np
import pytest
from scipy import stats

from symrepl._base.stats.stratified import Strata


@pytest.mark.parametrize(("runs", "tolerance"), [(40, 1e-9), (4000, 0.02)])
def test_one_group_gives_fishers_test(runs, tolerance):
    failed, has = np.random.default_rng(1).random((2, runs)) < 0.4
    table = [[(has & failed).sum(), (has & ~failed).sum()], [(~has & failed).sum(), (~has & ~failed).sum()]]
    expected = stats.fisher_exact(table, alternative="greater").pvalue
    assert Strata(np.zeros(runs, int), failed).p(has) == pytest.approx(expected, rel=tolerance)


def test_p_is_the_share_of_shuffles_within_groups_that_are_as_extreme():
    failed, has = np.array([[1, 1, 0, 1, 0, 0, 1, 0, 1], [1, 0, 0, 1, 1, 0, 1, 0, 1]], bool)
    shuffles = itertools.product(*(itertools.permutations(group) for group in has.reshape(3, 3)))
    expected = np.mean([(np.ravel(each) & failed).sum() >= (has & failed).sum() for each in shuffles])
    assert Strata(np.repeat([0, 1, 2], 3), failed).p(has) == pytest.approx(expected)


def test_a_difference_between_groups_is_no_effect():
    groups, has = np.repeat([0, 1], 10), np.array([True] * 9 + [False] * 10 + [True])
    assert Strata(groups, groups == 0).effect(has).value == 0
    assert Strata(groups * 0, groups == 0).effect(has).value == pytest.approx(0.8)
    assert Strata(groups, groups == 0).effect(groups == 0) is None
