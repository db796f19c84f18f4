"""Scouts that need no model. They see no outcome, so the number of their hypotheses is what has to be paid for."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from symrepl._base.stats.stratified import Flags, Reals, Strata, Whole
from symrepl._insights.scouts.patterns import arguments, order, symptoms, thresholds, tools, versions
from symrepl._insights.scouts.phrases import phrases
from symrepl._insights.scouts.sample import FEWEST, Hypothesis, Sample, matrix_of

SHARES = {
    "versions": 0.05,
    "tools": 0.08,
    "arguments": 0.12,
    "symptoms": 0.10,
    "order": 0.10,
    "thresholds": 0.10,
    "values": 0.05,
    "phrases": 0.08,
    "pairs": 0.10,
    "clusters": 0.02,
    "analyst": 0.20,
}
"""Each scout's part of the chance of a false finding. Of hypotheses that match the same runs, the first is kept."""
_SCOUTS = (versions, tools, arguments, symptoms, order, thresholds, phrases)
_MOST_TWINS = 4


@dataclass(frozen=True)
class Pool:
    hypotheses: tuple[Hypothesis, ...]
    matrix: Flags
    prices: Reals
    """What each one's p is multiplied by: its scout's number of hypotheses, over that scout's share."""


def scout(sample: Sample, groups: Whole) -> Pool:
    proposed = itertools.chain.from_iterable(each(sample) for each in _SCOUTS)
    fitting = (each for each in proposed if FEWEST <= each.has.sum() <= len(sample) - FEWEST)
    distinct: dict[bytes, Hypothesis] = {}
    for each in sorted(fitting, key=lambda each: (each.late, list(SHARES).index(each.scout), each.predicate[0].absent)):
        first = distinct.setdefault(key := np.packbits(each.has).tobytes(), each)
        says_more = each.scout not in ("phrases", "order") and each.predicate[0].kind != "given"
        if first is not each and says_more and len(first.twins) < _MOST_TWINS:
            distinct[key] = replace(first, twins=(*first.twins, each.predicate))
    hypotheses = tuple(distinct.values())
    # What never varies within a group cannot be found by chance, and costs the others nothing.
    anything = Strata(groups, np.zeros(len(sample), bool))
    counts = Counter(each.scout for each in hypotheses if anything.mixed(each.has))
    prices = np.array([max(counts[each.scout], 1) / SHARES[each.scout] for each in hypotheses])
    return Pool(hypotheses, matrix_of(hypotheses, len(sample)), prices)
