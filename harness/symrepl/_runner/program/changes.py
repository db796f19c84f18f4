"""How this process differs from the one that recorded a bundle. Of variables, only names are told."""

import os
import platform
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from symrepl._bundle.reader import Bundle
from symrepl._engine.hooks.adapters import version_of
from symrepl._engine.plan import Divergence
from symrepl._engine.record.setting import commit_here
from symrepl._runner.program.checkouts import changed_files, full_commit

_MOST_NAMES = 8
# These differ between any two shells or machines, and say nothing of the program.
_INCIDENTAL = re.compile(
    r"_.*|(SYMREPL|SSH|XDG|TERM|TMUX|LC|LS|LESS|DBUS|VSCODE|CONDA|VIRTUAL_ENV|PYTEST|KUBERNETES|SUDO)(_.*)?"
    r"|PYTHON.*|TZ|(OLD)?PWD|SHLVL|SHELL|HOME|HOSTNAME|USER|LOGNAME|MAIL|DISPLAY|COLORTERM|EDITOR|PAGER|COLUMNS|LINES"
)


def with_changes_since(bundle: Bundle, divergence: Divergence, more: Iterable[str]) -> Divergence:
    recorded, changes = bundle.header.setting.commit, []
    now, known = recorded and commit_here(), recorded and full_commit(recorded)
    if recorded and now not in (recorded, known or recorded):
        absent = "" if known else " (not in this repository)"
        changes.append(f"the commit was {recorded[:12]}{absent}, and is {now[:12] if now else 'unknown'}")
    if files := changed_files(known) if known else []:
        changes.append(f"files that differ from the recorded commit: {_listed(files)}")
    return replace(divergence, changes=(*changes, *_beside_the_code(bundle), *more), code_changed=bool(files))


def _beside_the_code(bundle: Bundle) -> Iterator[str]:
    setting = bundle.header.setting
    if setting.python and setting.python != platform.python_version():
        yield f"Python was {setting.python}, and is {platform.python_version()}"
    for package, recorded in bundle.about.packages.items():
        if re.fullmatch(r"\w[\w.-]*", package) and (now := version_of(package)) != recorded:
            yield f"{package} was {recorded}, and is {now or 'not installed'}"
    if setting.variables:
        then, here = (
            {name for name in names if not _INCIDENTAL.fullmatch(name)} for names in (setting.variables, os.environ)
        )
        if then - here:
            yield f"variables that were set, and are not now: {_listed(then - here)}"
        if here - then:
            yield f"variables that are set now, and were not: {_listed(here - then)}"


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = len(ordered) - _MOST_NAMES
    return ", ".join(ordered[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
