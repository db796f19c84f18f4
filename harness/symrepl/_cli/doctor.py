"""`symrepl doctor`."""

import contextlib
import sys

from rich.table import Column
from rich.text import Text

from symrepl._cli.options import AsJson
from symrepl._cli.output import emit, err, say, table
from symrepl._setup.doctor import checkups

_STYLES = {"ok": "green", "absent": "dim", "broken": "red"}


def doctor(as_json: AsJson = False) -> int:
    """symrepl doctor"""
    with err.status("Importing each framework"), contextlib.redirect_stdout(sys.stderr):
        found = list(checkups())
    broken = [each for each in found if each.status == "broken"]
    if as_json:
        emit({"checks": found})
    else:
        table(
            ["what", "status", "version", Column(overflow="fold")],
            (
                [each.name, Text(each.status, _STYLES.get(each.status, "yellow")), each.version or "", each.detail]
                for each in found
            ),
        )
        optional = [each for each in found if each.fix and each not in broken]
        say("\nTo mend:" if broken else "\nNothing is broken.")
        for each in broken:
            say(f"  {each.name}: {each.fix}")
        for each in optional:
            say(f"  If you need {each.name}: {each.fix}")
    return int(bool(broken))
