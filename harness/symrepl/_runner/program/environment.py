"""Making a process like the recorded one: a worker's for good, the user's own for a while."""

import asyncio
import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from dotenv import dotenv_values, find_dotenv

from symrepl._bundle.environment import MADE_UP_NAME, looks_secret
from symrepl._bundle.reader import Bundle
from symrepl._bundle.secrets import placeholder
from symrepl._engine.playback import sleeps
from symrepl._engine.record.setting import BASE_URL_VARIABLES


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
