"""`symrepl diff`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from symrepl._cli.options import (
    AsJson,
)
from symrepl._cli.output import emit, one_line, say, say_diff, verdict
from symrepl._engine.playback import divergences
from symrepl._store import runs
from symrepl._store.state import final_difference
from symrepl._trace import as_text
from symrepl._trace.comparison import Diff, StepPair


def diff(
    a: Annotated[Path, Argument(help="A run.")],
    b: Annotated[Path, Argument(help="Another, such as a fork of it.")],
    as_json: AsJson = False,
) -> None:
    """symrepl diff 4f3d1e 9a27c0"""
    result = runs.diff(a, b)
    state = final_difference(result.a, result.b)
    if as_json:
        sides = {
            name: {"id": trace.id, "source": trace.source, "outcome": trace.outcome, "result": trace.result}
            for name, trace in (("a", result.a), ("b", result.b))
        }
        emit(sides | {"first_difference": result.first_difference, "steps": result.steps, "state_changes": state})
        return
    for sign, trace in (("-", result.a), ("+", result.b)):
        say(
            f"{sign} {trace.id}  ",
            verdict(trace.outcome),
            f"  {one_line(trace.error or as_text(trace.result), 100)}",
        )
    for sign, trace in (("-", result.a), ("+", result.b)):
        if trace.parent and trace.parent.changes:
            say(f"{sign} was changed at step {trace.parent.at}: {one_line(trace.parent.describe_changes())}")
    if state is not None:
        say(f"From the first's final state to the second's: {'; '.join(state) or 'no difference'}.")
    if result.first_difference is None:
        say("Every step is the same.")
        return
    say(f"The first difference is at step {result.first_difference}.")
    for pair in result.steps:
        if pair.status != "same":
            _show_pair(result, pair)


def _show_pair(result: Diff, pair: StepPair) -> None:
    step = result.a.steps[pair.a] if pair.a is not None else result.b.steps[pair.b or 0]
    numbers = "/".join(dict.fromkeys(str(index) for index in (pair.a, pair.b) if index is not None))
    say(f"\nStep {numbers} ({', '.join(filter(None, [step.agent, step.kind, step.name]))})", style="bold")
    if pair.status != "changed":
        say_diff(f"  {'-' if pair.b is None else '+'} {one_line(step.text)}")
    for change in pair.changes:
        say_diff(divergences.diff(*({change.field: text} if text else {} for text in (change.a, change.b))))
