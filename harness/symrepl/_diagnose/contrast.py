"""How a failed run's tool calls differ from those of passing runs of the same task."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from symrepl._base.settings import load_settings
from symrepl._base.text import counted, one_line
from symrepl._diagnose.actions import Action, Actions, canonical
from symrepl._engine.effects.declarations import resolve
from symrepl._trace import Effect, Json, Trace, as_text

Kind = Literal["changed", "extra", "missing"]
_MOST_PEERS = 20
"""Passing runs of each task, which keeps the work linear in the number of runs."""
_SURE = 0.7
CHANGES = 0.5
"""The weight from which a tool is taken to change something."""


@dataclass(frozen=True, slots=True)
class Argument:
    """An argument that differs: its value in the failed run, and in the nearest passing call."""

    name: str
    here: Json
    passing: Json


@dataclass(frozen=True, slots=True)
class Difference:
    """A call that no passing run made (`extra`; `changed` if they made one like it), or that only this run lacks."""

    kind: Kind
    tool: str
    step: int
    """The step that asked for the call; for a missing one, the step that could have."""
    arguments: tuple[Argument, ...]
    passing_runs: int
    weight: float = 0
    """From 0 to 1: how surely the tool changes something."""

    def __str__(self) -> str:
        runs = "the passing run" if self.passing_runs == 1 else f"all {counted(self.passing_runs, 'passing run')}"
        here, there = (
            one_line(", ".join(f"{each.name}={as_text(getattr(each, side))}" for each in self.arguments), 200)
            for side in ("here", "passing")
        )
        if self.kind == "missing":
            return f"This run lacks a call that {runs} of the task made: `{self.tool}`({there})."
        if self.kind == "changed":
            return f"It calls `{self.tool}` with {here}, which no passing run of the task did; one has {there}."
        return f"It calls `{self.tool}`({here}), and {runs} of the task did without that call."


@dataclass(frozen=True)
class Contrast:
    """A failed run beside the passing runs of its task."""

    passing: tuple[str, ...] = ()
    """Their ids; empty where none is at hand."""
    differences: tuple[Difference, ...] = ()
    """Those of tools that change something come first, in the order of the run."""
    tools_only: bool = False
    """The passing runs have this task's id but concern other ids, so their arguments were not compared."""


class Peers:
    """Runs to contrast a failure with. Those of other tasks help too: they show which tools change something."""

    def __init__(self, runs: Iterable[Trace] = ()) -> None:
        self._settings = load_settings().effects
        self._passed: defaultdict[object, list[Actions]] = defaultdict(list)
        self._declared: dict[str, Effect] = {}
        self._seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for run in runs:
            peers = self._passed[task] if run.outcome == "passed" and (task := task_of(run)) else None
            if peers is not None and len(peers) < _MOST_PEERS and all(peer.id != run.id for peer in peers):
                peers.append(actions := Actions(run))
                self._learn(actions, self._seen)
        for one, other in (pair for peers in self._passed.values() for pair in itertools.permutations(peers, 2)):
            if one.shares_subject(other):
                varies = {action.tool for action in one.done if not other.has(action)}
                for tool in {action.tool for action in one.done}:
                    self._seen[tool]["varies" if tool in varies else "agrees"] += 1

    def contrast(self, run: Trace) -> Contrast:
        """Empty for a run that passed, or whose task no other run passed."""
        peers = [peer for peer in self._passed.get(task_of(run), ()) if peer.id != run.id]
        if run.outcome == "passed" or not peers or not run.steps:
            return Contrast()
        actions, own = Actions(run), defaultdict[str, Counter[str]](Counter)
        self._learn(actions, own)
        passing = [peer for peer in peers if peer.shares_subject(actions)]
        if tools_only := not passing:
            actions, passing = actions.by_tool(), [peer.by_tool() for peer in peers]
        found = []
        for each in _differences(actions, passing):
            weight, seen = self._weight(each.tool, own[each.tool]), self._seen.get(each.tool, Counter())
            # Looking at one thing more does no harm, nor does a read that passing runs do without.
            if weight >= CHANGES or (each.kind != "extra" and 4 * seen["varies"] <= seen["agrees"]):
                step = _next_turn(run, each.step) if each.kind == "missing" else each.step
                found.append(replace(each, step=step, weight=weight))
        # Of the calls that surely change something, the first to go wrong may explain the rest.
        found.sort(key=lambda each: (-min(each.weight, _SURE), each.kind == "missing", each.step))
        return Contrast(tuple(peer.id for peer in passing), tuple(found), tools_only)

    def _weight(self, tool: str, more: Counter[str]) -> float:
        """From 0 for a tool that only reads to 1 for one that changes something.

        Runs that pass a task leave the world in one state, so they agree in their writes and vary in their reads.
        """
        if effect := resolve(tool, self._declared.get(tool), self._settings):
            return float(effect != "read")
        seen = self._seen.get(tool, Counter()) + more
        odds = 4 * (seen["writes"] - seen["reads"]) / (seen["runs"] + 1)
        odds += 3 * (seen["agrees"] - 2 * seen["varies"]) / (2 * seen["agrees"] + 2 * seen["varies"] + 4)
        return round(1 / (1 + math.exp(-odds)), 3)

    def _learn(self, actions: Actions, seen: defaultdict[str, Counter[str]]) -> None:
        self._declared |= {tool: effect for tool, effect in actions.effects.items() if effect}
        for tool, sign in (*actions.signs, *((tool, "runs") for tool in actions.effects)):
            seen[tool][sign] += 1


