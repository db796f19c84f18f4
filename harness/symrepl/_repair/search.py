"""Finding an intervention that passes more often than resampling at the same anchor."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from symrepl._analyst import Model
from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, TIMEOUT, TRIALS
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.symptoms import Symptom
from symrepl._engine.interventions import Intervention
from symrepl._engine.plan import Cost, HeldBack
from symrepl._fork.fork import Forks
from symrepl._fork.limits import Limits
from symrepl._repair.follow_ups import Chains
from symrepl._repair.hints import Candidate, Kind, Origin
from symrepl._repair.places import Place, Places
from symrepl._repair.reports import read_report, unused
from symrepl._repair.screen import Screened, screen, screened
from symrepl._repair.strategies import Guide, Shortlist, Strategy
from symrepl._runner.pool import Pool
from symrepl._store.reports import keep_report
from symrepl._store.runs import RunName, path_of
from symrepl._trials.experiment import OnTrial
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import Comparison, confirm

# With fewer, even all passes against none is likelier than 5% by luck.
_MIN_TRIALS = 4
_File = str | os.PathLike[str]


def prove(
    candidates: Sequence[Candidate], trials: Trials, each: int, chains: Chains | None = None
) -> tuple[Candidate, Comparison]:
    """Find the candidate that passes most often, and test it against resampling at the same anchor."""
    best = screen(candidates, trials)
    if chains is not None:
        best = chains.choose(best, candidates)
    # Fresh trials: the ones that picked the winner are biased in its favour.
    pair = trials.forks.arm(best.intervention), trials.forks.arm(best.control)
    passed_before = screened(best, trials).passed > 0
    to_end = chains.last_fork if chains else None
    return best, confirm(trials, [pair], each, passed_before=passed_before, to_end=to_end)


@dataclass(frozen=True, kw_only=True)
class Repair(Comparison):
    """The best intervention that was found for a failed run, and the verdict on it."""

    id: str
    source: Path
    step: int
    agent: str | None
    intervention: Intervention
    symptom: Symptom | None
    screened: tuple[Screened, ...]
    """How each candidate did in the trials that chose among them. None of these is in `treated`."""
    held_back: tuple[HeldBack, ...]
    excused: tuple[str, ...]
    lost: int
    """Trials that were not counted: an outage, a refusal, a crash, a made-up answer. `notes` says which."""
    cost: Cost
    """Of the trials and the analyst, over every time that the search was resumed."""
    stopped_because: str | None
    """Set where the trials were cut short. The same command takes them up again."""
    strategy: Strategy = "symptoms"
    kind: Kind = "hint"
    origin: Origin = "rules"
    evidence: str | None = None
    guidance: str | None = None
    """The hint's instruction alone, without this run's evidence and task."""
    belongs: Place | None = None
    """Where in the project the guidance, or the retry, would go."""
    rejected: tuple[Symptom, ...] = ()
    """By the analyst."""
    resumed: int = 0
    """Trials that an earlier command had paid for."""
    notes: tuple[str, ...] = ()
    task: str = ""
    follow_ups: tuple[Screened, ...] = ()
    """The further forks within the trials of both arms; the control's have no hint. Empty where a trial is one fork."""


def repair(
    bundle: RunName,
    *,
    trials: int = TRIALS,
    report: _File | Iterable[_File] | None = None,
    strategy: Strategy = "symptoms",
    model: str | None = None,
    context_window: int = CONTEXT_WINDOW,
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = MAX_CALLS,
    max_tokens: int = MAX_TOKENS,
    max_dollars: float | None = None,
    timeout: float = TIMEOUT,
    jobs: int = 1,
    ray: str | None = None,
) -> Repair:
    """Try interventions on a failed run, and confirm the best on `trials` fresh trials against resampling.

    `report` names files that hold the JSON of `diagnose`, `insights` or `context`; with none, the run is diagnosed
    first. `model` is the analyst, and `strategy` picks a baseline. `ray` is a cluster's address, or
    `"local"`. The other options are `fork`'s.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout, max_dollars)
    report = report or ()
    files = [report] if isinstance(report, str | os.PathLike) or not isinstance(report, Iterable) else list(report)
    if isinstance(report, dict) or not all(isinstance(file, str | os.PathLike) for file in files):
        raise SymreplError("`report` names a file, or several, that hold the JSON of diagnose, insights or context.")
    reports, failure = [read_report(Path(file)) for file in files], read_bundle(path_of(bundle))
    guide = Guide(strategy=strategy, reports=reports, model=Model.chosen(model, context_window))
    notes = unused(reports, [failure.header.id])
    with Pool(jobs, ray=ray) as pool, Batch(guide, trials) as batch:
        return batch.repair(Forks(failure, pool, limits, for_verdict=True), notes=notes)


def search(forks: Forks, each: int, on_trial: OnTrial | None = None) -> Repair:
    """One run, by its symptoms alone, and with no follow-ups: what is verified holds for the one hint."""
    with Batch(Guide(), each, follows_up=False) as batch:
        return batch.repair(forks, on_trial)


class Batch:
    """The repairs of one command. All that was paid for is kept until the last of them has its verdict."""

    def __init__(self, guide: Guide, each: int, follows_up: bool = True) -> None:
        if each < _MIN_TRIALS:
            raise SymreplError(
                f"--trials must be {_MIN_TRIALS} or more, not {each}: fewer could never verify a repair."
            )
        self._guide, self._each, self._follows_up = guide, each, follows_up and guide.follows_up
        self._places = Places()
        self._searches: list[Trials] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is None and not any(trials.stopped_because for trials in self._searches):
            for trials in self._searches:
                trials.close()
                self._guide.forget(trials.forks)

    def repair(self, forks: Forks, on_trial: OnTrial | None = None, notes: Sequence[str] = ()) -> Repair:
        forks.require_failure()
        shortlist = self._guide.shortlist(forks)
        trials = Trials(forks, (self._each, [each.intervention for each in shortlist.candidates]), on_trial)
        chains = Chains(trials)
        best, comparison = prove(shortlist.candidates, trials, self._each, chains if self._follows_up else None)
        if (
            min(comparison.treated.trials, comparison.control.trials) < self._each
            and comparison.verdict == "inconclusive"
        ):
            trials.stopped_because = trials.why_short()
        self._searches.append(trials)
        result = self._result(best, comparison, shortlist, trials, chains, notes)
        if trials.fresh:
            keep_report("repair", result)
        return result

    def _result(
        self,
        best: Candidate,
        comparison: Comparison,
        shortlist: Shortlist,
        trials: Trials,
        chains: Chains,
        notes: Sequence[str],
    ) -> Repair:
        bundle = trials.forks.bundle
        trace = to_trace(bundle)
        step = trace.steps[best.intervention.step]
        return Repair(
            **vars(comparison),
            **vars(best),
            id=trace.id,
            source=bundle.path,
            step=step.index,
            agent=step.agent,
            screened=tuple(screened(each, trials) for each in shortlist.candidates),
            held_back=trials.held_back,
            excused=trials.excused,
            lost=len(trials.lost),
            cost=trials.cost + shortlist.cost,
            stopped_because=trials.stopped_because,
            strategy=self._guide.strategy,
            belongs=self._places.of(best, step, trace.task, bundle.header.entry.file),
            rejected=shortlist.rejected,
            resumed=trials.resumed,
            notes=(*notes, *shortlist.notes, *trials.problems),
            task=trace.task,
            follow_ups=chains.tallies,
        )
