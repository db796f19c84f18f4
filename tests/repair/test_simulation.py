import runpy
from pathlib import Path

import pytest
from scipy.stats import binom

from symrepl._base.stats import Rate, e_value

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/repair_simulation.py"))
simulate, one_search = SIMULATION["simulate"], SIMULATION["one_search"]


@pytest.mark.parametrize(("treated", "control"), [(0.1, 0.1), (0.45, 0.45), (0.7, 0.7), (0.3, 0.6)])
def test_with_no_gain_the_evidence_is_expected_not_to_grow(treated, control):
    for n in (1, 2, 10):
        hinted, resampled = (list(enumerate(binom.pmf(range(n + 1), n, rate))) for rate in (treated, control))
        assert sum(p * q * e_value(Rate(a, n), Rate(b, n)) for a, p in hinted for b, q in resampled) <= 1


def test_a_fix_from_never_to_always_is_verified_on_six_confirming_trials():
    verified, trials = simulate(0, 1, 20)
    assert verified.value == 1
    assert trials <= 6 + 6  # Four other candidates once each, and this one twice.


@pytest.mark.parametrize("rate", [0.3, 0.5])
def test_useless_hints_are_seldom_verified_over_all_looks_and_candidates(rate):
    assert simulate(rate, rate, 200, rounds=3)[0].value <= 0.05


def test_a_search_that_is_resumed_again_and_again_ends_as_it_would_have():
    for seed in range(20):
        assert one_search(0.3, 0.6, seed, rounds=2, calls=7) == one_search(0.3, 0.6, seed, rounds=2)


def test_a_strong_hint_is_found_on_about_a_third_of_the_trials_of_a_fixed_design():
    verified, trials = simulate(0.1, 0.8, 500)
    assert verified.interval[1] >= 0.9
    assert trials <= 0.35 * SIMULATION["FIXED_DESIGN"]
