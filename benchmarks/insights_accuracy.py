"""How many planted causes `insights` confirms, and how many of its confirmed findings are false.

    PYTHONPATH=tests python benchmarks/insights_accuracy.py [--seeds N] [--strength P] [RUNS:REPEATS ...]

For each size and seed there are ten corpora: one for each of seven causes, one with two causes, and two with none.
A finding is true if it and a planted cause share 70% of the runs that either has.
"""

import argparse
import os
import random
import tempfile
from collections import Counter
from pathlib import Path

from support.planted import CAUSES, planted
from symrepl._base.stats import Rate
from symrepl._insights import insights


def measure(runs: int, repeats: int, seeds: range, strength: float, folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for seed in seeds:
        both = tuple(random.Random(seed).sample(CAUSES, 2))
        for number, causes in enumerate([*((cause,) for cause in CAUSES), both, (), ()]):
            corpus = planted(causes, runs, repeats, seed=1000 * runs + 10 * seed + number, strength=strength)
            findings = insights([corpus.write(folder / "runs.jsonl")]).findings
            named = [corpus.cause_of(finding) for finding in findings if finding.verdict == "confirmed"]
            leads = [corpus.cause_of(finding) for finding in findings if finding.verdict == "inconclusive"]
            counts.update(causes=len(causes), found=len(set(named) - {None}), listed=len({*named, *leads} - {None}))
            counts.update(confirmed=len(named), false=named.count(None))
            counts.update(empty=not causes, alarms=bool(named) and not causes)
    return counts


def shown(count: int, of: int) -> str:
    low, high = (rate := Rate(count, of)).interval
    return f"{count}/{of}, {rate.value:.0%} ({low:.0%} to {high:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["40:1", "100:1", "100:4", "200:4", "300:1"])
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--strength", type=float, default=0.8)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Runs | Of each task | Causes confirmed | Or a lead | False findings | Alarms with no cause |")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SYMREPL_DIR"] = folder
        for runs, repeats in (map(int, size.split(":")) for size in options.sizes):
            counts = measure(runs, repeats, seeds, options.strength, Path(folder))
            pairs = ("found", "causes"), ("listed", "causes"), ("false", "confirmed"), ("alarms", "empty")
            cells = " | ".join(shown(counts[count], counts[of]) for count, of in pairs)
            print(f"| {runs} | {repeats} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
