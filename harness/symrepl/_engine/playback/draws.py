"""Serving the recorded clock, random numbers and temporary paths."""

import re
from collections import defaultdict, deque
from pathlib import PurePath
from typing import cast

from symrepl._bundle.reader import Bundle
from symrepl._engine.gate import Value
from symrepl._engine.hooks.entropy import real_time

_TEMPORARY_PATH = "a temporary path differs from the recorded one"
_CLOCKS = ("time", "monotonic", "perf_counter")


class Aliases:
    """Texts that are bound to differ in a replay, each paired with its recorded form. Nothing is masked by pattern."""

    def __init__(self) -> None:
        self._aliases: list[tuple[str, str, str]] = []

    def add(self, real: str, recorded: str, excuse: str) -> None:
        if real != recorded and min(len(real), len(recorded)) > 1:
            self._aliases.append((real, recorded, excuse))

    def to_recorded(self, text: str, used: set[str]) -> str:
        """`used` gains the excuse of each alias that the text held."""
        return _exchange(text, {real: (recorded, excuse) for real, recorded, excuse in self._aliases}, used)

    def to_real(self, text: str) -> str:
        return _exchange(text, {recorded: (real, excuse) for real, recorded, excuse in self._aliases}, set())


def _exchange(text: str, table: dict[str, tuple[str, str]], used: set[str]) -> str:
    present = sorted((old for old in table if old in text), key=len, reverse=True)
    if not present:
        return text

    def replacement(found: re.Match[str]) -> str:
        new, excuse = table[found[0]]
        used.add(excuse)
        return new

    # Whole names only: the folder /app is not in https://example.com/app or /application.
    return re.sub(rf"(?:(?<!\w)|(?<=\\n))(?:{'|'.join(map(re.escape, present))})(?![\w-])", replacement, text)


class RecordedDraws:
    """A bundle's readings. A clock with none left runs on from its last, so a fork stays on the recorded day."""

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
