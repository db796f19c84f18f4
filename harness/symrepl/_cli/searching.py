"""Which runs `symrepl show` lists."""

import datetime
import functools
import re
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase

from symrepl._base.errors import SymreplError
from symrepl._bundle.secrets import as_stored
from symrepl._trace import Trace

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True, kw_only=True)
class Search:
    tags: tuple[str, ...] = ()
    """A run must have them all."""
    outcomes: tuple[str, ...] = ()
    since: float | None = None
    trace_id: str | None = None

    def __bool__(self) -> bool:
        return self != Search()

    @functools.cached_property
    def _spellings(self) -> list[set[str]]:
        return [{tag, as_stored(tag)} for tag in self.tags]

    def finds(self, trace: Trace) -> bool:
        return (
            all(any(_is_tag(tag, each) for tag in trace.tags for each in wanted) for wanted in self._spellings)
            and (not self.outcomes or trace.outcome in self.outcomes)
            and (self.since is None or (trace.started or 0) >= self.since)
            and (self.trace_id is None or (trace.trace_id or "").startswith(self.trace_id))
        )


def _is_tag(tag: str, wanted: str) -> bool:
    return wanted in (tag, tag.partition("=")[0]) or fnmatchcase(tag, wanted)


def moment_of(text: str) -> float:
    """Seconds since the epoch, from an age or an ISO date. A time with no zone is local."""
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
        return time.time() - float(age[1]) * _SECONDS[age[2]]
    try:
        return datetime.datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise SymreplError(
            f"--since takes an age (30m, 2h, 7d, 1w) or a date (2026-12-24, 2026-12-24T09:30), not {text!r}."
        ) from None


def trace_id_of(text: str) -> str:
    """From an id, its beginning, or a whole `traceparent` header."""
    found = re.fullmatch(r"(?:0x|[0-9a-f]{2}-)?([0-9a-f]{4,32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?", text.strip().lower())
    if found is None:
        raise SymreplError(
            f"--trace-id takes an id's 32 hex digits, its first 4 or more, or a traceparent, not {text!r}."
        )
    return found[1]
