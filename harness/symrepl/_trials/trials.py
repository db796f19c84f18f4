"""Trials that count, kept on disk as they finish so that an interrupted search pays for none of them twice."""

import copy
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.reader import read_bundle
from symrepl._engine.plan import Cost, HeldBack
from symrepl._engine.record.setting import BASE_URL_VARIABLES
from symrepl._fork.fork import Forks, Intervention, Trial
from symrepl._project.files import project_files
from symrepl._runner.json_lines import append_line, read_lines

UNFINISHED = "unfinished"
_MAX_LOST_IN_A_ROW = 3
_MAX_SOURCES = 5000


@dataclass(frozen=True)
class Tried:
    phase: str
    intervention: Intervention
    trial: Trial
    retry: bool = False
    """It ran a step again that is not a model's."""

    @property
    def counts(self) -> bool:
        """An outage, a crash or a check that raised says nothing of the intervention."""
        return self.trial.outcome in ("passed", "failed")


class Trials:
    """`design` is whatever else must be unchanged for earlier trials to be taken up again."""

    def __init__(self, forks: Forks, design: object, on_trial: Callable[[Tried], None] = lambda tried: None) -> None:
        self._forks = forks
        self._on_trial = on_trial
        self._ledger = state_path(forks, design, ".trials")
        self._tried = list(read_lines(Tried, self._ledger))
        self.resumed = len(self._tried)
        """How many trials an earlier command had run."""
        self.stopped_because: str | None = None

    @property
    def cost(self) -> Cost:
        return sum((tried.trial.cost for tried in self._tried), Cost())

    @property
    def fresh(self) -> int:
        return len(self._tried) - self.resumed

    @property
    def lost(self) -> int:
        return sum(not tried.counts for tried in self._tried)

    @property
    def timed_out(self) -> int:
        return sum(tried.trial.timed_out for tried in self._tried)

    @property
    def lost_cost(self) -> Cost:
        return sum((tried.trial.cost for tried in self._tried if not tried.counts), Cost())

    @property
    def held_back(self) -> tuple[HeldBack, ...]:
        return tuple(dict.fromkeys(held for tried in self._tried for held in tried.trial.held_back))

    @property
    def excused(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(excuse for tried in self._tried for excuse in tried.trial.excused))

    def of(self, phase: str, intervention: Intervention) -> list[Trial]:
        mine = (tried for tried in self._tried if (tried.phase, tried.intervention) == (phase, intervention))
        return [tried.trial for tried in mine if tried.counts]

    def fill(self, phase: str, interventions: Sequence[Intervention], each: int, onto: Path | None = None) -> None:
        """Run trials, taking the interventions in turn, until each has this many that count in this phase.

        `onto` is an earlier trial's bundle, to be forked in place of the run itself. It needs a phase of its own.
        """
        lost_in_a_row = 0
        while self.stopped_because is None:
            have = {one: len(self.of(phase, one)) for one in interventions}
            schedule = [one for number in range(each) for one in interventions if have[one] <= number]
            if not schedule:
                return
            # The generator stops handing out work as soon as there is a reason to stop.
            waiting = (one for one in schedule if self.stopped_because is None)
            for intervention, trial in self._run(waiting, onto):
                # To drop the trials that hang would flatter an intervention that makes some of them hang.
                counted = replace(trial, outcome="failed") if trial.timed_out else trial
                retry = onto is None and self._is_retry(intervention)
                tried = self._keep(Tried(phase, intervention, counted, retry))
                lost_in_a_row = 0 if tried.counts else lost_in_a_row + 1
                self.stopped_because = self.stopped_because or self._reason_to_stop(trial, lost_in_a_row)

    def close(self) -> None:
        """A search that came to its end starts afresh next time."""
        if self.stopped_because is None:
            self._ledger.unlink(missing_ok=True)

    def _is_retry(self, change: Intervention) -> bool:
        step = self._forks.bundle.steps[change.step : change.step + 1]
        return change.output is None and any(each.begin.request.kind != "model" for each in step)

    def _run(self, interventions: Iterable[Intervention], onto: Path | None) -> Iterator[tuple[Intervention, Trial]]:
        forks = self._forks
        if onto is not None:
            forks = copy.copy(forks)
            forks.bundle = read_bundle(onto)
        for finished in forks.as_finished(interventions):
            self._forks.spent, self._forks.over_budget = forks.spent, forks.over_budget
            yield finished

    def _reason_to_stop(self, trial: Trial, lost_in_a_row: int) -> str | None:
        if self._forks.over_budget:
            return "the budget ran out; run the command again to go on, or raise --max-calls and --max-tokens"
        latest = [tried.trial for tried in self._tried[self.resumed :][-_MAX_LOST_IN_A_ROW:]]
        unanswered = [each for each in latest if each.timed_out and each.cost.calls and not each.cost.tokens]
        if len(unanswered) == _MAX_LOST_IN_A_ROW:
            return f"the model did not answer before --timeout in {len(latest)} trials in a row"
        if lost_in_a_row < _MAX_LOST_IN_A_ROW:
            return None
        cause = trial.problem or f"the check gave no verdict, see `symrepl show {trial.bundle}`"
        return f"{lost_in_a_row} trials in a row could not be counted: {cause}; run the command again to go on"

    def _keep(self, tried: Tried) -> Tried:
        if divergence := tried.trial.divergence:
            raise SymreplError(
                f"The program no longer does what the bundle holds: at step {divergence.step}, {divergence.reason}. "
                f"`symrepl replay {self._forks.bundle.path}` shows the difference. Undo it, or record again."
            )
        self._tried.append(tried)
        append_line(self._ledger, tried)
        self._on_trial(tried)
        return tried


def state_path(forks: Forks, design: object, suffix: str) -> Path:
    """Where unfinished work is kept. Work on other code, or on another server, is not taken up."""
    limits, settings = forks.limits, load_settings()
    options = (limits.allow, limits.check, limits.model, float(limits.timeout), limits.all_effects())
    servers = [os.environ.get(name) for name in BASE_URL_VARIABLES]
    facts = (forks.bundle.header.id, design, options, servers, sorted(itertools.islice(_sources(), _MAX_SOURCES)))
    return settings.dir / UNFINISHED / f"{hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]}{suffix}"


def _sources() -> Iterator[tuple[str, int]]:
    """The project's Python files, each with the time of its last change."""
    return ((str(file), file.lstat().st_mtime_ns) for file in project_files(Path()) if file.name.endswith(".py"))
