"""The fallback for a required tool call that the provider refuses: its hint alone."""

from pathlib import Path

from symrepl._engine.interventions import Intervention, RequireTool
from symrepl._fork.arms import Trial
from symrepl._trials.trials import Trials


def requires_call(change: Intervention) -> bool:
    return RequireTool.name in change.texts


def hint_alone(change: Intervention) -> Intervention:
    return Intervention(step=change.step, hint=change.hint)


def falls_back(trials: Trials, change: Intervention) -> bool:
    """Whether the provider has refused the call that `change` requires. The caller then tries the hint alone."""
    arm = trials.forks.arm(change)
    if is_refused := requires_call(change) and bool(change.hint) and trials.was_refused(arm):
        trials.do_without(arm)
    return is_refused


def fork_once(
    trials: Trials, phase: str, change: Intervention, onto: Path | None = None, run: bool = True
) -> tuple[Intervention, Trial] | None:
    """The one trial of a phase, and what it was made with: `change`, or its fallback. None where there is none."""

    def made() -> tuple[Intervention, Trial] | None:
        options = (change, hint_alone(change)) if requires_call(change) else (change,)
        return next(((each, trial) for each in options for trial in trials.of(phase, each)), None)

    if run and not made() and not trials.run(phase, [change], 1, onto) and falls_back(trials, change):
        trials.run(phase, [hint_alone(change)], 1, onto)
    return made()
