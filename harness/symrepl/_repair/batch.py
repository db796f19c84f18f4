"""`repair`, its result, and the batch of one command's repairs."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from symrepl._analyst import Model
from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, MOST_TRIALS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.symptoms import Symptom
from symrepl._engine.interventions import unmade_call
from symrepl._engine.plan import Cost, HeldBack
from symrepl._fork.fork import Forks
from symrepl._fork.limits import Limits
from symrepl._project.sources import Sources
from symrepl._repair.candidates import Candidate
from symrepl._repair.edits import Place, confirm_edit, place_of
from symrepl._repair.fallback import requires_call
from symrepl._repair.follow_ups import Chains
from symrepl._repair.reports import read_report, unused
from symrepl._repair.screen import Screened
from symrepl._repair.search import Search
from symrepl._repair.strategies import Guide, Strategy
from symrepl._runner.pool import Pool
from symrepl._store.reports import keep_report
from symrepl._store.runs import RunName, path_of
from symrepl._trials.experiment import OnTrial
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import Comparison

_MIN_TRIALS = 4
_File = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Repair(Comparison, Candidate):
    """The best intervention that was found for a failed run, and the verdict on it."""

    id: str
    source: Path
    step: int
    agent: str | None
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
    belongs: Place | None = None
    """Where in the project the guidance, or the retry, would go."""
    edit: Comparison | None = None
    """The verdict on the diff of `belongs`, where it was tested."""
    locked_in: int | None = None
    """The last step from which forks still pass, where the counterfactual search ran and found it."""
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
    trials: int = MOST_TRIALS,
    report: _File | Iterable[_File] | None = None,
    strategy: Strategy = "symptoms",
    verify_edit: bool = False,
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
    """Try interventions on a failed run, and confirm the best against resampling, on at most `trials` fresh trials.

    `report` names files that hold the JSON of `diagnose`, `insights` or `context`. `model` is the analyst, and
    `strategy` picks a baseline. `verify_edit` also tests a verified hint as an edit of the prompt, in a scratch copy.
    `ray` is a cluster's address, or `"local"`. The other options are `fork`'s.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout, max_dollars)
    report = report or ()
    files = [report] if isinstance(report, str | os.PathLike) or not isinstance(report, Iterable) else list(report)
    if isinstance(report, dict) or not all(isinstance(file, str | os.PathLike) for file in files):
        raise SymreplError("`report` names a file, or several, that hold the JSON of diagnose, insights or context.")
    reports, failure = [read_report(Path(file)) for file in files], read_bundle(path_of(bundle))
    guide = Guide(strategy=strategy, reports=reports, model=Model.chosen(model, context_window))
    notes = unused(reports, [failure.header.id])
    with Pool(jobs, ray=ray) as pool, Batch(guide, trials, verifies_edits=verify_edit) as batch:
        return batch.repair(Forks(failure, pool, limits, for_verdict=True), notes=notes)


def search(forks: Forks, most: int, on_trial: OnTrial | None = None, model: Model | None = None) -> Repair:
    """One run, with no follow-ups: what is verified holds for the one intervention, with any calls that it requires."""
    with Batch(Guide(model=model), most, follows_up=False) as batch:
        return batch.repair(forks, on_trial)


def _unmade_calls(trials: Trials, tried: Iterable[Screened]) -> Iterator[str]:
    arms = {trials.forks.arm(each.intervention).key for each in tried if requires_call(each.intervention)}
    files = (each.trial.bundle for each in trials.tried if each.arm in arms and each.trial.counts)
    forks = (to_trace(read_bundle(file)) for file in files if file and file.exists())
    return (f"in some trials, {note}" for note in map(unmade_call, forks) if note)


class Batch:
    """The repairs of one command. All that was paid for is kept until the last of them has its verdict."""

    def __init__(self, guide: Guide, most: int, follows_up: bool = True, verifies_edits: bool = False) -> None:
        if most < _MIN_TRIALS:
            raise SymreplError(f"--trials must be {_MIN_TRIALS} or more, not {most}: fewer can hardly verify a repair.")
        self._guide, self._most, self._verifies_edits = guide, most, verifies_edits
        self._follows_up = follows_up and not guide.is_baseline
        self._experiments: list[Trials] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is None and not any(trials.stopped_because for trials in self._experiments):
            for trials in self._experiments:
                trials.close()
                self._guide.forget(trials.forks)

    def repair(self, forks: Forks, on_trial: OnTrial | None = None, notes: Sequence[str] = ()) -> Repair:
        forks.require_failure()
        first = self._guide.shortlist(forks)
        assert first is not None
        trials = Trials(forks, (self._most, [each.intervention for each in first.candidates]), on_trial)
        self._experiments.append(trials)
        chains = Chains(trials) if self._follows_up else None
        search = Search(trials, self._most, chains)
        best = search.best_of(search.rounds(self._guide, first))
        trace, comparison = to_trace(forks.bundle), best.comparison
        step = trace.steps[best.candidate.intervention.step]
        if comparison.verdict in ("inconclusive", "unrepaired"):  # A candidate whose trials were lost may be the one.
            trials.stopped_because = trials.why_short()
        advice = [note for each in search.shortlists for note in each.notes]
        screened = tuple(map(search.screen.tally, search.screen.seen))
        unmade = _unmade_calls(trials, [*screened, *(chains.tallies if chains else ())])
        result = Repair(
            **vars(replace(comparison, verdict="inconclusive") if trials.stopped_because else comparison),
            **vars(best.candidate),
            id=trace.id,
            source=forks.bundle.path,
            step=step.index,
            agent=step.agent,
            screened=screened,
            held_back=trials.held_back,
            excused=trials.excused,
            lost=len(trials.lost),
            cost=sum((each.cost for each in search.shortlists), trials.cost),
            stopped_because=trials.stopped_because,
            strategy=self._guide.strategy,
            belongs=place_of(best.candidate, step, trace.task, forks.bundle.header.entry.file, self._sources),
            locked_in=search.lock_in.step if search.lock_in else None,
            rejected=first.rejected,
            resumed=trials.resumed,
            notes=(*notes, *dict.fromkeys([*advice, *unmade]), *trials.problems),
            task=trace.task,
            follow_ups=best.follow_ups,
        )
        if self._verifies_edits and result.verdict == "verified":
            result = self._with_edit(result, forks, on_trial)
        if trials.fresh or result.edit:
            keep_report("repair", result)
        return result

    @functools.cached_property
    def _sources(self) -> Sources:
        return Sources(Path())

    def _with_edit(self, result: Repair, forks: Forks, on_trial: OnTrial | None) -> Repair:
        """The edit is another claim than the hint, so it has a ledger and a 5% of its own."""
        if result.belongs is None or result.belongs.diff is None:
            return replace(result, notes=(*result.notes, "there is no edit of a prompt to verify"))
        self._experiments.append(trials := Trials(forks, (self._most, result.belongs.diff), on_trial))
        edit = confirm_edit(result.belongs.diff, trials, self._most)
        why = trials.why_short() if edit else "it changes no step of this run"
        notes = (*result.notes, *trials.problems, *([f"the edit has no verdict: {why}"] if why else []))
        return replace(result, edit=edit, cost=result.cost + trials.cost, notes=notes)
