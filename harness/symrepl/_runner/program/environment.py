"""The environment of a recorded run: putting it back, and saying how this one differs or what it lacks."""

import asyncio
import contextlib
import os
import platform
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dotenv import dotenv_values, find_dotenv

from symrepl._base.terms import Json
from symrepl._base.text import one_line
from symrepl._bundle.environment import MADE_UP_NAME, looks_secret
from symrepl._bundle.reader import Bundle
from symrepl._bundle.secrets import placeholder, unnamed
from symrepl._bundle.values import plain
from symrepl._engine.hooks.adapters import version_of
from symrepl._engine.plan import Divergence
from symrepl._engine.playback import sleeps
from symrepl._engine.record.setting import BASE_URL_VARIABLES, commit_here
from symrepl._runner.program.checkouts import changed_files, full_commit

_WORDS_BEFORE = 4
_MOST_NAMES = 8
# These differ between any two shells or machines, and say nothing of the program.
_INCIDENTAL = re.compile(
    r"_.*|(SYMREPL|SSH|XDG|TERM|TMUX|LC|LS|LESS|DBUS|VSCODE|CONDA|VIRTUAL_ENV|PYTEST|KUBERNETES|SUDO)(_.*)?"
    r"|PYTHON.*|TZ|(OLD)?PWD|SHLVL|SHELL|HOME|HOSTNAME|USER|LOGNAME|MAIL|DISPLAY|COLORTERM|EDITOR|PAGER|COLUMNS|LINES"
)


def restore(bundle: Bundle, goes_live: bool) -> None:
    setting = bundle.header.setting
    if sys.platform != "win32" and setting.timezone.isprintable():
        os.environ["TZ"] = setting.timezone
        time.tzset()
    # An SDK wants a key even where it will send nothing. A stand-in must not hide the one that `.env` holds.
    missing = [name for name in setting.secret_variables if _is_secret_name(name) and name not in os.environ]
    hidden = [name for name in bundle.about.redacted if MADE_UP_NAME.fullmatch(name) and name not in os.environ]
    on_file = dotenv_values(find_dotenv(usecwd=True)) if missing or hidden else {}
    os.environ.update({name: value for name in hidden if (value := on_file.get(name))})
    for name in missing:
        os.environ[name] = on_file.get(name) or placeholder(name)
    # Never for a fork: a bundle from someone else must not choose where the user's key is sent.
    if not goes_live:
        for name in BASE_URL_VARIABLES:
            if setting.base_urls.get(name, "\0").isprintable():
                os.environ.setdefault(name, setting.base_urls[name])


class _Borrowers:
    """The replays that are running in this process. The last one to end puts everything back."""

    lock = threading.Lock()
    count = 0
    undo = contextlib.ExitStack()


@contextlib.contextmanager
def borrowed(bundle: Bundle, goes_live: bool) -> Iterator[None]:
    undo = _Borrowers.undo
    with _Borrowers.lock:
        before = dict(os.environ)
        restore(bundle, goes_live)
        for name in (name for name, value in os.environ.items() if before.get(name) != value):
            undo.callback(_put_back, name, before.get(name))
        if _Borrowers.count == 0:
            undo.callback(setattr, time, "sleep", time.sleep)
            undo.callback(setattr, asyncio, "sleep", asyncio.sleep)
            sleeps.install()
        _Borrowers.count += 1
    try:
        yield
    finally:
        with _Borrowers.lock:
            _Borrowers.count -= 1
            if _Borrowers.count == 0:
                undo.close()


def _put_back(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
    if name == "TZ" and sys.platform != "win32":
        time.tzset()


def _is_secret_name(name: str) -> bool:
    return name.replace("-", "_").isidentifier() and looks_secret(name)


def with_places(message: str, bundle: Bundle) -> str:
    """With a line for each made-up variable that it names, which says where that secret first stood."""
    words = set(re.findall(r"\w+", message))
    wanted = [name for name in bundle.about.redacted if name in words and MADE_UP_NAME.fullmatch(name)]
    lines: dict[str, str] = {}
    for place, text in _texts_of(bundle) if wanted else ():
        for name in (name for name in wanted if name not in lines and placeholder(name) in text):
            before = " ".join(unnamed(text.partition(placeholder(name))[0]).split()[-_WORDS_BEFORE:])
            lines[name] = f"  {name}: {one_line(place)}" + (f', after "{one_line(before, 80)}"' if before else "")
    return "\n".join([message, *lines.values()])


def _texts_of(bundle: Bundle) -> Iterator[tuple[str, str]]:
    """Each with its place, in the order of the run."""
    yield from _fields("the run's args", plain(list(bundle.header.args)))
    yield from _fields("the run's kwargs", plain(dict(bundle.header.kwargs)))
    for call in bundle.calls:
        request, target = call.request, call.begin.request.target
        where = request.name if call.step is None else f"step {call.step} ({request.name})"
        yield from _fields(f"{where}, url", target and target.url)
        yield from _fields(f"{where}, input", plain(request.body))
        yield from _fields(f"{where}, output", call.end and plain(call.end.result.output))


def _fields(place: str, value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield place, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _fields(f"{place}[{key}]" if isinstance(key, int) else f"{place}.{key}", item)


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
