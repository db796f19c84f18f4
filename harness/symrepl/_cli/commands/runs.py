"""Recording runs and looking at them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.errors import SymreplError
from symrepl._cli.options import AsJson, OneBundle, WholeConversation

commands = Typer()


class Outcome(StrEnum):
    passed = "passed"
    failed = "failed"
    unknown = "unknown"
    incomplete = "incomplete"


@commands.command(context_settings={"allow_interspersed_args": False})
def record(
    command: Annotated[
        list[str] | None, Argument(metavar="SCRIPT ARG", help="What you would give to python.", show_default=False)
    ] = None,
    module: Annotated[bool, Option("-m", help="SCRIPT is a module, as in python -m.")] = False,
    check: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="Called with what the script printed, and its arguments."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record a script with no edit to it. symrepl's own options come before the script."""
    from symrepl._cli.record import record

    raise Exit(record(command or [], module, check, as_json))


@commands.command()
def show(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH", help="Bundles, other traces or folders. With none, the recorded runs."),
    ] = None,
    step: Annotated[int | None, Option(metavar="N", help="Print this step in full.")] = None,
    tag: Annotated[
        list[str] | None,
        Option("--tag", metavar="TAG", help="Only runs with this tag, key or pattern. Repeatable: all must fit."),
    ] = None,
    outcome: Annotated[list[Outcome] | None, Option(help="Only runs that ended so. Repeatable.")] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="Only runs since 2h, 7d or 2026-12-24T09:30.")] = None,
    trace_id: Annotated[str | None, Option(metavar="ID", help="Only runs in this OpenTelemetry trace.")] = None,
    conversation: WholeConversation = False,
    as_json: AsJson = False,
) -> None:
    """List runs, or the steps of one run."""
    from symrepl._cli.searching import Search, moment_of, trace_id_of
    from symrepl._cli.show import show, show_conversations

    search = Search(
        tags=tuple(tag or ()),
        outcomes=tuple(outcome or ()),
        since=None if since is None else moment_of(since),
        trace_id=None if trace_id is None else trace_id_of(trace_id),
    )
    raise Exit((show_conversations if conversation else show)(paths or [], step, as_json, search))


@commands.command()
def diff(
    a: Annotated[Path, Argument(help="A run.")],
    b: Annotated[Path, Argument(help="Another, such as a fork of it.")],
    as_json: AsJson = False,
) -> None:
    """Compare two runs from their first difference."""
    from symrepl._cli.diff import diff

    diff(a, b, as_json)


@commands.command()
def label(
    bundle: OneBundle,
    passed: Annotated[bool, Option("--passed", help="The run was right.")] = False,
    failed: Annotated[bool, Option("--failed", help="The run was wrong.")] = False,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add an outcome that was learnt after the run."""
    from symrepl._cli.label import label

    if passed == failed:
        raise SymreplError("Give one of --passed and --failed.")
    label(bundle, passed, reason, as_json)
