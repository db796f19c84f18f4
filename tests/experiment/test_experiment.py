"""The service alone, on arms that run nothing."""

import itertools
import threading
from dataclasses import dataclass, field

import pytest

from symrepl._engine.plan import Cost
from symrepl._engine.record.sources import digest
from symrepl._fork.arms import Budget, Trial
from symrepl._fork.limits import Limits
from symrepl._trials.experiment import Experiment
from symrepl._trials.ledger import Ledger
from symrepl._trials.verdict import confirm

CALL = Cost(calls=1, tokens=10)


class Coin:
    """An arm that goes through `ends`: outcomes, or kinds of problem."""

    version = ""

    def __init__(self, key, *ends, task="a", sources=None):
        self.key, self.task, self.sources, self.runs = key, task, sources or {}, 0
        self._ends = itertools.cycle(ends)

    def run(self, budget):
        self.runs += 1
        if (end := next(self._ends)) in ("passed", "failed"):
            return Trial(bundle=None, outcome=end, cost=CALL)
        return Trial(bundle=None, problem=f"met {end}", problem_kind=end, cost=CALL)


@pytest.fixture
def experiment(tmp_path):
    return Experiment(Ledger(tmp_path / "ledger"), Budget())


@pytest.mark.parametrize("kind", ["outage", "refused", "no-answer", "crash", "no-verdict", "made-up"])
def test_a_trial_that_says_nothing_of_the_program_is_named_and_made_again(experiment, kind):
    arm = Coin("arm", kind, "passed")
    assert experiment.fill("phase", [arm], 2)
    assert [trial.outcome for trial in experiment.counted("phase", arm)] == ["passed"] * 2
    assert (experiment.problems, experiment.cost.calls) == ((f"2 trials not counted: met {kind}",), 4)


def test_an_arm_is_not_flattered_by_the_trials_that_it_makes_hang(experiment):
    result = confirm(experiment, [(Coin("hint", "timeout", "timeout", "passed"), Coin("control", "failed"))], 6)
    assert (result.treated.passed, result.treated.trials, result.verdict) == (2, 6, "inconclusive")


def test_a_refused_arm_is_given_up_and_the_others_go_on(experiment):
    refused, other = Coin("refused", "refused"), Coin("other", "failed")
    assert not experiment.fill("phase", [refused, other], 5)
    assert (refused.runs, other.runs, experiment.why_short([other])) == (3, 5, None)
    assert "met refused" in experiment.why_short([refused])
    assert confirm(experiment, [(refused, other)], 5).verdict == "inconclusive"


def test_arms_are_compared_within_their_tasks(experiment):
    def pair(task, treated, control):
        return Coin(f"{task}+", *treated, task=task), Coin(f"{task}-", *control, task=task)

    # Pooled, this is 12 of 16 against 8 of 16, and shows nothing. Within the one task that tells, it is clear.
    tasks = [pair("a", ["passed"], ["failed"]), pair("hard", ["failed"], ["failed"])]
    tasks += [pair(name, ["passed"], ["passed"]) for name in ("easy", "easier")]
    result = confirm(experiment, tasks, 4)
    assert (result.verdict, result.difference.p) == ("verified", pytest.approx(1 / 70))
    assert result.treated.gain_over(result.control).p > 0.05


def test_a_phase_can_be_ended_by_a_test_on_the_way(experiment):
    arm = Coin("arm", "passed")
    assert not experiment.fill("phase", [arm], 50, until=lambda: len(experiment.counted("phase", arm)) == 3)
    assert arm.runs == 3


def test_trials_that_run_at_once_stay_within_the_budget_together(tmp_path):
    @dataclass
    class Greedy:
        key: str = "greedy"
        task: str = "a"
        version: str = ""
        sources: dict = field(default_factory=dict)

        def run(self, budget):
            together.wait(10)
            return Trial(bundle=None, problem="the budget ran out", problem_kind="over-budget", cost=budget)

    together, total = threading.Barrier(4), Cost(calls=10, tokens=1001)
    experiment = Experiment(Ledger(tmp_path / "ledger"), Budget(total), jobs=4)
    assert not experiment.fill("phase", [Greedy()], 4)
    assert (experiment.cost, len(experiment.lost)) == (total, 4)
    assert "the budget ran out" in experiment.stopped_because


def test_an_edit_that_is_undone_loses_no_trial(tmp_path, monkeypatch):
    def resumed():
        return Experiment(Ledger.unfinished("design", Limits()), Budget())

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SYMREPL_DIR", raising=False)
    (prompt := tmp_path / "prompt.txt").write_text("Be brief.")
    resumed().fill("phase", [Coin("arm", "passed", sources={"prompt.txt": digest(prompt)})], 2)
    prompt.write_text("Be long.")
    assert (resumed().resumed, "prompt.txt has changed" in resumed().problems[0]) == (0, True)
    prompt.write_text("Be brief.")
    assert resumed().resumed == 2
    prompt.write_text("Be long.")
    resumed().fill("phase", [Coin("arm", "failed", sources={"prompt.txt": digest(prompt)})], 1)
    assert [tried.trial.outcome for tried in resumed().tried] == ["failed"]
