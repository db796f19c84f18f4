"""How often repair says `verified` where hints do nothing and where one of them works, and on how many trials.

    python benchmarks/repair_simulation.py [SEARCHES]

Screening, the sequential test and the ledger are repair's own. Only the workers are simulated: a trial passes by the
toss of a seeded coin. There are five candidates, in one round or in each of three, and the good one is any of them.
"""

import random
import sys
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

from symrepl._base.defaults import MOST_TRIALS
from symrepl._base.stats import Rate
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Budget, Trial
from symrepl._repair.candidates import MAX_CANDIDATES, hinted
from symrepl._repair.search import Search
from symrepl._trials.experiment import Experiment
from symrepl._trials.ledger import Ledger
from symrepl._trials.trials import Trials

FIXED_DESIGN = 56
"""The trials of a search in 0.2.0: 16 to screen five candidates, and 20 in each arm."""


class Notebook(Ledger):
    """A ledger in memory."""

    def __init__(self):
        super().__init__(Path("no-such-ledger"))
        self.notes = {}

    def keep(self, tried, arm=None):
        self.tried.append(tried)

    def get(self, key, kind):
        return dict(self.notes.get(key, {}))

    def put(self, key, value):
        self.notes[key] = dict(value)


class Coins(Trials):
    """Trials whose forks are coins. `calls` is the budget of one command."""

    def __init__(self, ledger, rate_of, luck, calls):
        def arm(change):
            def run(budget):
                if not budget.calls:
                    return Trial(bundle=None, problem="the budget ran out", problem_kind="over-budget")
                return Trial(
                    bundle=None, outcome=["failed", "passed"][luck.random() < rate_of(change)], cost=Cost(calls=1)
                )

            return SimpleNamespace(key=f"{change.step} {change.hint}", task="task", run=run)

        self.forks = SimpleNamespace(arm=arm, pool=SimpleNamespace(workers=1))
        Experiment.__init__(self, ledger, Budget(Cost(calls=calls, tokens=1)))


def one_search(base, lifted, seed, rounds=1, calls=10**6):
    """Whether the good hint was verified, or any where all are alike, and the trials that it took over all resumes."""
    luck, ledger = random.Random(f"{base} {lifted} {seed}"), Notebook()
    lists = [[hinted(step, f"Hint {n}.", "rules") for n in range(MAX_CANDIDATES)] for step in range(rounds)]
    good = luck.choice(lists[-1]).intervention
    while True:
        trials = Coins(ledger, lambda change: lifted if change == good else base, luck, calls)
        best = Search(trials, MOST_TRIALS).best_of(iter(lists))
        if not trials.stopped_because:
            is_right = base == lifted or best.candidate.intervention == good
            return best.comparison.verdict == "verified" and is_right, trials.cost.calls


def simulate(base, lifted, searches, **options):
    found = [one_search(base, lifted, seed, **options) for seed in range(searches)]
    return Rate(sum(verified for verified, _ in found), searches), fmean(trials for _, trials in found)


def main(searches):
    print(f"| Without | With the good hint | Rounds | `verified` (95% interval) | Trials | Of {FIXED_DESIGN} |")
    rows = [(0.1, 0.1, 3), (0.3, 0.3, 3), (0.5, 0.5, 3), (0, 1, 1), (0.1, 0.8, 1), (0.1, 0.5, 1), (0, 0, 1)]
    for base, lifted, rounds in rows:
        rate, trials = simulate(base, lifted, searches, rounds=rounds)
        verified = "{:.1%} ({:.1%} to {:.1%})".format(rate.value, *rate.interval)
        print(f"| {base:.0%} | {lifted:.0%} | {rounds} | {verified} | {trials:.1f} | {trials / FIXED_DESIGN:.0%} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1500)
