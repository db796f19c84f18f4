"""Texts that are bound to differ in a replay, such as a temporary path, each paired with its recorded form."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class _Alias:
    real: str
    recorded: str
    excuse: str


class Aliases:
    """Only these exact texts are exchanged; nothing is masked by pattern."""

    def __init__(self) -> None:
        self._aliases: list[_Alias] = []

    def add(self, real: str, recorded: str, excuse: str) -> None:
        if real != recorded and min(len(real), len(recorded)) > 1:
            self._aliases.append(_Alias(real, recorded, excuse))

    def to_recorded(self, text: str, used: set[str]) -> str:
        """`used` gains the excuse of each alias that the text held."""
        return _exchange(text, {alias.real: (alias.recorded, alias.excuse) for alias in self._aliases}, used)

    def to_real(self, text: str) -> str:
        return _exchange(text, {alias.recorded: (alias.real, alias.excuse) for alias in self._aliases}, set())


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
