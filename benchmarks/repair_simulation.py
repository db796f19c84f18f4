"""How often repair says `verified` where hints do nothing, and where one of them works.

    python benchmarks/repair_simulation.py [SEARCHES]

The candidates, screening, confirmation and default budget are repair's own, on the demo's failure. Only the worker
pool is simulated: a trial passes by the toss of a seeded coin. Another says whether a failed fork got further, so that
it is followed up; useless hints then get all the budget that they need, as a search that is resumed would.
"""

import contextlib
import itertools
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from symrepl._base.defaults import TRIALS
from symrepl._base.stats import Rate
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._engine.plan import Cost
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._repair.follow_ups import Chains, FollowUp
from symrepl._repair.hints import candidates
from symrepl._repair.search import prove
from symrepl._runner.jobs import Report, Rerun
from symrepl._trials.trials import Trials

FAILURE = Path(__file__).resolve().parents[1] / "bundles/demo/failure.symrepl"
TRIAL = Cost(calls=8, tokens=20_000)


@dataclass
class Coins:
    """Stands where the pool of workers does."""

    luck: random.Random
    base: float
    lifted: dict[tuple[int, str], float]
    further: float
    workers: int = 1
    numbers: itertools.count = field(default_factory=itertools.count)

    def map(self, jobs):
        for _, job in jobs:
            plan = job.plan
            if plan.budget.calls < TRIAL.calls or plan.budget.tokens < TRIAL.tokens:
                yield Report(rerun=Rerun(cost=plan.budget, problem_kind="over-budget"))
                continue
            passed = self.luck.random() < self.lifted.get((plan.anchor, plan.changes.get("hint")), self.base)
            name = "further" if self.further and self.luck.random() < self.further else "stuck"
            rerun = Rerun(outcome="passed" if passed else "failed", cost=TRIAL)
            yield Report(rerun=rerun, bundle=Path(name, str(next(self.numbers))))


def follow_up(failed, at, last=None):
    """Stands where the rules do."""
    hinted = Intervention(step=0, hint="Go on.")
    return FollowUp(fork=failed.bundle, intervention=hinted, symptom=None) if failed.bundle.match("further/*") else last


def verdicts(base, lifted, seeds, further=0.0, resumed=False):
    """One candidate, drawn anew for each search, passes at the rate `lifted`; all else at `base`."""
    bundle, found = read_bundle(FAILURE), Counter()
    options = candidates(to_trace(bundle))
    limits = Limits(budget=Cost(calls=10**6, tokens=10**9)) if resumed else Limits()
    for seed in seeds:
        luck = random.Random(f"{base} {lifted} {seed}")
        good = luck.choice(options).intervention
        trials = Trials(Forks(bundle, Coins(luck, base, {(good.step, good.hint): lifted}, further), limits, True), seed)
        with mock.patch("symrepl._fork.fork.read_bundle", return_value=bundle):
            found[prove(options, trials, TRIALS, Chains(trials, follow_up))[1].verdict] += 1
        trials.close()
    return found


def main(searches):
    print("| Without | With the one good hint | Get further | `verified` | 95% interval |\n|---|---|---|---|---|")
    rows = [(0.1, 0.1, 0), (0.3, 0.3, 0), (0.5, 0.5, 0), (0.1, 0.5, 0), (0.1, 0.8, 0)]
    for base, lifted, further in [*rows, (0.1, 0.1, 0.7), (0.1, 0.8, 0.7)]:
        count = searches // 2 if further else searches
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            found = verdicts(base, lifted, range(count), further, resumed=bool(further) and base == lifted)
        rate = Rate(found["verified"], count)
        low, high = rate.interval
        print(f"| {base:.0%} | {lifted:.0%} | {further:.0%} | {rate.value:.1%} | {low:.1%} to {high:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
