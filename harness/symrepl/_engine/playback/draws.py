"""Serving the recorded clock, random numbers and temporary paths."""

from collections import defaultdict, deque
from pathlib import PurePath
from typing import cast

from symrepl._bundle.reader import Bundle
from symrepl._engine.gate import Value
from symrepl._engine.hooks.entropy import real_time
from symrepl._engine.playback.aliases import Aliases

_TEMPORARY_PATH = "a temporary path differs from the recorded one"
_CLOCKS = ("time", "monotonic", "perf_counter")


class RecordedDraws:
    """A clock with no recorded reading left runs on from its last one, so a fork stays on the recorded day."""

    def __init__(self, bundle: Bundle, aliases: Aliases) -> None:
        self._aliases = aliases
        self._values: defaultdict[tuple[str, str], dict[str, deque[int | float | str]]] = defaultdict(dict)
        for draws in bundle.draws:
            for source, site, lane, values in draws.values:
                self._values[source, site].setdefault(lane, deque()).extend(values)
        self._shifts = {"time": bundle.header.setting.clock - real_time()}

    def replayed(self, source: str, site: str, lane: str, real: Value) -> Value:
        lanes = self._values.get((source, site), {})
        # Another event loop or a changed pool names its lanes differently.
        values = lanes[lane] if lane in lanes else next(filter(None, lanes.values()), None)
        if not values or type(values[0]) is not type(real):
            return self.fresh(source, real)
        recorded = cast(Value, values.popleft())
        if isinstance(real, str) and source == "path":
            # The folder must really exist, and two trials must not share it.
            self._aliases.add(real, str(recorded), _TEMPORARY_PATH)
            self._aliases.add(PurePath(real).name, PurePath(str(recorded)).name, _TEMPORARY_PATH)
            return real
        if source in _CLOCKS:
            self._shifts[source] = float(recorded) - float(real)
        return recorded

    def fresh(self, source: str, real: Value) -> Value:
        if isinstance(real, str):
            return real
        shift = self._shifts["time"] * 1e9 if source == "time_ns" else self._shifts.get(source, 0)
        return real + type(real)(shift)
