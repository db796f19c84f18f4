"""Arms, their trials, and the one loop that runs and pays for them."""

import functools
import hashlib
import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

from symrepl._base.errors import SymreplError
from symrepl._engine.plan import Cost
from symrepl._engine.prices import Purse
from symrepl._runner.jobs import Report, Rerun

UNLIMITED = Cost(calls=sys.maxsize, tokens=sys.maxsize)
_NOTHING = Cost()


@dataclass(frozen=True, kw_only=True)
class Trial(Rerun):
    """One run of a fork or a task."""

    bundle: Path | None
    """None where it never got to the anchor, or its process was lost."""
    timed_out: bool = False


class Arm(Protocol):
    """One way to run the program, which can be tried again and again. `str(arm)` says which, for people."""

    @property
    def key(self) -> str:
        """The same for the same arm in a later command, and different for any other."""

    @property
    def task(self) -> str:
        """Trials of one task are not independent, so rates pair and count by this."""

    @property
    def version(self) -> str:
        """Names the code, where that is not the working folder as it is."""

    @property
    def sources(self) -> Mapping[str, str]:
        """The project's files that its trials have read so far, each with its digest."""

    def run(self, budget: Cost) -> Trial:
        """One trial that spends no more than this. It may be called from several threads at once."""


AnyArm = TypeVar("AnyArm", bound=Arm)
AnyTrial = TypeVar("AnyTrial", bound=Trial)
Key = TypeVar("Key")


class RefusedError(SymreplError):
    """A trial cannot run until the user mends something."""

    def __init__(self, message: str, cost: Cost = _NOTHING) -> None:
        super().__init__(message)
        self.cost = cost


@dataclass
class Budget:
    """What a command may spend, and what it has spent."""

    total: Cost = UNLIMITED
    each: Cost | None = None
    """The most for one trial. A trial that uses up all of this never ends, and has failed."""
    spent: Cost = field(default_factory=Cost)
    ran_out: bool = False
    """A trial was cut short for want of `total`."""

    def __post_init__(self) -> None:
        if self.each and self.each.dollars:  # Dollars are always for all trials together.
            self.total, self.each = replace(self.total, dollars=self.each.dollars), replace(self.each, dollars=None)

    @property
    def left(self) -> Cost:
        return Purse.of_command.bound(self.total - self.spent)

    @property
    def is_spent(self) -> bool:
        return self.ran_out or not self.total.covers(self.spent)

    def spend(self, cost: Cost) -> None:
        self.spent += cost

    def pay(self, run: Callable[[], AnyTrial]) -> AnyTrial:
        try:
            trial = run()
        except RefusedError as error:
            self.spend(error.cost)
            raise
        self.spend(trial.cost)
        never_ends = self.each is not None and not self.each.covers(replace(trial.cost, dollars=None))
        self.ran_out |= trial.problem_kind == "over-budget" and not never_ends
        return trial

    def share(self, promised: Cost, among: int) -> Cost:
        """For one more trial, so that all that run at once stay within the total."""
        left = self.left
        # A trial that has just ended is both paid for and promised. A share below nothing would swell the next one.
        share = (left - promised.at_most(left)) // among
        return share if self.each is None else share.at_most(self.each)


def as_finished(
    due: Iterable[tuple[Key, Callable[[Cost], AnyTrial]] | None], budget: Budget, jobs: int = 1
) -> Iterator[tuple[Key, AnyTrial]]:
    """Call each function with its share of the budget, `jobs` at once, until the budget runs out.

    One is drawn only when a worker is free, so it can depend on the trials before it. None waits for one more.
    """
    running: dict[Future[AnyTrial], tuple[Key, Cost]] = {}

    def finished() -> Iterator[tuple[Key, AnyTrial]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future)[0], budget.pay(future.result)

    threads = ThreadPoolExecutor(jobs)
    try:
        for work in itertools.takewhile(lambda work: not budget.ran_out, due):
            share = budget.share(sum((share for _, share in running.values()), Cost()), jobs - len(running))
            if work and jobs == 1:  # In this thread: the program may be the caller's own function.
                yield work[0], budget.pay(functools.partial(work[1], share))
            elif work:
                running[threads.submit(work[1], share)] = work[0], share
            if work is None or len(running) == jobs:
                yield from finished()
        while running:
            yield from finished()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # Closing the pool ends those that still run.


def run_trials(
    due: Iterable[Callable[[Cost], AnyTrial]], budget: Budget, on_trial: Callable[[Trial], None], jobs: int = 1
) -> tuple[AnyTrial, ...]:
    """Trials that no ledger keeps. After one whose prefix diverged no more are started, as all would."""
    done: list[AnyTrial] = []
    wanted = itertools.takewhile(lambda run: not any(trial.divergence for trial in done), due)
    for _, trial in as_finished(enumerate(wanted), budget, jobs):
        done.append(trial)
        on_trial(trial)
    if not done and not budget.is_spent:
        raise SymreplError("--trials must be 1 or more.")
    return tuple(done)


def trial_of(report: Report) -> Trial:
    Purse.of_command.spend(report.rerun.cost.dollars)
    if report.refusal is not None:
        raise RefusedError(report.refusal, report.rerun.cost)
    return Trial(bundle=report.bundle, timed_out=report.timed_out, **vars(report.rerun))


def digest_of(*facts: object) -> str:
    """The same for equal facts, in any process. What JSON cannot hold counts by its `str`."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]
