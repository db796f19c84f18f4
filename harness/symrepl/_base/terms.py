"""The few terms that recording shares with `_trace`, which it must not pay to import."""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Json: TypeAlias = Any
"""Whatever `json.loads` can return."""

Outcome = Literal["passed", "failed", "unknown", "incomplete"]
Effect = Literal["read", "state", "irreversible"]
Origin = Literal["live", "replayed", "replaced", "held-back", "dry-run"]
"""Where a step's answer came from. In anything but a fork it is `live`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Parent:
    """The run that a fork started from, and what the fork changed."""

    id: str
    at: int | None
    """The anchor; None where the fork went live at a divergence."""
    hint: str | None = None
    output: str | None = None
    model: str | None = None
    """The model that answered from the anchor on, where it was not the one that the program asked for."""
    edit: str | None = None
    """The fields of the anchor's request that were changed, as JSON."""
    changes: tuple[tuple[str, str], ...] = ()
    """The name and text of each change of another kind."""

    def describe_changes(self) -> str:
        return "; ".join(f"{name.replace('_', ' ')} {text}" for name, text in self.changes)


def as_text(value: Json) -> str:
    """A string as it is, nothing for None, and anything else as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
