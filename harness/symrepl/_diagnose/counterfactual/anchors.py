"""The steps at which a fork can go another way."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from symrepl._diagnose.counterfactual.search import Anchor
from symrepl._diagnose.suspect import Suspect
from symrepl._engine.effects.declarations import resolve
from symrepl._trace import Effect, Step, Trace

_QUIET_TOOL = 0.2
"""Most tools answer the same call in the same way, so one that raised nothing is seldom the fault."""


def anchors_of(
    trace: Trace, suspects: Sequence[Suspect], effects: Mapping[str, Effect], allow: Sequence[str]
) -> tuple[Anchor, ...]:
    suspicion = {suspect.step: suspect.score for suspect in sorted(suspects, key=lambda suspect: suspect.score)}
    found, calls = [], 0
    for step in reversed(trace.steps):
        calls += step.kind == "model"
        if step.anchor and may_change(step, effects, allow):
            weight = 1.0 if step.kind == "model" or step.error else _QUIET_TOOL
            # One more for the process, so that a fork that calls no model is not free.
            found.append(Anchor(step.index, calls + 1, weight, suspicion.get(step.index, 0.0)))
    return tuple(reversed(found))


def may_change(step: Step, effects: Mapping[str, Effect], allow: Sequence[str]) -> bool:
    """A held-back tool gets its recorded answer, and a `state` tool must repeat it for any later fork to start."""
    if step.kind == "model":
        return True
    effect = resolve(step.name, step.effect, effects)
    allowed = any(step.name == pattern or fnmatchcase(step.name, pattern) for pattern in allow)
    return effect == "read" or (allowed and effect != "state")
