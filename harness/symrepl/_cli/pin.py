"""`symrepl pin`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from symrepl._bundle.reader import read_bundle
from symrepl._cli.limits import SPENDING, limit_options
from symrepl._cli.options import AsJson, OneBundle
from symrepl._cli.output import emit, say, short
from symrepl._export.scrub.records import TAG_OF_COPY
from symrepl._fork.limits import Limits
from symrepl._pytest import pin as _pin
from symrepl._store.runs import path_of

_STATES = {
    "red": "It is red: today's code still does what this run did. After your fix, it goes live once.",
    "green": "It is green, and goes live only once the code no longer does what this run did.",
    "moved-on": "Today's code already differs from the recording, so the test's first run goes live from there.",
}


def pin(
    bundle: OneBundle,
    *,
    expect: Annotated[str | None, Option(metavar="TEXT", help="What a right result holds.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The test's file; by default a new one in tests/.")] = None,
    limits: Annotated[Limits, limit_options("", without=SPENDING)],
    as_json: AsJson = False,
) -> None:
    """symrepl pin 4f3d1e --expect Porto"""
    recorded = read_bundle(path_of(bundle))
    pinned = _pin.pin(recorded, out, expect, limits)
    if as_json:
        emit(pinned)
        return
    say(f"Wrote {short(pinned.test)} and {short(pinned.bundle)}.")
    if pinned.state_folder is not None:
        say(f"The test needs {short(pinned.state_folder)}, which holds all of its state, unscrubbed.", style="yellow")
    say(_STATES[pinned.state])
    say(f"To run it: pytest {shlex.quote(short(pinned.test))}")
    if TAG_OF_COPY not in recorded.about.tags:
        say("The bundle holds the run's text in full: see `symrepl export --scrub` before you commit it.", style="dim")
