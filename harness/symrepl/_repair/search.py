"""Finding an intervention that passes more often than resampling at the same anchor."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT, TRIALS
from symrepl._diagnose.symptoms import Symptom
from symrepl._engine.results import Cost, HeldBack
from symrepl._errors import SymreplError
from symrepl._experiment.forking import Forks, Intervention
from symrepl._experiment.limits import Limits
from symrepl._experiment.trials import Trials, Tried
from symrepl._experiment.verdicts import Comparison, confirm
from symrepl._repair.hints import Candidate, candidates
from symrepl._runner.pool import Pool
from symrepl._store import RunName, path_of

SCREENING = "screening"
_SCREENING_ROUNDS = (2, 4)
# With fewer, even all passes against none is likelier than 5% by luck.
_MIN_TRIALS = 4


@dataclass(frozen=True, kw_only=True)
class Screened:
    intervention: Intervention
    passed: int
    trials: int


@dataclass(frozen=True, kw_only=True)
class Repair(Comparison):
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
    """Trials that were not counted: an outage, a crash."""
    cost: Cost
    stopped_because: str | None
    """Set where the trials were cut short. The same command takes them up again."""


def repair(
    bundle: RunName,
    *,
    trials: int = TRIALS,
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = MAX_CALLS,
    max_tokens: int = MAX_TOKENS,
    timeout: float = TIMEOUT,
    jobs: int = 1,
) -> Repair:
    """Try hints at the failed run's symptoms, and confirm the best on `trials` fresh trials against resampling.

    The other options are `fork`'s.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout)
    with Pool(jobs) as pool:
        return search(Forks(read_bundle(path_of(bundle)), pool, limits, for_verdict=True), trials)


def search(forks: Forks, each: int, on_trial: Callable[[Tried], None] = lambda tried: None) -> Repair:
    bundle = forks.bundle
    if each < _MIN_TRIALS:
        raise SymreplError(f"--trials must be {_MIN_TRIALS} or more, not {each}: fewer could never verify a repair.")
    forks.require_failure()
    trace = to_trace(bundle)
    options = candidates(trace)
    if not options:
        raise SymreplError(
            f"{bundle.path} has no model step that can take a hint. Try `symrepl fork --output` on a tool's step."
        )
    trials = Trials(forks, (each, [option.intervention for option in options]), on_trial)
    best = _screen(options, trials)
    # Fresh trials: the ones that picked the winner are biased in its favour.
    comparison = confirm(best.intervention, trials, each, passed_before=_screened(best, trials).passed > 0)
    trials.close()
    return Repair(
        **vars(comparison),
        id=trace.id,
        source=bundle.path,
        step=best.intervention.step,
        agent=trace.steps[best.intervention.step].agent,
        intervention=best.intervention,
        symptom=best.symptom,
        screened=tuple(_screened(option, trials) for option in options),
        held_back=trials.held_back,
        excused=trials.excused,
        lost=trials.lost,
        cost=trials.cost,
        stopped_because=trials.stopped_because,
    )


def _screen(options: Sequence[Candidate], trials: Trials) -> Candidate:
    """Give each a few trials, and the better half a few more. A tie goes to the higher anchor score."""
    left = list(options)
    for each in _SCREENING_ROUNDS:
        if len(left) > 1:
            trials.fill(SCREENING, [option.intervention for option in left], each)
            # Only this round's share, so that a resumed search makes the same choices.
            left.sort(key=lambda option: -_screened(option, trials, each).passed)
            left = left[: (len(left) + 1) // 2]
    return left[0]


def _screened(option: Candidate, trials: Trials, first: int | None = None) -> Screened:
    outcomes = [trial.outcome for trial in trials.of(SCREENING, option.intervention)[:first]]
    return Screened(intervention=option.intervention, passed=outcomes.count("passed"), trials=len(outcomes))
