"""`symrepl record`."""

import sys
from typing import Annotated

from typer import Argument, Option

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._cli.options import AsJson
from symrepl._cli.output import command, counted, emit, err, say, short, verdict
from symrepl._cli.reruns import show_notes
from symrepl._runner.script_recorder import record_script, script_entry
from symrepl._runner.trust import trust


def record(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="SCRIPT ARG", help="What you would give to python, after symrepl's own options.", show_default=False
        ),
    ] = None,
    as_module: Annotated[bool, Option("-m", help="SCRIPT is a module, as in python -m.")] = False,
    check: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Called with what the script printed, and its arguments.")
    ] = None,
    state: Annotated[
        list[str] | None, Option(metavar="PATH", help="A database, file or folder for trials to copy. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> int:
    """symrepl record app.py 'Where is order 1187?'"""
    if not words:
        raise SymreplError(
            "Name what to record: `symrepl record script.py ARG...` or `symrepl record -m module ARG...`."
        )
    recorded = record_script(
        script_entry(words[0], as_module, check), words[1:], sys.stderr.fileno() if as_json else None, state or ()
    )
    bundle = read_bundle(recorded.bundle)
    trust(bundle)
    show_notes([to_trace(bundle)])
    if as_json:
        facts = {
            "id": bundle.header.id,
            "bundle": bundle.path,
            "outcome": bundle.outcome,
            "step_count": len(bundle.steps),
        }
        emit(facts | {"exit_status": recorded.status})
    else:
        by = "" if check else " by its exit status"
        say(
            verdict(bundle.outcome),
            f"{by}: {counted(len(bundle.steps), 'step')} recorded in {short(bundle.path)}",
            to=err,
        )
        say("To repeat it offline: ", command("replay", bundle.path), to=err)
    return int(recorded.status != 0)  # 2 stays the mark of bad usage.
