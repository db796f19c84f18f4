"""Finding a recorded program in the current project, and importing it without running it."""

import contextlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._bundle.records import Entry
from symrepl._engine.record.registry import ImportStopped, Registry
from symrepl._engine.record.run import Program
from symrepl._project.files import is_library

_MOVED = "If it has moved or been renamed, name it with --entry MODULE:FUNCTION, or add --recorded-code."


def named_entry(name: str) -> Entry | None:
    """From `MODULE:FUNCTION`, where the module may be written as its file's path. None for any other text."""
    module, _, function = name.rpartition(":")
    module = ".".join(Path(module.removesuffix(".py")).parts)
    return Entry(module=module, function=function) if function and all(module.split(".")) else None


def locate(entry: Entry) -> Path:
    """The entry's file under the working folder. A bundle is data, and can name nothing outside it."""
    project, relative = Path.cwd(), Path(*entry.module.split("."))
    candidates = [Path(entry.file)] if entry.file and not entry.as_module else []
    # `python -m` looks in the working folder first, but would find Python's own module before one in src.
    is_pythons = entry.as_module and entry.module.partition(".")[0] in sys.stdlib_module_names
    for root in [Path()] if is_pythons else [Path(), Path("src")]:
        candidates += [
            root / f"{relative}.py",
            root / relative / "__init__.py",
            root / relative / "__main__.py",
        ]
    for candidate in () if "\0" in f"{entry.module}{entry.file}" else candidates:
        file = (project / candidate).resolve()
        if file.is_relative_to(project) and not is_library(str(file)) and file.is_file():
            return file
    raise SymreplError(
        f"The run was recorded in {entry}, but there is no {candidates[0]} in {project}. Run this from the folder of "
        f"the recorded program. {_MOVED}"
    )


def _import_root(entry: Entry, file: Path) -> Path | None:
    """The folder from which the entry's module name leads to its file; None where it leads elsewhere."""
    parts = tuple(entry.module.split("."))
    is_package = file.stem in ("__init__", "__main__") and parts[-1] != file.stem
    packages = parts if is_package else parts[:-1]
    return file.parents[len(packages)] if file.parent.parts[1:][-len(packages) :] == packages or not packages else None


def in_notebook(entry: Entry) -> bool:
    return entry.module == "__main__" and entry.file is None


def load_function(entry: Entry) -> Program:
    assert entry.function is not None
    if in_notebook(entry):
        raise SymreplError(
            f"{entry.function} was defined in a notebook or at a prompt. Replay it there with symrepl.replay(bundle), "
            "or put it into a file and name it with --entry MODULE:FUNCTION."
        )
    file = locate(entry)
    moved = (
        f"The run was recorded in {entry}, but {entry.file or file.name} has no function of that name with "
        f"@symrepl.record. {_MOVED}"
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


def load_named(name: str) -> Callable[..., Any]:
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
