"""The experiment: the one service that runs, pays for, keeps, resumes and counts trials."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from symrepl._base.text import counted
from symrepl._engine.plan import Cost, HeldBack
from symrepl._fork.arms import Arm, Budget, Trial, as_finished
from symrepl._runner.rerun import made_up
from symrepl._trials.ledger import Ledger, Tried

OnTrial = Callable[[Tried], None]
_OF_THE_SERVER = ("outage", "no-answer")
_OUT_OF_BUDGET = (
    "the budget ran out; run the command again to go on, or raise --max-calls and --max-tokens, or --max-dollars"
)


class Experiment:
    """The trials of some arms, under one budget and in one ledger. A feature only chooses the arms.

    A trial with a problem is kept and shown, is not counted, and is made again. After `patience` of them in a row an
    arm is given up for this command, and after `outages` in a row from the model's server all arms are.
    """

    def __init__(
        self,
        ledger: Ledger,
        budget: Budget,
        jobs: int = 1,
        on_trial: OnTrial | None = None,
        *,
        patience: int = 3,
        outages: int = 3,
    ) -> None:
        self.ledger = ledger
        self.budget = budget
        self.resumed = len(ledger.tried)
        """How many trials an earlier command had run."""
        self.stopped_because: str | None = None
        """Why no more trials are started. The same command takes the work up again."""
        self._jobs, self._on_trial, self._patience, self._outages = jobs, on_trial, patience, outages
        self._outages_in_a_row = 0
        self._lost_in_a_row = defaultdict[str, list[Trial]](list)
        self._replaced: set[str] = set()
        self._counted = defaultdict[tuple[str, str], list[Trial]](list)
        for tried in ledger.tried:
            if tried.trial.counts:
                self._counted[tried.phase, tried.arm].append(tried.trial)

    def fill(self, phase: str, arms: Sequence[Arm], each: int, until: Callable[[], bool] = lambda: False) -> bool:
        """Run the arms in turn until each has `each` trials that count in this phase. Returns whether all have.

        `until` is asked before each trial, and ends the phase early: that is the place for a sequential test.
        """
        running = Counter[str]()

        def is_due(arm: Arm, turn: int) -> bool:
            return len(self._counted[phase, arm.key]) + running[arm.key] <= turn and not self.gave_up_on(arm)

        def schedule() -> Iterator[tuple[Arm, Callable[[Cost], Trial]] | None]:
            while running.total() or any(is_due(arm, each - 1) for arm in arms):
                for arm in (arm for turn in range(each) for arm in arms if is_due(arm, turn)):
                    if self.stopped_because or until():
                        return
                    running[arm.key] += 1
                    yield arm, arm.run
                if running.total():
                    yield None

        # A trial that runs alone may spend all that is left.
        for arm, trial in as_finished(schedule(), self.budget, max(1, min(self._jobs, each * len(arms)))):
            running[arm.key] -= 1
            self._keep(phase, arm, self._judged(trial))
        is_full = all(len(self._counted[phase, arm.key]) >= each for arm in arms)
        if self.budget.ran_out and not is_full:
            self.stopped_because = self.stopped_because or _OUT_OF_BUDGET
        return is_full

    def counted(self, phase: str, arm: Arm) -> list[Trial]:
        """The arm's trials that count, in the order in which they ended. After a resume there may be more."""
        return list(self._counted[phase, arm.key])

    def gave_up_on(self, arm: Arm) -> str | None:
        """Why the arm gets no more trials in this command, if it does not."""
        return self._gave_up_on(arm.key)

    def was_refused(self, arm: Arm) -> bool:
        """Whether the arm was given up because the provider refuses its requests."""
        return bool(self.gave_up_on(arm)) and self._lost_in_a_row[arm.key][-1].problem_kind == "refused"

    def do_without(self, arm: Arm) -> None:
        """Another arm takes this one's place, so its missing trials leave the experiment no shorter."""
        self._replaced.add(arm.key)

    def why_short(self, arms: Sequence[Arm] | None = None) -> str | None:
        """Why these arms, or any at all, could not have all their trials."""
        needed = [key for key in self._lost_in_a_row if key not in self._replaced]
        keys = needed if arms is None else [arm.key for arm in arms]
        return self.stopped_because or next(filter(None, map(self._gave_up_on, keys)), None)

    def close(self) -> None:
        """An experiment that came to its end starts afresh next time."""
        if self.stopped_because is None:
            self.ledger.file.unlink(missing_ok=True)

    @property
    def tried(self) -> Sequence[Tried]:
        return self.ledger.tried

    @property
    def fresh(self) -> int:
        return len(self.tried) - self.resumed

    @property
    def cost(self) -> Cost:
        """With what earlier commands spent."""
        return sum((tried.trial.cost for tried in self.tried), Cost())

    @property
    def lost(self) -> list[Trial]:
        return [tried.trial for tried in self.tried if not tried.trial.counts]

    @property
    def problems(self) -> tuple[str, ...]:
        """A sentence for each reason for which trials were not counted, or were counted as failed."""
        troubled = (tried.trial for tried in self.tried if tried.trial.problem)
        found = Counter(("counted as failed" if trial.counts else "not counted", trial.problem) for trial in troubled)
        said = [f"{counted(count, 'trial')} {how}: {why}" for (how, why), count in found.items()]
        if changed := self.ledger.afresh_because:
            said.insert(0, f"{changed} has changed, so the trials of an earlier command are not counted")
        return tuple(said)

    @property
    def held_back(self) -> tuple[HeldBack, ...]:
        return tuple(dict.fromkeys(held for tried in self.tried for held in tried.trial.held_back))

    @property
    def excused(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(excuse for tried in self.tried for excuse in tried.trial.excused))

    def _gave_up_on(self, key: str) -> str | None:
        lost = self._lost_in_a_row.get(key, [])
        return _in_a_row(len(lost), lost[-1]) if len(lost) >= self._patience else None

    def _judged(self, trial: Trial) -> Trial:
        # To leave out the trials that never end would flatter an arm that makes some of them hang.
        if trial.problem_kind == "timeout" or (trial.problem_kind == "over-budget" and not self.budget.ran_out):
            return replace(trial, outcome="failed")
        if trial.problem is None and trial.outcome == "unknown" and trial.simulated:
            return replace(trial, problem=made_up(trial.held_back).text, problem_kind="made-up")
        return trial

    def _keep(self, phase: str, arm: Arm, trial: Trial) -> None:
        tried = Tried(phase=phase, arm=arm.key, task=arm.task, label=str(arm), trial=trial)
        self.ledger.keep(tried, arm)
        if trial.counts:
            self._counted[phase, arm.key].append(trial)
            self._lost_in_a_row.pop(arm.key, None)
        else:
            self._lost_in_a_row[arm.key].append(trial)
        self._outages_in_a_row = self._outages_in_a_row + 1 if trial.problem_kind in _OF_THE_SERVER else 0
        if self._outages_in_a_row >= self._outages:
            self.stopped_because = f"{_in_a_row(self._outages, trial)}; run the command again to go on"
        if self._on_trial:
            self._on_trial(tried)


def _in_a_row(count: int, last: Trial) -> str:
    trials = f"{count} trials in a row" if count > 1 else "a trial"
    return f"{trials} could not be counted: {last.problem or 'the run did not get to its end'}"
