"""Naming the step at fault by experiment: the last one from which forks still pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._base.stats import LEVEL, Rate, difference
from symrepl._diagnose.counterfactual import lock_in as words
from symrepl._diagnose.counterfactual.anchors import anchors_of, may_change
from symrepl._diagnose.counterfactual.lock_in import LockIn, Probe
from symrepl._diagnose.counterfactual.search import MAX_TRIALS, Found, measuring, search
from symrepl._diagnose.suspect import Suspect
from symrepl._fork.fork import Forks, Intervention, Trial
from symrepl._trace import Trace
from symrepl._trials.ledger import Tried
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import Tally

__all__ = ["MAX_CALLS", "LockIn", "Probe", "locate"]

MAX_CALLS = 2_000
"""The budget that suits this method: it pays for the rest of the run in each of some dozens of trials."""
_NO_SHARP_DROP = f"{MAX_TRIALS} trials left it in doubt: the pass rate is very low, or falls over several steps"


def locate(
    forks: Forks, trace: Trace, suspects: Sequence[Suspect], on_trial: Callable[[Tried], None] = lambda tried: None
) -> LockIn:
    """Find the step after which failure is locked in. `suspects` are tried early, and prove nothing."""
    effects, allow = {**load_settings().effects, **forks.limits.effects}, forks.limits.allow
    anchors = anchors_of(trace, suspects, effects, allow)
    if not anchors:
        raise SymreplError(
            f"{forks.bundle.path} has no step at which a fork could go another way: that takes a model step, or a "
            f"tool that may run again. `symrepl show {forks.bundle.path}` marks the anchors."
        )
    forks.require_failure()
    trials = Trials(forks, "counterfactual", on_trial)
    source = _Forked(trials)
    found = search(anchors, source, batch=forks.pool.workers)
    stopped_because = trials.why_short()
    if stopped_because is None:
        trials.close()

    probed = tuple(source.probe(step) for step in sorted({step for _, step in source.used}))
    if not probed:
        raise SymreplError(f"No fork was completed: {stopped_because}.")
    sides = [] if found.step is None else [anchor.step for anchor in anchors if anchor.step >= found.step][:2]
    phase = measuring(sides[0]) if found.measured else None
    before, after, *_ = *(source.probe(step, phase) for step in sides), None, None
    out_of_reach = any(not step.anchor and may_change(step, effects, allow) for step in trace.steps)
    proven = before is not None and (after is not None or not out_of_reach)
    drop = difference(_rate(before), _rate(after)) if found.measured and before and after else None
    if before is not None:
        summary = words.locked_in(trace, before, after) if proven else words.beyond_anchors(before)
        if drop and drop.p > LEVEL:
            summary += " " + words.rests_on_all(before.step, probed)
    elif any(probe.passed for probe in probed):
        summary = words.undecided(found.chances, probed)
    elif not found.finished and stopped_because:
        summary = "The search was stopped before any fork had passed, and too early to conclude anything."
    else:
        summary = words.none_passed(probed, trials.held_back)
    return LockIn(
        source=forks.bundle.path,
        summary=summary,
        suspects=_suspects(trace, found, probed, summary, suspects),
        step=found.step if proven else None,
        before=before,
        after=after,
        fresh=found.measured,
        difference=drop,
        probed=probed,
        held_back=trials.held_back,
        simulated=any(trial.simulated for used in source.used.values() for trial in used),
        lost=len(trials.lost),
        problems=trials.problems,
        cost=trials.cost,
        stopped_because=None if found.finished else stopped_because or _NO_SHARP_DROP,
    )


class _Forked:
    """The search's source of outcomes."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.used: dict[tuple[str, int], list[Trial]] = {}

    def outcomes(self, phase: str, steps: Sequence[int], each: int) -> list[list[bool]]:
        self._trials.run(phase, [Intervention(step=step) for step in steps], each)
        # A resumed search has more on disk than it has asked for so far.
        taken = {step: self._trials.of(phase, Intervention(step=step))[:each] for step in steps}
        self.used |= {(phase, step): trials for step, trials in taken.items() if trials}
        return [[trial.outcome == "passed" for trial in taken[step]] for step in steps]

    def probe(self, step: int, phase: str | None = None) -> Probe:
        mine = (trials for (of, at), trials in self.used.items() if at == step and phase in (None, of))
        arm = Tally.of([(trial.bundle, trial.outcome == "passed") for trials in mine for trial in trials])
        return Probe(step=step, **vars(arm))


def _suspects(
    trace: Trace, found: Found, probed: Sequence[Probe], summary: str, earlier: Sequence[Suspect]
) -> tuple[Suspect, ...]:
    if not any(probe.passed for probe in probed):
        return tuple(replace(each, reason=f"Not proven, as no fork passed. {each.reason}") for each in earlier)
    reasons = {
        step: summary if step == found.step else f"Not proven: {words.around(step, probed)}."
        for step in words.likeliest(found.chances)
    }
    return words.rank(trace, found.chances, reasons, earlier)


def _rate(arm: Tally) -> Rate:
    return Rate(arm.passed, arm.trials)
