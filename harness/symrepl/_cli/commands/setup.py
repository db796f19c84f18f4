"""Trying symrepl out, and checking its installation."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from symrepl._base.defaults import TRIALS
from symrepl._cli.options import AsJson

commands = Typer()


@commands.command()
def demo(
    live: Annotated[bool, Option("--live", help="Run the trials afresh on your model.")] = False,
    model: Annotated[str | None, Option(metavar="PROVIDER:NAME", help="With --live; else SYMREPL_MODEL.")] = None,
    trials: Annotated[int, Option(help="With --live: trials in each arm.")] = TRIALS,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the program and its bundles here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a real model's failure and the trials that proved its repair. No key, no network."""
    from symrepl._cli.demo import demo

    raise Exit(demo(live, model, trials, out, as_json))


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Say which frameworks symrepl can freeze here, and how to mend what it cannot."""
    from symrepl._cli.doctor import doctor

    raise Exit(doctor(as_json))
