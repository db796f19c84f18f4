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

from symrepl._diagnose.rules import suspects
from symrepl._diagnose.rules.origins import answer_origins
from symrepl._diagnose.rules.prior import WEIGHTS, Signals, turn_signals
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._diagnose.symptoms.events import read_events
from symrepl._evals.attribution import Labelled, Share, baselines, score
from symrepl._formats import read_labels, read_traces
from symrepl._formats.who_and_when import Label
from symrepl._trace import Trace
from symrepl._trace.graph import dependencies

SUBSETS = ("Algorithm-Generated", "Hand-Crafted")
RIDGE = 0.1


class Log(NamedTuple):
    subset: str
    trace: Trace
    label: Label
    symptoms: tuple[Symptom, ...]
    signals: dict[int, Signals]


def load(folder: Path) -> list[Log]:
    logs = []
    for subset in SUBSETS:
        for path in sorted((folder / subset).glob("*.json")):
            (trace,) = read_traces(path)
            symptoms, events = find_symptoms(trace), read_events(trace, dependencies(trace))
            signals = turn_signals(trace, events, symptoms, answer_origins(trace, events))
            if not isinstance(label := read_labels(path)[trace.id], Label):
                raise label
            logs.append(Log(subset, trace, label, symptoms, signals))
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


def held_out(log: Log, logs: list[Log]) -> list[int]:
    weights = fit([other for other in logs if other.trace.task_id != log.trace.task_id])
    return [suspect.step for suspect in suspects(log.trace, log.symptoms, weights)]


def cell(share: Share) -> str:
    if share.interval is None:
        return f"{share.value:<26.1%}"
    return f"{share.hits} {share.value:.1%} ({share.interval[0]:.0%} to {share.interval[1]:.0%})".ljust(26)


def report(subset: str, everything: list[Log]) -> None:
    logs = [log for log in everything if log.subset == subset]
    labelled = [Labelled(log.trace, log.label) for log in logs]
    rules = score("rules, cross-validated", labelled, [held_out(log, everything) for log in logs], k=1)
    print(f"\n{f'{subset} ({len(logs)})':28}{'agent (95% Wilson)':26}{'step':26}{'within 1':26}top 3")
    for row in (rules, *baselines(labelled, k=1)):
        print(f"{row.method:28}{''.join(map(cell, (row.agent, row.step, row.within, row.top_3)))}".rstrip())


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
