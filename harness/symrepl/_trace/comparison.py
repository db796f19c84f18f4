"""Two runs, step by step."""

import difflib
import itertools
import json
from dataclasses import dataclass
from typing import Literal

from symrepl._base.terms import as_text
from symrepl._trace.model import Step, Trace


@dataclass(frozen=True, kw_only=True)
class Change:
    """One field in which two steps differ."""

    field: str
    a: str
    b: str


@dataclass(frozen=True, kw_only=True)
class StepPair:
    """A step of each run, side by side, or of only one."""

    status: Literal["same", "changed", "only-a", "only-b"]
    a: int | None
    b: int | None
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Diff:
    """Two runs, with their steps lined up."""

    a: Trace
    b: Trace
    first_difference: int | None
    steps: tuple[StepPair, ...]


def compare(a: Trace, b: Trace) -> Diff:
    """Times, token counts, the order of tools and the ids that a provider makes up are no difference."""
    sides = [[_fields(step) for step in trace.steps] for trace in (a, b)]
    keys = [[tuple(fields.values()) for fields in side] for side in sides]
    shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*keys, strict=False)))
    pairs = [StepPair(status="same", a=index, b=index) for index in range(shared)]
    # The first steps that differ answer the same past, so they belong side by side, whatever lines up later.
    start = shared + (all(len(side) > shared for side in keys) and keys[0][shared][:3] == keys[1][shared][:3])
    pairs += [_pair(sides, index, index) for index in range(shared, start)]
    # After the first difference, line up steps of the same kind, agent and name, whatever they said.
    ours, theirs = ([key[:3] for key in side[start:]] for side in keys)
    for _, a_start, a_end, b_start, b_end in difflib.SequenceMatcher(None, ours, theirs).get_opcodes():
        spans = range(start + a_start, start + a_end), range(start + b_start, start + b_end)
        pairs += [_pair(sides, left, right) for left, right in itertools.zip_longest(*spans)]
    return Diff(a=a, b=b, first_difference=shared if len(pairs) > shared else None, steps=tuple(pairs))


def _pair(sides: list[list[dict[str, str]]], a: int | None, b: int | None) -> StepPair:
    if a is None or b is None:
        return StepPair(status="only-b" if a is None else "only-a", a=a, b=b)
    left, right = sides[0][a], sides[1][b]
    changes = tuple(Change(field=name, a=left[name], b=right[name]) for name in left if left[name] != right[name])
    return StepPair(status="changed" if changes else "same", a=a, b=b, changes=changes)


def _fields(step: Step) -> dict[str, str]:
    said = "\n".join(
        f"{message.role}: {message}" + "".join(f" [image {hash(image):x}]" for image in message.images)
        for message in step.new_messages
    )
    arguments = "" if step.arguments is None else json.dumps(step.arguments, sort_keys=True, ensure_ascii=False)
    return {
        "kind": step.kind,
        "agent": step.agent or "",
        "name": step.name,
        "tools": "\n".join(sorted(f"{tool.name}: {tool.description}" for tool in step.tools)),
        "input": said + arguments,
        "browser": "\n".join(step.browser),
        "hint": step.hint or "",
        "output": as_text(step.output),
        "error": step.error or "",
        "changes": "\n".join(step.changes),
    }
