"""What `compare` pays for on a folder of recorded runs, beside running both versions afresh as often.

    python benchmarks/compare_calls.py FOLDER...

No model is asked. The calls and tokens are counted in the recordings, as `compare`'s estimate counts them, so they
hold for an edit that leaves the runs as long as they were.
"""

import sys
from collections.abc import Callable, Sequence

import symrepl
from symrepl import Step
from symrepl._engine.plan import Cost
from symrepl._engine.prices import estimate

# Each gives the first difference, from a run's steps and its model calls; None leaves the run untouched.
EDITS: dict[str, Callable[[Sequence[Step], Sequence[Step]], int | None]] = {
    "the first step": lambda steps, asked: 0,
    "the last tool's answer": lambda steps, asked: max((s.index for s in steps if s.kind == "tool"), default=None),
    "the last model call": lambda steps, asked: asked[-1].index,
}


def costs(traces: Sequence[symrepl.Trace], edit: str) -> tuple[Cost, Cost]:
    """Of one trial of each version on every run: by `compare`, and afresh."""
    live = afresh = Cost()
    for trace in traces:
        if asked := [step for step in trace.steps if step.kind == "model"]:
            first = EDITS[edit](trace.steps, asked)
            live += estimate(trace.steps[first:] if first is not None else ()) * 2
            afresh += estimate(trace.steps) * 2
    return live, afresh


if __name__ == "__main__":
    runs = list(symrepl.load_all(*sys.argv[1:]))
    models = sorted({step.name for run in runs for step in run.steps if step.kind == "model"})
    print(f"{len(runs)} runs of {len({run.task for run in runs})} tasks, by {', '.join(models)}\n")
    print("| The edit bites at | Live calls | Afresh | Share of calls | Share of tokens |\n|---|---|---|---|---|")
    for name in EDITS:
        paid, whole = costs(runs, name)
        shares = f"{paid.calls / whole.calls:.0%} | {paid.tokens / whole.tokens:.0%}"
        print(f"| {name} | {paid.calls} | {whole.calls} | {shares} |")
