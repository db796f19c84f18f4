"""How often `rules` names the labelled agent and step of Who&When's logs, beside the trivial baselines.

    python benchmarks/rules_accuracy.py DIR

DIR holds `Algorithm-Generated` and `Hand-Crafted`. Each log is scored, by equality, with weights that were
fitted without any log of its question. The signals themselves were chosen on these logs, out of 27 variants,
which cross-validation does not undo: expect less on unseen ones.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import binomtest

from symrepl._diagnose.rules import suspects
from symrepl._diagnose.rules.origins import answer_origins
from symrepl._diagnose.rules.prior import WEIGHTS, Signals, turn_signals
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._diagnose.symptoms.events import read_events
from symrepl._formats import read_labels, read_traces
from symrepl._formats.labels import Label
from symrepl._trace import Step, Trace
from symrepl._trace.graph import dependencies

SUBSETS = ("Algorithm-Generated", "Hand-Crafted")
RIDGE = 0.1


class Log(NamedTuple):
    subset: str
    trace: Trace
    label: Label
    symptoms: tuple[Symptom, ...]
    signals: dict[int, Signals]

    def hits(self, step: Step) -> tuple[bool, bool]:
        return step.agent == self.label.agent, step.index == self.label.step


def load(folder: Path) -> list[Log]:
    logs = []
    for subset in SUBSETS:
        for path in sorted((folder / subset).glob("*.json")):
            (trace,) = read_traces(path)
            symptoms, events = find_symptoms(trace), read_events(trace, dependencies(trace))
            signals = turn_signals(trace, events, symptoms, answer_origins(trace, events))
            logs.append(Log(subset, trace, read_labels(path)[trace.id], symptoms, signals))
    return logs


def fit(logs: list[Log]) -> Signals:
    """The weights under which the labelled steps are likeliest, with a ridge penalty."""
    usable = [log for log in logs if log.label.step in log.signals]
    rows = np.zeros((len(usable), max(len(log.signals) for log in usable), len(WEIGHTS)))
    padding = np.full(rows.shape[:2], -np.inf)
    for at, log in enumerate(usable):
        rows[at, : len(log.signals)] = list(log.signals.values())
        padding[at, : len(log.signals)] = 0
    labelled = np.sum([log.signals[log.label.step] for log in usable], axis=0)

    def loss(weights: np.ndarray) -> float:
        total = logsumexp(rows @ weights + padding, axis=1).sum()
        return float(total - labelled @ weights + RIDGE * weights @ weights)

    return Signals(*minimize(loss, np.zeros(len(WEIGHTS))).x.tolist())


def held_out(log: Log, logs: list[Log]) -> list[Step]:
    weights = fit([other for other in logs if other.trace.task_id != log.trace.task_id])
    return [log.trace.steps[suspect.step] for suspect in suspects(log.trace, log.symptoms, weights)]


def first_worker(log: Log) -> Step:
    """The first step of an agent that is neither the user nor one that addresses the others."""
    steps = log.trace.steps
    directing = {step.agent for step in steps if step.name or (step.reply and step.reply.role == "user")}
    return next((step for step in steps if step.agent not in directing), steps[1])


def first_python(log: Log) -> Step:
    return next((step for step in log.trace.steps if "```python" in step.text), log.trace.steps[1])


def share(hits: int, total: int) -> str:
    low, high = binomtest(hits, total).proportion_ci(method="wilson")
    return f"{hits}/{total} {hits / total:.1%} ({low:.0%} to {high:.0%})"


def report(subset: str, everything: list[Log]) -> None:
    logs = [log for log in everything if log.subset == subset]
    ranked = [held_out(log, everything) for log in logs]
    picks = {
        "rules, cross-validated": [steps[0] for steps in ranked],
        "first worker's first step": list(map(first_worker, logs)),
        "first Python block": list(map(first_python, logs)),
    }
    print(f"\n{subset:28}{'agent (95% Wilson)':30}step")
    for method, steps in picks.items():
        agent, step = np.sum([log.hits(step) for log, step in zip(logs, steps, strict=True)], axis=0).tolist()
        print(f"{method:28}{share(agent, len(logs)):30}{share(step, len(logs))}")
    agent, step = np.mean([np.mean(list(map(log.hits, log.trace.steps)), axis=0) for log in logs], axis=0)
    print(f"{'a random step, expected':28}{agent:<30.1%}{step:.1%}")
    top = sum(log.label.step in [step.index for step in steps[:3]] for log, steps in zip(logs, ranked, strict=True))
    print(f"{'rules, in the top 3':58}{share(top, len(logs))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    logs = load(parser.parse_args().folder)
    if missing := set(SUBSETS) - {log.subset for log in logs}:
        parser.error(f"DIR has no logs in {' or '.join(sorted(missing))}.")
    for subset in SUBSETS:
        report(subset, logs)
    print(f"\n{'weight':28}{'on all logs':30}shipped")
    for name, fitted, shipped in zip(Signals._fields, fit(logs), WEIGHTS, strict=True):
        print(f"{name:28}{fitted:<30.2f}{shipped}")


if __name__ == "__main__":
    main()
