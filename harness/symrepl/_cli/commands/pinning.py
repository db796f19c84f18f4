"""Keeping a run as a regression test."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._cli.options import Allow, AsJson, Check, OneBundle

commands = Typer()


@commands.command()
def pin(
    bundle: OneBundle,
    expect: Annotated[str | None, Option(metavar="TEXT", help="What a right result holds.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The test's file; by default a new one in tests/.")] = None,
    allow: Allow = None,
    check: Check = None,
    as_json: AsJson = False,
) -> None:
    """Write a pytest test that is red until this run's fault is mended."""
    from symrepl._cli.pin import pin
    from symrepl._fork.limits import Limits

    pin(bundle, out, expect, Limits.of(allow or (), check, MAX_CALLS, MAX_TOKENS, TIMEOUT), as_json)
