"""From an entry to a program that can be run and judged. Its module is imported, and nothing in it goes live."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import Entry
from symrepl._engine.hooks.entropy import ImportClock, real_time
from symrepl._engine.plan import Plan
from symrepl._engine.record.arguments import signature_of
from symrepl._engine.record.decorators import recordable_of
from symrepl._engine.record.registry import ImportStopped, Registry
from symrepl._engine.record.run import Program
from symrepl._engine.record.setting import entry_of
from symrepl._project.files import is_library
from symrepl._runner.program.entry import MOVED, in_notebook, locate, named_entry, own_function
from symrepl._runner.program.script import run_script


def load_program(entry: Entry, check: str | None) -> Program:
    """`check` replaces the program's own."""
    if function := own_function(entry):
        program = Program(function=function, entry=entry)
    elif entry.function is not None:
        program = _load_function(entry)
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
            program = program_of(function or _load_named(str(plan.entry)), entry)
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


def _load_function(entry: Entry) -> Program:
    assert entry.function is not None
    if in_notebook(entry):
        raise SymreplError(
            f"{entry.function} was defined in a notebook or at a prompt. Replay it there with symrepl.replay(bundle), "
            "or put it into a file and name it with --entry MODULE:FUNCTION."
        )
    file = locate(entry)
    moved = (
        f"The run was recorded in {entry}, but {entry.file or file.name} has no function of that name with "
        f"@symrepl.record. {MOVED}"
    )
    # Importing runs code, so first make sure that this can be the file.
    if not re.search(rb"symrepl|record\w*\s*\(|[@=] ?[\w.]*record|record\w* as ", file.read_bytes()):
        raise SymreplError(moved)
    stopped_by = import_entry(entry, file)
    recordable = Registry.functions.get((entry.module, entry.function))
    if recordable is not None:
        return replace(recordable.program, entry=entry)
    if "<locals>" in entry.function:
        raise SymreplError(
            f"{entry} is defined inside another function. Pass it as symrepl.replay(bundle, fn=…), or define it at "
            "the top of its module and name it with --entry MODULE:FUNCTION."
        )
    if stopped_by:
        raise SymreplError(
            f"On import, {file.name} {stopped_by} before it defines {entry.function}, and a replay lets nothing run "
            'live. Put that call under `if __name__ == "__main__":`.'
        )
    raise SymreplError(moved)


def _load_named(name: str) -> Callable[..., Any]:
    """The user's own choice of function, which needs no `@record`."""
    if (entry := named_entry(name)) is None:
        raise SymreplError(f"--entry takes MODULE:FUNCTION, such as app:answer or app:Agent.answer, not {name!r}.")
    try:
        file = locate(entry)
    except SymreplError:
        raise SymreplError(f"--entry names the module {entry.module}, which is not in {Path.cwd()}.") from None
    import_entry(entry, file)
    found: object = sys.modules.get(entry.module)
    for part in str(entry.function).split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise SymreplError(f"{file.name} has no function {entry.function}. --entry takes MODULE:FUNCTION.")
    return found


def load_check(name: str) -> Callable[..., Any]:
    if (entry := named_entry(name)) is None:
        raise SymreplError(f"--check takes MODULE:FUNCTION, such as checks:is_right, not {name!r}.")
    module, attribute = entry.module, str(entry.function)
    sys.path.append(str(Path.cwd()))
    with _importing(f"the check's module {module}"):
        importlib.import_module(module)
    check = getattr(sys.modules.get(module), attribute, None)
    if not callable(check):
        raise SymreplError(f"The module {module} has no function {attribute}. --check takes MODULE:FUNCTION.")
    return check  # type: ignore[no-any-return]


def import_entry(entry: Entry, file: Path) -> str | None:
    """Returns what the file was about to do, if its import had to be stopped there."""
    name, root = entry.module, _import_root(entry, file)
    sys.path[:0] = [str(root or file.parent), str(Path.cwd())]
    with _importing(file.name) as stopped_by:
        package = name.rpartition(".")[0]
        if package and root:
            importlib.import_module(package)
        if getattr(sys.modules.get(name), "__file__", None) != str(file):
            spec = importlib.util.spec_from_file_location(name, file)
            if spec is None or spec.loader is None:
                raise SymreplError(f"{file.name} is not a Python file, so {name} cannot be imported from it.")
            module: ModuleType = importlib.util.module_from_spec(spec)
            sys.modules[name] = module
            sys.argv = [str(file)]
            spec.loader.exec_module(module)
    return next(iter(stopped_by), None)


@contextlib.contextmanager
def _importing(what: str) -> Iterator[list[str]]:
    stopped_by: list[str] = []
    Registry.importing = True
    try:
        yield stopped_by
    except ImportStopped as stop:
        stopped_by.append(str(stop))
    except SymreplError:
        raise
    except (Exception, SystemExit) as error:
        raise SymreplError(
            f"Importing {what} raised {type(error).__name__}: {error}. It must import here, offline, with the packages "
            'and variables that it had when recorded; put script code under `if __name__ == "__main__":`.'
        ) from None
    finally:
        Registry.importing = False


def _import_root(entry: Entry, file: Path) -> Path | None:
    """The folder from which the entry's module name leads to its file; None where it leads elsewhere."""
    parts = tuple(entry.module.split("."))
    is_package = file.stem in ("__init__", "__main__") and parts[-1] != file.stem
    packages = parts if is_package else parts[:-1]
    return file.parents[len(packages)] if file.parent.parts[1:][-len(packages) :] == packages or not packages else None
