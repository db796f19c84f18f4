"""An experiment on one recorded run."""

import importlib.metadata
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from symrepl._fork.arms import Trial
from symrepl._fork.fork import Forks, Intervention
from symrepl._runner.jobs import load
from symrepl._trials.experiment import Experiment, OnTrial
from symrepl._trials.ledger import Ledger, Tried, lines_of
from symrepl._trials.migrations import earlier_file, upgraded_trial


class Trials(Experiment):
    """An experiment whose arms are forks of one run, named by their interventions.

    `design` is whatever else must be unchanged for an earlier command's trials to be taken up.
    """

    def __init__(self, forks: Forks, design: object, on_trial: OnTrial | None = None) -> None:
        self.forks = forks
        ledger = Ledger.unfinished(
            (forks.name, forks.version, design, _installed(forks.bundle.about.packages)), forks.limits
        )
        if not ledger.resumed and (earlier := earlier_file(forks, design, ".trials")):
            for line in lines_of(earlier):
                arm = forks.arm(load(Intervention, json.dumps(line["intervention"])))
                trial = load(Trial, json.dumps(upgraded_trial(line["trial"])))
                ledger.keep(Tried(phase=line["phase"], arm=arm.key, task=arm.task, trial=trial))
            earlier.unlink()
        super().__init__(ledger, forks.budget, forks.pool.workers, on_trial)

    def run(self, phase: str, interventions: Sequence[Intervention], each: int, onto: Path | None = None) -> bool:
        """As `fill`. `onto` is an earlier trial's bundle, to fork in place of the run; it needs a phase of its own."""
        forks = self.forks.onto(onto) if onto else self.forks
        return self.fill(phase, [forks.arm(one) for one in interventions], each)

    def of(self, phase: str, intervention: Intervention) -> list[Trial]:
        return self.counted(phase, self.forks.arm(intervention))


def _installed(packages: Iterable[str]) -> list[list[str]]:
    """Today's versions of the SDKs and frameworks that the run used."""
    return [[found.version for found in importlib.metadata.distributions(name=name)] for name in packages if name]
