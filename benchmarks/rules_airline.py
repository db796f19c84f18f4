"""How often `rules` names a wrong write in tau-bench's failed runs, beside trivial baselines.

    python benchmarks/rules_airline.py FILE

FILE holds airline runs as tau-bench (sierra-research/tau-bench, MIT) saves them. They have no labelled step, so
this takes a proxy: a call that changed the database and is not among the task's expected actions. Only this
script reads those. Runs of one task are not independent, so the intervals resample tasks.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import bootstrap

from symrepl import diagnose
from symrepl._formats import read_traces
from symrepl._trace import Json, Trace
from symrepl._trace.graph import dependencies

WRITES = ("book_reservation", "cancel_reservation", "send_certificate", "update_reservation_")


def writes(trace: Trace) -> dict[int, Json]:
    """Each write that went through, in the form of an expected action, by the step that asked for it."""
    graph = dependencies(trace)
    return {
        asked.step: {"name": step.name, "kwargs": step.arguments}
        for step in trace.steps
        if step.name.startswith(WRITES) and not step.error and (asked := graph.request(step.index))
    }


METHODS: dict[str, Callable[[Trace], list[int]]] = {
    "rules": lambda trace: [suspect.step for suspect in diagnose(trace, "rules").suspects],
    "the first write": lambda trace: list(writes(trace)),
    "the last write": lambda trace: list(writes(trace))[::-1],
}


def failures(path: Path) -> list[tuple[Trace, set[int]]]:
    """Each failed run, with its wrong writes."""
    found = []
    for record, trace in zip(json.loads(path.read_bytes()), read_traces(path), strict=True):
        if not isinstance(trace, Trace):
            raise trace
        if trace.outcome == "failed":
            expected = record["info"]["task"]["actions"]
            found.append((trace, {step for step, action in writes(trace).items() if action not in expected}))
    return found


def cell(traces: list[Trace], hits: list[bool]) -> str:
    by_task = defaultdict(list)
    for trace, hit in zip(traces, hits, strict=True):
        by_task[trace.task_id].append(hit)
    counts = np.array([(sum(each), len(each)) for each in by_task.values()]).T
    low, high = bootstrap(
        counts,
        lambda right, runs, axis: right.sum(axis) / runs.sum(axis),
        paired=True,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return f"{sum(hits)} {np.mean(hits):.1%} ({low:.0%} to {high:.0%})".ljust(26)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, metavar="FILE")
    failed = failures(parser.parse_args().file)
    scored = [(trace, wrong) for trace, wrong in failed if wrong]
    traces = [trace for trace, _ in scored]
    print(f"{len(scored)} of {len(failed)} failed runs have a wrong write, in {len({t.task_id for t in traces})} tasks")
    print(f"{'':20}{'named first (95%)':26}in top 3")
    for name, method in METHODS.items():
        named = [(method(trace), wrong) for trace, wrong in scored]
        cells = (cell(traces, [not wrong.isdisjoint(steps[:most]) for steps, wrong in named]) for most in (1, 3))
        print(f"{name:20}{''.join(cells)}".rstrip())


if __name__ == "__main__":
    main()
