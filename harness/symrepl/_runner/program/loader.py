"""From an entry to a program that can be run and judged: a function, or a whole script, whose result is its output."""

import contextlib
import functools
import inspect
import runpy
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import Entry
from symrepl._engine.hooks.entropy import ImportClock, real_time
from symrepl._engine.plan import Plan
from symrepl._engine.record.arguments import signature_of
from symrepl._engine.record.decorators import recordable_of
from symrepl._engine.record.run import Program
from symrepl._engine.record.setting import entry_of
from symrepl._project.files import is_library
from symrepl._runner.own_functions import own_entry, own_function
from symrepl._runner.program.entry import load_check, load_function, load_named, locate, named_entry

JUDGE, ADVISER, INSIGHTS, CONTEXT, RESAMPLE = map(own_entry, ("judge", "advise", "insights", "context", "resample"))


def load_program(entry: Entry, check: str | None) -> Program:
    """`check` replaces the program's own."""
    if function := own_function(entry):
        program = Program(function=function, entry=entry)
    elif entry.function is not None:
        program = load_function(entry)
    else:
        file = locate(entry)
        # A script that gets to its end has exited with 0, which passes.
        program = Program(function=lambda *argv: run_script(entry, file, *argv), entry=entry, check=lambda *_: True)
    return _judged_by(program, check or entry.check)


def recorded_program(bundle: Bundle, plan: Plan, function: Callable[..., Any] | None = None) -> Program:
    """What a replay or fork runs: `function`, else the plan's entry, else the bundle's."""
    entry = bundle.header.entry
    ImportClock.shift = bundle.header.setting.clock - real_time()
    try:
        if function is None and plan.entry is None:
            program = replace(load_program(replace(entry, check=None), None), entry=entry)
        else:
            program = program_of(function or load_named(str(plan.entry)), entry)
        if plan.check or entry.check is None:
            return _judged_by(program, plan.check)
        if check := _projects_check(entry.check):
            return replace(program, check=check)
        if plan.forks or plan.judged:
            raise SymreplError(
                f"The bundle names the check {entry.check}, which is not this project's own, and a bundle can start "
                f"nothing else. If you trust it, add --check {entry.check}."
            )
        return program
    finally:
        ImportClock.shift = 0.0


def _projects_check(name: str) -> Callable[..., Any] | None:
    """None also for what a module of the project has only imported, such as `app:system`."""
    if (entry := named_entry(name)) is None:
        return None
    try:
        locate(entry)
    except SymreplError:
        return None
    check = load_check(name)
    home = str(getattr(getattr(check, "func", check), "__module__", None))
    file = getattr(sys.modules.get(home), "__file__", None)
    is_own = file and not is_library(file) and Path(file).resolve().is_relative_to(Path.cwd())
    return check if is_own or home.startswith("symrepl.checks") else None


def program_of(function: Callable[..., Any], entry: Entry) -> Program:
    """What a bound method or a `partial` holds already takes the place of those arguments."""
    given: dict[str, object] = {}
    if isinstance(function, functools.partial):
        bound = signature_of(function.func).bind_partial(*function.args).arguments
        given, function = dict(bound) | function.keywords, function.func
    if inspect.ismethod(function) and recordable_of(function):
        given[next(iter(signature_of(function.__func__).parameters))] = function.__self__
    if recordable := recordable_of(function):
        program = recordable.program
        return supplied(replace(program, entry=entry_of(recordable.module, program.entry.function)), given)
    return supplied(Program(function=function, entry=entry), given)


def supplied(program: Program, given: Mapping[str, object]) -> Program:
    """With these arguments left out of its bundles, and taken from here."""
    factories = {name: functools.partial(given.__getitem__, name) for name in given}
    return replace(program, supply={**program.supply, **factories})


def _judged_by(program: Program, check: str | None) -> Program:
    return replace(program, check=load_check(check)) if check else program


class _Tee:
    """A stream that keeps what is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.written: list[str] = []

    def write(self, text: str) -> int:
        self.written.append(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _joining_threads() -> Iterator[None]:
    """A script ends with the last of its own threads. A library's may wait for the interpreter's exit."""
    earlier = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - earlier:
        target = getattr(thread, "_target", None) or type(thread)
        if not thread.daemon and getattr(target, "__module__", None) == "__main__":
            thread.join()


def run_script(entry: Entry, file: Path, *argv: str) -> str:
    """As `python FILE` or `python -m MODULE` would. An exit status other than 0 is raised."""
    tee = _Tee(sys.stdout)
    sys.argv = [entry.file or str(file), *argv]
    try:
        with contextlib.redirect_stdout(tee), _joining_threads():
            if entry.as_module:
                sys.path.insert(0, str(Path.cwd()))
                runpy.run_module(entry.module, run_name="__main__", alter_sys=True)
            else:
                sys.path.insert(0, str(file.parent))
                runpy.run_path(str(file), run_name="__main__")
    except SystemExit as exit:
        if exit.code not in (None, 0):
            raise
    return "".join(tee.written)
