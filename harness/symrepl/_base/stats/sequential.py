"""A test of two pass rates that may be looked at after every pair of trials."""

import math

from symrepl._base.stats.rates import Rate

_NO_OVERFLOW = 700
_ALTERNATIVES = ((0.75, 0.85, 0.1), (0.15, 0.5, 0.05), (0.1, 0.95, 0.5))
"""A weight, a treated rate and a control rate. Any choice is valid; this one is quickest for a clear win."""


def e_value(treated: Rate, control: Rate) -> float:
    """The evidence that the treated arm passes more often, from equally many independent trials of each.

    If it does not, the chance that this ever reaches 1/a is at most a, whenever one looks (Ville's inequality). It is
    a mixture of the 2x2 e-variables of Turner, Ly and Grünwald (arXiv 2106.02693), which SciPy lacks.
    """
    if treated.trials != control.trials:
        raise ValueError("The arms must have equally many trials.")
    total = 0.0
    for weight, high, low in _ALTERNATIVES:
        null = (high + low) / 2
        total += weight * math.exp(min(_log_ratio(treated, high, null) + _log_ratio(control, low, null), _NO_OVERFLOW))
    return total


def _log_ratio(seen: Rate, rate: float, null: float) -> float:
    return seen.passed * math.log(rate / null) + (seen.trials - seen.passed) * math.log((1 - rate) / (1 - null))
