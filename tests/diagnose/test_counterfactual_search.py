"""The search alone, against coins that stand for forks."""

import random
from collections import Counter, defaultdict

import pytest

from symrepl._diagnose.counterfactual.search import MAX_TRIALS, SEARCHING, Anchor, measuring, search


class Coins:
    def __init__(self, rate, seed, most=10**6):
        self.rate, self.luck, self.most = rate, random.Random(seed), most
        self.done = defaultdict(list)
        self.order = []

    def outcomes(self, phase, steps, each):
        for step in steps:
            while len(self.done[phase, step]) < each and len(self.order) < self.most:
                self.done[phase, step].append(self.luck.random() < self.rate(step))
                self.order.append(step)
        return [self.done[phase, step][:each] for step in steps]


def anchors(steps, suspects=()):
    return [Anchor(step, cost=steps - step, suspicion=0.9 * (step in suspects)) for step in range(steps)]


def drop(fault, before=0.5, after=0.0):
    return lambda step: before if step <= fault else after


def searches(rate, steps=30, suspects=(), runs=20):
    sources = [Coins(rate, seed) for seed in range(runs)]
    return [search(anchors(steps, suspects), source) for source in sources], sources


@pytest.mark.parametrize(
    ("fault", "rate"),
    [
        pytest.param(0, drop(0), id="first step"),
        pytest.param(29, drop(29), id="last step"),
        pytest.param(11, drop(11, before=0.15), id="few pass"),
        pytest.param(11, drop(11, after=0.05), id="the model recovers at times"),
        pytest.param(20, lambda step: 0.7 * 0.9 ** (20 - step) * (step <= 20), id="later steps fail by chance"),
        pytest.param(12, lambda step: 0.9 if step < 12 else 0.3 * (step == 12), id="lowest at the fault"),
    ],
)
def test_names_the_last_anchor_that_passes(fault, rate):
    found, _ = searches(rate)
    assert [each.step for each in found].count(fault) >= 18


def test_anchors_grow_like_the_log_of_the_steps_and_none_has_one_trial():
    for steps, most in ((16, 7), (1000, 20)):
        found, sources = searches(drop(steps // 3, before=0.7), steps, runs=7)
        assert {each.step for each in found} == {steps // 3}
        assert sorted(len(set(source.order)) for source in sources)[3] <= most
        assert min(count for source in sources for count in Counter(source.order).values()) >= 2


def test_a_right_suspect_saves_anchors_and_trials():
    guided, blind = (searches(drop(70), 200, suspects)[1] for suspects in ([70], []))
    assert sum(len(set(each.order)) for each in guided) < 0.75 * sum(len(set(each.order)) for each in blind)
    assert sum(len(each.order) for each in guided) < sum(len(each.order) for each in blind)


@pytest.mark.parametrize("wrong", [10, 12, 27])
def test_a_wrong_suspect_does_not_mislead(wrong):
    found, _ = searches(drop(11, before=0.4), suspects=[wrong])
    assert [each.step for each in found].count(11) >= 19


def test_names_no_step_when_no_fork_passes():
    (found,), (source,) = searches(drop(-1), suspects=[4], runs=1)
    assert (found.step, found.finished) == (None, True)
    assert source.order.count(0) >= 10
    assert len(source.order) < 100


def test_a_rate_too_low_to_place_ends_without_a_name():
    source = Coins(lambda step: 0.12 - step / 1000, seed=0)
    found = search(anchors(100), source)
    assert (found.step, found.finished) == (None, False)
    assert len(source.order) < MAX_TRIALS + 40


def test_the_measured_rate_is_not_flattered_by_the_search():
    _, sources = searches(drop(4, before=0.3), steps=8, runs=150)
    fresh = [source.done[measuring(4), 4] for source in sources]
    rates = [sum(outcomes) / len(outcomes) for outcomes in fresh if outcomes]
    assert len(rates) > 140
    assert sum(rates) / len(rates) == pytest.approx(0.3, abs=0.03)


def test_a_search_that_is_cut_short_claims_nothing_and_resumes_where_it_was():
    whole, parts = Coins(drop(11), seed=3), Coins(drop(11), seed=3, most=5)
    early = search(anchors(30), parts)
    assert (early.step, early.finished, early.measured) == (None, False, False)
    assert {phase for phase, _ in parts.done} == {SEARCHING}

    parts.most = whole.most
    assert search(anchors(30), parts) == search(anchors(30), whole)
    assert parts.order == whole.order
