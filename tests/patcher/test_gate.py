import functools
from collections import Counter

import numpy as np
import pytest

from symrepl._base.errors import SymreplError
from symrepl._base.stats import MeanRate, Rate
from symrepl._formats.tasks import Task
from symrepl._patcher.bench import Run
from symrepl._patcher.gate import REPEATS, Standing, Votes, is_harmless_gain, level, look, passes, witness
from symrepl._patcher.results import Screening
from symrepl._patcher.split import split

LOOPS = 20_000


@functools.cache
def p_of(tasks, gained, lost):
    return Votes(tasks, gained, lost).p


def accepts(differences, at_level):
    """For each loop, from a row of its tasks' passes with the edit less those without."""
    tallies, places = np.unique((differences > 0).sum(1) + 1j * (differences < 0).sum(1), return_inverse=True)
    return (
        np.array([p_of(differences.shape[1], int(each.real), int(each.imag)) for each in tallies])[places] <= at_level
    )


def noise(random, shape):
    chances = random.uniform(size=shape)
    return random.binomial(2, chances) - random.binomial(2, chances)


def reshuffling(random, shape):
    """At temperature 0 a reworded prompt passes other tasks, and as many; every trial of a task agrees."""
    return random.integers(2, size=shape) - random.integers(2, size=shape)


def a_few_flaky(random, shape):
    return noise(random, shape) * (random.uniform(size=shape) < 8 / shape[1])


def share_fooled(no_op, tasks):
    random = np.random.default_rng(8)
    looks = [accepts(no_op(random, (LOOPS, tasks)), level(at, is_last=at == 4)) for at in range(5)]
    return np.any(looks, axis=0).mean()


def share_accepted(tasks, mended):
    return accepts(np.random.default_rng(8).binomial(1, mended, (LOOPS, tasks)), level(0, is_last=False)).mean()


@pytest.mark.parametrize("tasks", [10, 30])
@pytest.mark.parametrize("no_op", [noise, reshuffling, a_few_flaky])
def test_luck_passes_in_at_most_5_percent_of_whole_loops(no_op, tasks):
    assert share_fooled(no_op, tasks) + 5 * 0.25**REPEATS <= 0.05


def share_of_reshuffles(tasks, changed, versions):
    """Each task's outcome flips for good with this chance, as often up as down, so every gain repeats."""
    flips = [changed / 2, changed / 2, 1 - changed]
    random, accepted = np.random.default_rng(8), 0
    tried = random.multinomial(tasks // 4, flips, (LOOPS, versions))[..., :2]
    chosen = tried[np.arange(LOOPS), np.argmax(tried[..., 0] - tried[..., 1], axis=1)]
    draws = np.hstack([tried[:, 0], chosen, random.multinomial(tasks // 2, flips, LOOPS)[:, :2]])
    for (*shown, gained, lost), count in Counter(map(tuple, draws.tolist())).items():
        first, best = (
            Screening(runs=0, touched=0, mended=a, broken=b, saved_calls=0) for a, b in (shown[:2], shown[2:])
        )
        told, deciding = witness(first, best), Votes(tasks // 2, gained, lost)
        by_votes = best.mended > best.broken and p_of(tasks // 2, gained, lost) <= level(0, is_last=False)
        is_harmless = is_harmless_gain(Votes(tasks // 4, told.mended, told.broken), deciding, touches_a_pass=True)
        accepted += count * (by_votes or is_harmless)
    return accepted / LOOPS


@pytest.mark.parametrize("versions", [1, 3, 5])
@pytest.mark.parametrize("tasks", [12, 24, 40])
def test_at_most_5_percent_of_edits_that_only_reshuffle_pass_either_way(tasks, versions):
    assert 0 < max(share_of_reshuffles(tasks, changed, versions) for changed in (0.1, 0.2, 0.35, 0.5)) <= 0.05


@pytest.mark.parametrize(("tasks", "mended"), [(10, 1 / 2), (20, 1 / 3), (30, 1 / 4)])
def test_a_real_fix_is_accepted_on_few_tasks(tasks, mended):
    assert share_accepted(tasks, mended) >= 0.8


def test_the_looks_share_the_level():
    assert sum(level(at, is_last=at == 4) for at in range(5)) == pytest.approx(0.05)
    assert level(2, is_last=False) < Votes(5, 5, 0).p <= level(0, is_last=False)


def numbered(count):
    return [Task(f"t{number}", f"Question {number}") for number in range(count)]


def test_the_split_follows_the_inputs_and_not_the_order():
    first, again, grown = split(numbered(48)), split(numbered(48)[::-1]), split(numbered(52))
    assert first == again
    assert list(map(len, vars(first).values())) == [12, 24, 12]
    assert not set(first.shown) & set(grown.held_out)


def test_copies_of_a_task_count_once():
    with pytest.raises(SymreplError, match="Too few tasks to split: 9 with"):
        split([*numbered(9), Task("copy", "Question 3")])


def test_a_task_whose_answer_is_in_the_program_is_shown():
    task = split(numbered(12)).held_out[0]
    assert task in split(numbered(12), exposed={task.id}).shown


class ScriptedBench:
    def __init__(self, outcomes):
        self.outcomes = {tree: iter(passes) for tree, passes in outcomes.items()}

    def fresh(self, phase, tree, tasks, repeats):
        return [Run(task=task.id, passed=bool(next(self.outcomes[tree]))) for task in tasks]


@pytest.mark.parametrize(
    ("new", "old", "broken", "accepted"),
    [
        ([1, 1, 1] + [1] * 6, [0, 0, 1] + [0] * 6, 0, True),
        ([1, 1, 1] + [1] * 6, [0, 0, 1, 0, 0, 0, 0, 0, 1], 0, False),
        ([1, 1, 1, 1, 0], [0, 0, 1, 0], 0, False),
        ([1, 1, 0], [0, 0, 1], 0, False),
        ([1, 0, 1], [0, 0, 1], 0, False),
        ([1, 1, 1], [0, 0, 1], 1, False),
    ],
    ids=["repeats", "the old code passes once", "the edit fails once", "a loss", "one gain", "a shown run breaks"],
)
def test_a_gain_too_small_for_the_votes_must_harm_nothing_and_repeat(new, old, broken, accepted):
    tasks = numbered(6)
    standing = Standing("old", (), tuple(Run(task=task.id, passed=at > 1) for at, task in enumerate(tasks)))
    screening = Screening(runs=3, touched=3, mended=2, broken=broken, saved_calls=0)
    found, _ = look(ScriptedBench({"new": new, "old": old}), "round", standing, "new", tasks[:3], screening, 1, 0.035)
    assert passes(found) == accepted


def test_half_a_task_is_not_rounded_away_from_a_held_out_interval():
    assert MeanRate(1 / 6, 3).interval == (Rate(0, 3).interval[0], Rate(1, 3).interval[1])
    assert MeanRate(0.7, 10).interval == Rate(7, 10).interval
