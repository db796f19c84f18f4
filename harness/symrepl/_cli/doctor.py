"""`symrepl doctor`."""

import contextlib
import sys

from rich.text import Text

from symrepl._cli.output import emit, err, say, table
from symrepl._doctor import checkups

_STYLES = {"ok": "green", "absent": "dim", "broken": "red"}


def doctor(as_json: bool) -> int:
    with err.status("Importing each framework"), contextlib.redirect_stdout(sys.stderr):
        found = list(checkups())
    if as_json:
        emit({"checks": found})
    else:
        table(
            ["what", "status", "version", ""],
            (
                [each.name, Text(each.status, _STYLES.get(each.status, "yellow")), each.version or "", each.detail]
                for each in found
            ),
        )
        fixes = [each for each in found if each.fix]
        say("\nTo mend:" if fixes else "\nNothing needs mending.")
        for each in fixes:
            say(f"  {each.name}: {each.fix}")
    return int(any(each.status == "broken" for each in found))
