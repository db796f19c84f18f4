"""Two methods on the same cases, and several such tests at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy import stats


@dataclass(frozen=True)
class Paired:
    pairs: int
    only_first: int
    """The cases that the first method won and the second did not."""
    only_second: int
    p: float
    """From McNemar's exact test, two-sided."""


def mcnemar(outcomes: Iterable[tuple[bool, bool]]) -> Paired:
    pairs = list(outcomes)
    first, second = pairs.count((True, False)), pairs.count((False, True))
    p = float(stats.binomtest(first, first + second).pvalue) if first + second else 1.0
    return Paired(len(pairs), first, second, p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the level holds for all the tests together; in the order given."""
    adjusted, highest = list(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[at] = max(highest, min(1.0, (len(p_values) - rank) * p_values[at]))
    return adjusted
