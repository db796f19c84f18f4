"""From an entry to something that can be run and judged."""

import pkgutil
from dataclasses import replace

from symrepl._bundle.records import Entry
from symrepl._engine.run import Program
from symrepl._runner.entry import load_check, load_function, locate
from symrepl._runner.scripts import run_script

JUDGE = Entry(module="symrepl._diagnose.judges", function="judge")
_OWN_ENTRIES = (JUDGE,)
"""symrepl's own recorded functions. Nothing else outside the user's project is ever started."""


def load_program(entry: Entry, check: str | None) -> Program:
    """`check` replaces the program's own."""
    if entry in _OWN_ENTRIES:
        program = Program(function=pkgutil.resolve_name(str(entry)), entry=entry)
    elif entry.function is not None:
        program = load_function(entry)
    else:
        file = locate(entry)
        # A script that gets to its end has exited with 0, which passes.
        program = Program(function=lambda *argv: run_script(entry, file, *argv), entry=entry, check=lambda *_: True)
    check = check or entry.check
    return replace(program, check=load_check(check)) if check else program
