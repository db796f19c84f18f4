"""Recording inside a process that stays up. `all.py` runs these."""

import json
import statistics
from typing import Any

from instant_server import FAST_SECONDS
from side_by_side import BUNDLES, Plan, Row, call_by_call, compared, in_turn, python

import symrepl


def _measured(name: str, size: int, recorder: str = "symrepl", **variables: str) -> Any:
    return json.loads(python("conversation_service.py", name, size, recorder=recorder, **variables))


def _servers(plan: Plan) -> dict[str, str]:
    """By the model that stands for each."""
    return {"instant": "at once"} | ({"fast": f"in {FAST_SECONDS * 1000:.0f} ms"} if plan.scale == 1 else {})


def first_chunk(plan: Plan) -> list[Row]:
    turns, rows = 15 * plan.scale, []
    for model, answers in _servers(plan).items():
        calls = 1 + plan.rounds * (100 if model == "instant" else 10)
        sides = [{"RECORDER": recorder, "MODEL": model} for recorder in ("none", "symrepl")]
        bare, recorded = call_by_call(calls, sides, "conversation_service.py", "first_chunk", turns)
        work = f"first chunk of a stream after {turns} turns, answered {answers}"
        rows.append(compared(work, recorded, "the bare SDK", bare, at_most=1.05))
    return rows


def concurrent(plan: Plan) -> list[Row]:
    return [_concurrent(plan, model, answers) for model, answers in _servers(plan).items()]


def _concurrent(plan: Plan, model: str, answers: str) -> Row:
    runs = 200 * plan.scale
    bare, recorded = in_turn(
        plan.rounds,
        lambda: _measured("concurrent", runs, "none", MODEL=model),
        lambda: _measured("concurrent", runs, MODEL=model),
    )
    # On a busy machine the SDK may retry a call, which is a step too.
    asked = [sorted({step.input[0]["content"] for step in trace.steps}) for trace in symrepl.load_all(BUNDLES)]
    if sorted(asked) != sorted([f"run {run} {number}" for number in range(3)] for run in range(runs)):
        raise SystemExit("A step is missing, or in a wrong bundle.")
    work = f"throughput of {runs:,} concurrent runs, answered {answers}; no step in a wrong bundle"
    return Row(work, str(recorded), f"unrecorded: {bare}", bare.over(recorded), at_least=0.9)


def endurance(plan: Plan) -> list[Row]:
    runs = 10_000 * plan.scale
    seen = _measured("endurance", runs)
    (first_memory, first_files), (memory, files) = seen["1000"], seen[str(runs)]
    beside = "after 1,000: "
    return [
        Row(f"memory after {runs:,} runs", f"{memory:,} KiB", f"{beside}{first_memory:,}", memory / first_memory, 1.02),
        Row(f"open files after {runs:,} runs", str(files), f"{beside}{first_files}", files / first_files, 1),
    ]


def cost(plan: Plan) -> list[Row]:
    """What one run costs in CPU time and bytes."""
    if plan.scale > 1:
        return []
    rounds = (plan.rounds + 1) // 2
    unsampled, empty = in_turn(
        rounds, lambda: _measured("one_run", 0, SYMREPL_SAMPLE="0"), lambda: _measured("one_run", 0)
    )
    bare, recorded = in_turn(rounds, lambda: _measured("one_run", 10, "none"), lambda: _measured("one_run", 10))
    size = statistics.median(bundle.stat().st_size for bundle in BUNDLES.iterdir())
    return [
        Row("CPU of a run that is not sampled", str(unsampled)),
        Row("CPU of an empty run", str(empty)),
        compared("CPU of a run of 10 model and 10 tool calls", recorded, "unrecorded", bare),
        Row("its bundle", f"{size:,.0f} bytes"),
    ]
