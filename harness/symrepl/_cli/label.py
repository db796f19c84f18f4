"""`symrepl label`."""

from typing import Annotated

from typer import Option

from symrepl._base.errors import SymreplError
from symrepl._cli.options import AsJson, OneBundle
from symrepl._cli.output import emit, say, verdict
from symrepl._store import runs


def label(
    bundle: OneBundle,
    passed: Annotated[bool, Option("--passed", help="The run was right.")] = False,
    failed: Annotated[bool, Option("--failed", help="The run was wrong.")] = False,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why.")] = None,
    as_json: AsJson = False,
) -> None:
    """symrepl label 4f3d1e --failed --reason 'It named the wrong city.'"""
    if passed == failed:
        raise SymreplError("Give one of --passed and --failed.")
    trace = runs.label(bundle, passed=passed, reason=reason)
    if as_json:
        emit({"id": trace.id, "outcome": trace.outcome, "reason": trace.reason})
    else:
        say(f"{trace.id} is now labelled ", verdict(trace.outcome), ".")