def task_of(run: Trace) -> object:
    """What runs of one task share: the task's id, or else all that the user said. None where nothing tells."""
    if run.task_id:
        return run.entry, run.task_id
    said = [step.text for step in run.steps if step.kind == "human" or (step.reply and step.reply.role == "user")]
    opening = next((step.new_messages for step in run.steps if step.prompt), ())
    return (run.entry, run.task, *said, *(each.text for each in opening if each.role == "user")) if run.task else None


def _differences(run: Actions, passing: Sequence[Actions]) -> Iterator[Difference]:
    """A call that failed changed nothing, so it counts only as a try at a missing one."""
    unmatched = [action for peer in passing for action in peer.done if not run.has(action)]
    replaced = set[str]()
    for action in run.done:
        if not any(peer.has(action) for peer in passing):
            alike = (each for each in unmatched if each.tool == action.tool)
            nearest = min(alike, key=lambda each: len(_arguments(action, each)), default=None)
            replaced.add(nearest.key if nearest else "")
            kind: Kind = "changed" if nearest else "extra"
            yield Difference(kind, action.tool, action.step, _arguments(action, nearest), len(passing))
    ready = 0
    for action in passing[0].done:
        if run.has(action):
            ready = max([ready, *(each.step + 1 for each in run.done if each.key == action.key)])
        elif action.key not in replaced and all(peer.has(action) for peer in passing):
            step = next((each.step for each in run.failed if each.tool == action.tool), ready)
            yield Difference("missing", action.tool, step, _arguments(None, action), len(passing))


def _arguments(here: Action | None, passing: Action | None) -> tuple[Argument, ...]:
    given: list[Json] = [action.arguments if action else {} for action in (here, passing)]
    ours, theirs = (each if isinstance(each, dict) else {"arguments": each} for each in given)
    pairs = (Argument(name, ours.get(name), theirs.get(name)) for name in ours | theirs)
    return tuple(pair for pair in pairs if canonical(pair.here, 1) != canonical(pair.passing, 1))


def _next_turn(run: Trace, start: int) -> int:
    turns = [step.index for step in run.steps if step.reply and step.reply.role == "assistant"]
    start = max(start, next((step.index for step in run.steps if step.text == run.task), 0))  # Not a greeting.
    return next((index for index in turns if index >= start), turns[-1] if turns else len(run.steps) - 1)
