"""`symrepl label`."""

from pathlib import Path

from symrepl._cli.output import emit, say, verdict
from symrepl._store import runs as _store


def label(bundle: Path, passed: bool, reason: str | None, as_json: bool) -> None:
    trace = _store.label(bundle, passed=passed, reason=reason)
    if as_json:
        emit({"id": trace.id, "outcome": trace.outcome, "reason": trace.reason})
    else:
        say(f"{trace.id} is now labelled ", verdict(trace.outcome), ".")
