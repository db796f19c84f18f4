"""What an adapter may know of the run in progress, and of the recording that it repeats."""

import json
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from symrepl._bundle import values
from symrepl._bundle.classes import class_name
from symrepl._engine.effects.actions import Answer
from symrepl._engine.effects.lookups import remember
from symrepl._engine.effects.plain_tools import ToolCalls
from symrepl._engine.gate import Gate
from symrepl._engine.playback import playback_of
from symrepl._engine.scope import any_guard, any_scope

T = TypeVar("T")


def per_run(make: Callable[[], T]) -> T | None:
    """This run's one result of `make`, for what an adapter must keep while a run lasts. None outside a run."""
    scope = any_scope()
    if scope is None or not scope.gate.run_id:
        return None
    made: dict[object, Any] = scope.gate.part(_made)
    value: T = made[make] if make in made else made.setdefault(make, make())
    return value


def _made(gate: Gate) -> dict[object, Any]:
    return {}


def in_tool() -> bool:
    """Whether this code runs inside a tool that a replay answers as a whole, so that nothing in it needs freezing."""
    scope = any_scope()
    tool = scope.within if scope else None
    return tool is not None and tool.request.effect != "state" and tool.route.reaches_out


def delegation(name: str) -> None:
    """Say that this tool only passes the work on, or symrepl would take its function for a plain tool."""
    scope = any_scope()
    if scope is not None and isinstance(calls := scope.gate.tool_calls, ToolCalls):
        calls.delegated(name)


def predates(module: str) -> bool:
    """Whether the bundle being repeated was made without this module's adapter, which must then add no step or name."""
    known, recorded, mark = per_run(_predated), recording(), f"no adapter for {module}"
    if known is None or recorded is None:
        return False
    if module not in known:
        known[module] = not recorded.has_adapter(module) or bool(recorded.readings(mark))
        if known[module]:
            remember(mark, True)  # A fork's bundle lists the adapter, and has the same gaps.
    return known[module]


def _predated() -> dict[str, bool]:
    return {}


def storable(*classes: type) -> None:
    """Let bundles keep objects of these classes, which are nothing but their attributes and compare by them."""
    values._HOLDERS.update(map(class_name, classes))


class Recording:
    """The bundle that a replay or fork repeats."""

    def __init__(self, playback: Any) -> None:
        self._playback = playback

    @property
    def is_live(self) -> bool:
        """Whether a fork has left the recording."""
        return bool(self._playback.is_live)

    def has_adapter(self, module: str) -> bool:
        """Whether an adapter was waiting for this module, and saw it imported."""
        return module in self._playback.bundle.about.adapters

    def readings(self, name: str) -> list[Any]:
        """All that `remember` stored under this name, from every thread and task."""
        rows = (row for draws in self._playback.bundle.draws for row in draws.values if row[:2] == ("reading", name))
        return [self._value(json.loads(stored)) for row in rows for stored in row[3]]

    def withdraw(self, names: Collection[str]) -> list[tuple[str, Any, Answer]]:
        """Stop expecting the internal actions that an earlier version of the adapter made under these names.

        Returns the name, arguments and answer of each that had an answer.
        """
        from symrepl._engine.playback.order import events_of

        playback, taken = self._playback, []
        for call in playback.bundle.calls:
            if call.begin.request.kind == "internal" and call.begin.request.name in names:
                playback.matcher.unclaimed.pop(call, None)
                playback.order.done(*events_of(call))
                if call.end and (result := call.end.result).output is not None:
                    answer = Answer(self._value(result.output), result.error, self._value(result.detail))
                    taken.append((call.request.name, self._value(call.request.body), answer))
        return taken

    def advise(self, text: str) -> None:
        """Tell whoever reads the result of a fork. A replay has no use for advice."""
        if self._playback.forks:
            self._playback.excuse(text)

    def afterwards(self, undo: Callable[[], object]) -> None:
        """Where the replay or fork runs in the user's own process, call `undo` after its check, the latest first."""
        guard: Any = any_guard()
        if not guard.whole_process:
            guard.contain_state().afterwards.callback(undo)

    def _value(self, stored: Any) -> Any:
        return values.decode(self._playback.answers.as_now(stored))


def recording() -> Recording | None:
    """None unless this code runs in a replay or fork."""
    scope = any_scope()
    playback = playback_of(scope.gate) if scope else None
    return Recording(playback) if playback else None
