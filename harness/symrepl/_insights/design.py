"""Which runs are compared with which, and which are kept back to test what the others suggest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from symrepl._base.stats.stratified import Flags, Strata, Whole
from symrepl._insights.corpus import Corpus
from symrepl._insights.shards import digest

FEWEST_RUNS = 10
FEWEST_OF_EACH = 3
"""Of the runs that failed, and of those that passed."""
MOST_SEARCHED = 6000
# Below this, halving the runs costs more power than it saves in corrections.
_SPLIT_RUNS = 1000
_SPLIT_EACH_OUTCOME = 100
_FEW_TASKS = 10


@dataclass(frozen=True)
class Design:
    """The outcome, task and group of each run of the corpus."""

    failed: Flags
    judged: Flags
    """Has an outcome, and would have been kept whatever that was."""
    tasks: Whole
    """Numbered in an order that is as good as random, and the same every time."""
    groups: Whole
    within: bool
    """Most runs have another of the same task, so only those are compared."""
    named: bool
    """Tasks are known by their ids, and not merely by equal requests."""
    open_half: Flags
    """The judged runs that may be looked at, where the rest are to test what was seen."""

    @classmethod
    def of(cls, corpus: Corpus, failed: Flags, judged: Flags) -> "Design":
        runs = corpus.runs
        alone = pl.format("{} {}", "id", "row")
        keys = runs.select(
            pl.coalesce(pl.col("domain") + pl.col("task_id"), "conversation", "request", alone)
        ).to_series()
        tasks = np.unique([digest(key) for key in keys], return_inverse=True)[1].astype(np.int64)
        sizes = np.bincount(tasks, judged)
        repeated = sizes[tasks] > 1
        within = 2 * (repeated & judged).sum() >= judged.sum()
        # Runs that are alone in their task are independent of each other, and so make one group.
        groups = tasks if within else np.where(repeated, tasks, -1)
        units = np.cumsum(sizes > 0)[tasks] if np.count_nonzero(sizes) >= _FEW_TASKS else _shuffled(len(runs))
        named = runs["task_id"].null_count() < len(runs)
        return cls(failed, judged, tasks, groups, bool(within), named, judged & (units % 2 == 0))

    @property
    def can_compare(self) -> bool:
        return self._has(FEWEST_RUNS, FEWEST_OF_EACH)

    @property
    def splits(self) -> bool:
        """Whether the scouts read only the open half."""
        return self._has(_SPLIT_RUNS, _SPLIT_EACH_OUTCOME) or int(self.judged.sum()) > 2 * MOST_SEARCHED

    @property
    def searched(self) -> Whole:
        """The rows that the scouts read: whole tasks, so that they can be compared within."""
        rows = np.flatnonzero(self.open_half if self.splits else self.judged)
        if not self.splits or len(rows) <= MOST_SEARCHED:
            return rows
        # Where an outcome is rare, all the tasks that have it are needed.
        rare = self.failed if self.failed[rows].mean() < 0.5 else ~self.failed
        telling = np.isin(self.tasks[rows], self.tasks[rows[rare[rows]]])
        piece = _shuffled(len(rows)) if len(set(self.tasks[rows])) < 100 * _FEW_TASKS else self.tasks[rows]
        order = np.argsort(piece, kind="stable")
        first = order[telling[order]][: MOST_SEARCHED * 2 // 3]
        return np.sort(rows[np.concatenate([first, order[~np.isin(order, first)]])[:MOST_SEARCHED]])

    @property
    def held_out(self) -> Flags:
        return self.judged & ~self.open_half

    def strata(self, given: Sequence[Flags] = (), among: Flags | None = None) -> Strata:
        return strata_given(self.groups, self.failed, given, self.judged if among is None else self.judged & among)

    def _has(self, least: int, of_each_outcome: int) -> bool:
        failures, runs = int((self.failed & self.judged).sum()), int(self.judged.sum())
        return runs >= least and min(failures, runs - failures) >= of_each_outcome


def design_of(corpus: Corpus) -> Design:
    """For the runs' own outcomes."""
    judged = (corpus.passed | corpus.failed) & ~corpus.runs["only_failures_kept"].to_numpy()
    return Design.of(corpus, corpus.failed, judged)


def strata_given(groups: Whole, failed: Flags, given: Sequence[Flags], among: Flags | None = None) -> Strata:
    """Runs are compared only if they are of one group and alike in each of the `given` patterns."""
    for pattern in given:
        groups = np.unique(groups, return_inverse=True)[1] * 2 + pattern
    return Strata(groups, failed, among)


def _shuffled(count: int) -> Whole:
    return np.random.default_rng(0).permutation(count)
