"""How many failures each strategy repairs in a few attempts, counted as SymTrace counts: one pass is enough."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.stats import Paired, Rate, holm, mcnemar
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Trial
from symrepl._fork.fork import Forks, Intervention
from symrepl._repair.case import Shortlist
from symrepl._repair.fallback import fork_once
from symrepl._repair.follow_ups import MOST_FORKS, FollowUp, follow_up
from symrepl._repair.strategies import Guide
from symrepl._trials.ledger import Tried
from symrepl._trials.migrations import earlier_file
from symrepl._trials.trials import Trials

PURPOSE = "eval repair"


@dataclass(frozen=True, kw_only=True)
class Attempts:
    """What one strategy made of one failure."""

    id: str
    source: Path
    task_id: str | None = None
    strategy: str
    attempts: int
    repaired_at: int | None
    """The attempt that passed, counted from 1."""
    intervention: Intervention | None
    follow_ups: tuple[FollowUp, ...] = ()
    """What came after `intervention`, on the way to the fork that passed."""
    passing: Path | None
    simulated: bool
    lost: int
    cost: Cost
    """With the analyst's calls, and the trials that were lost."""
    replayed_tokens: int
    """What the steps before the anchors had cost when recorded, and did not cost again."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """One strategy over all failures."""

    strategy: str
    failures: int
    attempts: int
    """The most for each failure."""
    repaired: int
    rate: float
    interval: tuple[float, float]
    repaired_at_once: int
    cost: Cost
    tokens_per_repair: float | None
    against: str | None = None
    """The first strategy, which `paired` has first and this one second."""
    paired: Paired | None = None
    p_holm: float | None = None
    runs: tuple[Attempts, ...]


@dataclass(frozen=True)
class _Attempt:
    """One fork, with the interventions that led to it."""

    first: Intervention
    follow_ups: tuple[FollowUp, ...]
    trial: Trial


def attempt(
    forks: Forks, guide: Guide, most: int, on_trial: Callable[[Tried], None], run: bool = True
) -> Attempts | None:
    """The strategy's candidates in turn, each with its follow-ups, until a fork passes. Every fork is an attempt.

    Without `run`, None where that has not been finished.
    """
    if (shortlist := guide.shortlist(forks, pay=run)) is None:
        return None
    design = (
        PURPOSE,
        guide.strategy,
        [each.intervention for each in shortlist.candidates],
        forks.limits.budget,
        *([guide.model] if guide.asks else []),
    )
    trials, mark = Trials(forks, design, on_trial), earlier_file(forks, design, ".attempts")
    # After a command with fewer attempts, only the repaired failures look finished, and would score 100%.
    reached = trials.ledger.get("attempts", int) or (int(mark.read_text() or 0) if mark else 0)
    if not run and reached < most:
        return None
    # One budget for all the times that the command is resumed, or the strategies would not have the same.
    forks.budget.spent = shortlist.cost + trials.cost
    asked = [shortlist]
    made = list(itertools.islice(_attempts(trials, guide, asked, run), most))
    won = made[-1] if made and made[-1].trial.outcome == "passed" else None
    if not won and len(made) < most and not forks.budget.is_spent:
        if run:
            raise SymreplError(f"{forks.bundle.path}, {guide.strategy}: {trials.why_short()}.")
        return None
    if reached < most:
        trials.ledger.put("attempts", most)
    advice = sum((each.cost for each in asked), Cost())
    return Attempts(
        id=forks.bundle.header.id,
        source=forks.bundle.path,
        task_id=forks.bundle.about.task_id,
        strategy=guide.strategy,
        attempts=len(made),
        repaired_at=len(made) if won else None,
        intervention=won.first if won else None,
        follow_ups=won.follow_ups if won else (),
        passing=won.trial.bundle if won else None,
        simulated=won is not None and won.trial.simulated,
        lost=len(trials.lost),
        cost=sum((trial.cost for trial in (*(each.trial for each in made), *trials.lost)), advice),
        replayed_tokens=sum(_replayed_tokens(forks, each) for each in made),
    )


def _attempts(trials: Trials, guide: Guide, asked: list[Shortlist], run: bool) -> Iterator[_Attempt]:
    """Until one passes, or one is missing and cannot be run. An analyst sees each failure, and adds to `asked`."""
    forks, numbers, failed = trials.forks, itertools.count(1), list[tuple[Intervention, Trial]]()
    fallbacks: dict[Intervention, Intervention] = {}
    while True:
        if failed and guide.asks and not guide.is_baseline:
            spent = forks.budget.spent
            if (revised := guide.revised(forks, f"after {failed[-1][1].bundle}", failed, pay=run)) is None:
                return
            asked.append(revised)
            forks.budget.spent = spent + revised.cost  # Also where it was paid for by an earlier command.
        options = (fallbacks.get(each, each) for each in _options(forks, guide, asked[-1]))
        first = min(options, key=[change for change, _ in failed].count)
        change, chain = first, list[FollowUp]()
        while True:
            phase = f"attempt {next(numbers)}" + (", following up" if chain else "")
            onto = chain[-1].fork if chain else None
            if not (made := fork_once(trials, phase, change, onto, run and not forks.budget.is_spent)):
                return
            change, trial = made
            if chain:
                chain[-1] = replace(chain[-1], intervention=change)
            else:
                fallbacks[first] = change
                first = change
            yield _Attempt(first, tuple(chain), trial)
            if trial.outcome == "passed":
                return
            failed.append((first, trial))
            may_follow = not guide.is_baseline and first.hint and len(chain) + 1 < MOST_FORKS
            if not may_follow or not (following := follow_up(trial, change.step, chain[-1] if chain else None)):
                break
            if guide.asks and (following.symptom or following in chain):  # An analyst does better than a template.
                break
            chain.append(following)
            change = following.intervention


def _options(forks: Forks, guide: Guide, shortlist: Shortlist) -> list[Intervention]:
    """A repair by a marked hint would not count. Where nothing is left, general hints are tried, from the end."""
    if options := [each.intervention for each in shortlist.candidates if not each.marked]:
        return options
    case = guide.case(forks)
    return [each.intervention for each in case.at(case.steps[::-1]).candidates]


def scores(done: Sequence[Attempts], strategies: Sequence[str], most: int) -> list[Score]:
    """Each strategy is tested against the first, on the failures that both have finished."""
    first, *others = (_score(name, [each for each in done if each.strategy == name], most) for name in strategies)
    won = {run.id: run.repaired_at is not None for run in first.runs}
    tests = [
        mcnemar((won[run.id], run.repaired_at is not None) for run in each.runs if run.id in won) for each in others
    ]
    corrected = zip(others, tests, holm([test.p for test in tests]), strict=True)
    return [first, *(replace(each, against=first.strategy, paired=test, p_holm=p) for each, test, p in corrected)]


def _score(strategy: str, runs: Sequence[Attempts], most: int) -> Score:
    rate = Rate(sum(run.repaired_at is not None for run in runs), len(runs))
    cost = sum((run.cost for run in runs), Cost())
    return Score(
        strategy=strategy,
        failures=rate.trials,
        attempts=most,
        repaired=rate.passed,
        rate=rate.value,
        interval=rate.interval,
        repaired_at_once=sum(run.repaired_at == 1 for run in runs),
        cost=cost,
        tokens_per_repair=cost.tokens / rate.passed if rate.passed else None,
        runs=tuple(runs),
    )


def _replayed_tokens(forks: Forks, made: _Attempt) -> int:
    last = made.follow_ups[-1] if made.follow_ups else None
    bundle, change = (read_bundle(last.fork), last.intervention) if last else (forks.bundle, made.first)
    return sum(step.usage.total for step in to_trace(bundle).steps[: change.step] if step.usage)
