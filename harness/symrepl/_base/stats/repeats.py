"""Pass rates over tasks that were each run several times."""

import math
import statistics
from collections.abc import Sequence

from scipy import stats

from symrepl._base.stats.rates import LEVEL, Rate


def mean_over_tasks(tasks: Sequence[Rate]) -> tuple[float, tuple[float, float]]:
    """The mean of the tasks' pass rates, and its interval at 95%.

    Runs of one task are not independent, so the interval is Wilson's for the number of independent runs that would
    vary as much as these tasks do (Kish's effective size). That lies between the number of tasks and of runs.
    """
    rates = [task.value for task in tasks]
    mean, size = statistics.fmean(rates), float(len(tasks))
    if 0 < mean < 1 and size > 1:
        # The variance is itself an estimate, and from few tasks a poor one.
        widening = (stats.t.ppf(1 - LEVEL / 2, size - 1) / stats.norm.ppf(1 - LEVEL / 2)) ** 2
        variance, runs = widening * statistics.variance(rates) / size, sum(task.trials for task in tasks)
        size = min(max(size, mean * (1 - mean) / variance), runs) if variance else runs
    # SciPy's takes only whole counts.
    spread = float(stats.norm.ppf(1 - LEVEL / 2)) ** 2 / size
    centre, half = mean + spread / 2, math.sqrt(spread * (mean * (1 - mean) + spread / 4))
    return mean, (max(0.0, (centre - half) / (1 + spread)), min(1.0, (centre + half) / (1 + spread)))


def pass_any(tasks: Sequence[Rate], k: int) -> float | None:
    """pass@k: the chance that one of k runs of a task passes, over the tasks that have k runs."""
    failing = pass_all([Rate(task.trials - task.passed, task.trials) for task in tasks], k)
    return None if failing is None else 1 - failing


def pass_all(tasks: Sequence[Rate], k: int) -> float | None:
    """pass^k: the chance that all of k runs of a task pass, over the tasks that have k runs."""
    chances = [math.comb(task.passed, k) / math.comb(task.trials, k) for task in tasks if task.trials >= k]
    return statistics.fmean(chances) if chances else None
