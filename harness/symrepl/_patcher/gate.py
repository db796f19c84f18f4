"""Whether an edit gains more tasks than luck would. docs/patcher.md gives the reasoning."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from symrepl._base.stats import LEVEL

REPEATS = 6
"""Pairs of runs that confirm a small gain. An edit that changes nothing wins a pair one time in four at most."""
_SHARE = 0.7
_CHANCES = np.linspace(0.005, 1, 200)


@dataclass(frozen=True)
class Votes:
    """One vote a task, however often it ran: its runs are not independent."""

    tasks: int
    gained: int
    lost: int

    @classmethod
    def of(cls, differences: Iterable[float], tasks: int) -> "Votes":
        """From each task's passes with the edit less those without. A task that is left out is a tie."""
        signs = [np.sign(difference) for difference in differences]
        return cls(tasks, signs.count(1), signs.count(-1))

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


def is_harmless_gain(shown: Votes, deciding: Votes, touches_a_pass: bool) -> bool:
    """The second way through, for gains too few to outvote luck. They must then repeat without fail.

    An edit that leaves every passing run as it was can lose nothing, so one gain is enough.
    """
    return shown.gained > 0 and shown.lost == deciding.lost == 0 and deciding.gained >= 1 + touches_a_pass


def level(failed_looks: int, is_last: bool) -> float:
    """A look's share of the 5% that covers them all.

    Only a look that fails uses its share up: had an accepted edit been luck, the error would be made already.
    """
    left = LEVEL * (1 - _SHARE) ** failed_looks
    return left if is_last else left * _SHARE


def gains_needed(tasks: int, at_level: float) -> int | None:
    """How many of these tasks an edit must gain if it loses none; None if all would not do."""
    return next((gained for gained in range(1, tasks + 1) if Votes(tasks, gained, 0).p <= at_level), None)
