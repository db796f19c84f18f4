"""How often `compare` says `worse` or `better` of a noisy model, and how often its interval holds the truth.

    python benchmarks/compare_simulation.py [COMPARISONS]

The choice of trials, the experiment and the statistics are compare's own. A trial passes by the toss of a seeded coin.
"""

import random
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from symrepl._base.defaults import PAIRED_TRIALS
from symrepl._base.stats import Rate
from symrepl._compare.pairs import Pair, try_pairs, weigh
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Budget, Trial
from symrepl._trials.experiment import Experiment
from symrepl._trials.ledger import Ledger

Chances = Callable[[random.Random], tuple[float, float]]
CASES: dict[str, tuple[int, Chances]] = {
    "nothing, at 50%": (100, lambda coin: (0.5, 0.5)),
    "nothing, at 90%, on 20 tasks": (20, lambda coin: (0.9, 0.9)),
    "nothing, on tasks of every difficulty": (100, lambda coin: (chance := coin.random(), chance)),
    "reshuffles a model that never varies, at 80%": (100, lambda coin: (coin.random() < 0.8, coin.random() < 0.8)),
    "90% to 75%": (100, lambda coin: (0.9, 0.75)),
    "57% to 42%": (100, lambda coin: (0.575, 0.425)),
    "15 points less, on tasks of every difficulty": (100, lambda coin: (old := coin.uniform(0.15, 1), old - 0.15)),
}
_TRIALS = {passed: Trial(bundle=None, outcome="passed" if passed else "failed") for passed in (True, False)}


@dataclass
class Coin:
    """An arm that passes with a fixed chance."""

    key: str
    task: str
    chance: float
    random: random.Random
    version: str = ""
    sources: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.key

    def run(self, budget: Cost) -> Trial:
        return _TRIALS[self.random.random() < self.chance]


class Unwritten(Ledger):
    """A ledger that keeps nothing."""

    def keep(self, *trial: object) -> None:
        pass


def simulate(case: str, comparisons: int) -> Counter[str]:
    """How many got each verdict, how many intervals were `right`, and the `trials` of them all."""
    (tasks, chances), coin, found = CASES[case], random.Random(case), Counter[str]()
    for _ in range(comparisons):
        truth = {str(task): chances(coin) for task in range(tasks)}
        arms = [
            (Coin(f"old {task}", task, old, coin), Coin(task, task, new, coin)) for task, (old, new) in truth.items()
        ]
        tried = try_pairs(Experiment(Unwritten(Path("unwritten")), Budget()), arms, PAIRED_TRIALS)
        passes = [[[trial.outcome == "passed" for trial in side] for side in sides] for sides in tried]
        weighed = weigh([Pair(task, *sides) for task, sides in zip(truth, passes, strict=True)])
        low, high = weighed.difference.interval
        found[weighed.verdict] += 1
        found["right"] += low <= sum(new - old for old, new in truth.values()) / tasks <= high
        found["trials"] += sum(len(side) for sides in tried for side in sides)
    return found


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| The change does | `worse` | `better` | Interval is right | Trials a task |\n|---|---|---|---|---|")
    for name, (size, _) in CASES.items():
        seen = simulate(name, count)
        low, high = Rate(seen["worse"], count).interval
        worse, better, right = (f"{seen[key] / count:.1%}" for key in ("worse", "better", "right"))
        trials = seen["trials"] / count / size
        print(f"| {name} | {worse} ({100 * low:.1f} to {100 * high:.1f}) | {better} | {right} | {trials:.1f} |")
