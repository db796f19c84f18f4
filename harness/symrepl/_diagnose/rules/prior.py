"""Where faults tend to lie: seven signals of a turn, weighed by a conditional logit."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from symrepl._diagnose.rules.leads import WEAK, Lead
from symrepl._diagnose.rules.origins import Origin
from symrepl._diagnose.symptoms import Symptom
from symrepl._diagnose.symptoms.events import Event, Turn
from symrepl._diagnose.symptoms.text import quoted
from symrepl._trace import Trace


class Signals(NamedTuple):
    briefs: float
    """The turn opens a log in which no user states the task, so it is the team's brief."""
    loses_task: float
    """The share of the task's word pairs that such a brief leaves out."""
    coordinates: float
    """Its agent hands out the work and does none."""
    lateness: float
    """The logarithm of one more than the working turns before it."""
    acts: float
    """It writes code or calls a tool."""
    originates: float
    """The share of the answer's values that first appear in it."""
    symptom: float
    """The confidence of its surest symptom, repetition aside."""


WEIGHTS = Signals(-0.99, 4.32, -0.84, -0.65, 1.05, 2.5, 1.44)
"""Fitted to Who&When's labels by `benchmarks/rules_accuracy.py`."""


def turn_signals(
    trace: Trace, events: Sequence[Event], symptoms: Sequence[Symptom], origins: Mapping[int, Origin]
) -> dict[int, Signals]:
    turns = [event for event in events if isinstance(event, Turn)]
    coordinating = _coordinating(turns)
    brief = 0 if _opens_with_brief(trace) else None
    own = (s for s in symptoms if not s.inherited and s.category != "stalled-progress")
    surest = {symptom.step: symptom.confidence for symptom in sorted(own, key=lambda s: s.confidence)}
    signals, worked = {}, 0
    for turn in turns:
        works = turn.step != brief and turn.step not in coordinating
        signals[turn.step] = Signals(
            briefs=turn.step == brief,
            loses_task=_left_out(trace.task, turn.text) if turn.step == brief else 0,
            coordinates=turn.step in coordinating,
            lateness=math.log1p(worked),
            acts=works and turn.acts,
            originates=origins[turn.step].share if works and turn.step in origins else 0,
            symptom=surest.get(turn.step, 0),
        )
        worked += works
    return signals


def chances(signals: Mapping[int, Signals], weights: Signals) -> dict[int, float]:
    """Each turn's chance of being the one at fault, given that one is."""
    odds = {
        step: math.exp(sum(weight * value for weight, value in zip(weights, row, strict=True)))
        for step, row in signals.items()
    }
    total = sum(odds.values())
    return {step: value / total for step, value in odds.items()}


def explain(signals: Signals | None, symptom: Symptom | None, origin: Origin | None) -> Lead:
    """Why the prior favours a step, and how little that shows."""
    if signals and signals.loses_task > 0.5:
        return Lead(0, "This step briefs the team, and leaves out most of the task's wording.")
    if symptom:
        return Lead(0, symptom.evidence, symptom.quote)
    if origin:
        return Lead(0, f"{WEAK} The answer's {quoted(origin.example)} first appears here.", origin.quote)
    if signals is None:
        return Lead(0, f"{WEAK} It is only the last step.")
    if signals.briefs or signals.coordinates:
        role = "directs the others' work"
    elif signals.acts:
        role = "writes code or calls a tool, where faults often start"
    else:
        role = "comes early, where faults often start" if signals.lateness < 1.5 else "is part of the work"
    return Lead(0, f"{WEAK} It is ranked only because it {role}.")


def _opens_with_brief(trace: Trace) -> bool:
    messages = [step.reply for step in trace.steps if step.kind == "message" and step.reply]
    return bool(messages) and all(message.role == "assistant" for message in messages)


def _left_out(task: str, brief: str) -> float:
    asked, told = (set(pairwise(re.findall(r"\w+", text.lower()))) for text in (task, brief))
    return len(asked - told) / len(asked) if asked else 0


def _coordinating(turns: Sequence[Turn]) -> set[int]:
    """The turns of an agent that speaks before each turn of every other, and more than they all do."""
    for agent, spoke in Counter(turn.agent for turn in turns).most_common(1):
        others = len(turns) - spoke
        leads = all(agent in (before.agent, turn.agent) for before, turn in pairwise(turns))
        if 0 < others < spoke and leads and turns[0].agent == agent:
            return {turn.step for turn in turns if turn.agent == agent}
    return set()
