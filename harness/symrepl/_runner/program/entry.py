"""What an entry names: a file of the project, or one of symrepl's own functions. Nothing else is ever started."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._bundle.records import Entry
from symrepl._project.files import is_library

MOVED = "If it has moved or been renamed, name it with --entry MODULE:FUNCTION, or add --recorded-code."
_HOMES = {
    "judge": "symrepl._diagnose.judges:judge",
    "advise": "symrepl._repair.advice:advise",
    "insights": "symrepl._insights.analyst:consult",
    "context": "symrepl._context.analyst:consult",
    "resample": "symrepl._fork.single_call:ask",
}
"""symrepl's own recorded functions, by the names that bundles know them by. A function may move; its name stays."""

_NAMES_IN_0_2 = {
    "symrepl._diagnose.judges:judge": "judge",
    "symrepl._repair.advice:advise": "advise",
    "symrepl._insights.analyst:consult": "insights",
    "symrepl._context.consulting:consult": "context",
    "symrepl._experiment.resampling:ask": "resample",
}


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
        f"the recorded program. {MOVED}"
    )


def in_notebook(entry: Entry) -> bool:
    return entry.module == "__main__" and entry.file is None


def own_entry(name: str) -> Entry:
    """The entry under which to record the function that `_HOMES` lists by this name."""
    return Entry(module="symrepl", function=name)


def own_function(entry: Entry) -> Callable[..., Any] | None:
    name = entry.function if entry.module == "symrepl" else _NAMES_IN_0_2.get(str(entry))
    return pkgutil.resolve_name(_HOMES[name]) if name in _HOMES else None
