"""The test across tasks, which `compare` and the patcher's gate share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

_CHANCES = np.linspace(0.005, 1, 200)


@dataclass(frozen=True)
class Votes:
    """The tasks that an edit gained and lost. One vote a task, however often it ran: its runs are not independent."""

    tasks: int
    gained: int
    lost: int

    @property
    def p(self) -> float:
        """The exact unconditional form of McNemar's test (Suissa and Shuster), one-sided.

        It is the chance of so clear a lead where a task is as likely to be lost as gained, at whichever rate of
        changed tasks makes that likeliest. On few tasks it needs about one gain less than the sign test.
        """
        if self.gained <= self.lost:
            return 1.0
        lead = (self.gained - self.lost) / math.sqrt(self.gained + self.lost)
        changed = np.arange(1, self.tasks + 1)
        needed = np.ceil((changed + lead * np.sqrt(changed)) / 2 - 1e-9)
        as_clear = stats.binom.sf(needed - 1, changed, 0.5)
        return float(np.dot(stats.binom.pmf(changed, self.tasks, _CHANCES[:, None]), as_clear).max())


def votes(after: Mapping[str, float], before: Mapping[str, float], tasks: int) -> Votes:
    """A task that is left out is a tie."""
    signs = [np.sign(after[task] - before[task]) for task in after]
    return Votes(tasks, signs.count(1), signs.count(-1))
