"""Making a worker's process like the recorded one."""

import os
import sys
import time

from dotenv import dotenv_values, find_dotenv

from symrepl._bundle.records import Setting
from symrepl._bundle.secrets import looks_secret, placeholder
from symrepl._engine.setting import BASE_URL_VARIABLES


def restore(setting: Setting, goes_live: bool) -> None:
    if sys.platform != "win32" and setting.timezone.isprintable():
        os.environ["TZ"] = setting.timezone
        time.tzset()
    # An SDK wants a key even where it will send nothing. A stand-in must not hide the one that `.env` holds.
    missing = [name for name in setting.secret_variables if _is_secret_name(name) and name not in os.environ]
    on_file = dotenv_values(find_dotenv(usecwd=True)) if missing else {}
    for name in missing:
        os.environ[name] = on_file.get(name) or placeholder(name)
    # Never for a fork: a bundle from someone else must not choose where the user's key is sent.
    if not goes_live:
        for name in BASE_URL_VARIABLES:
            if setting.base_urls.get(name, "\0").isprintable():
                os.environ.setdefault(name, setting.base_urls[name])


def _is_secret_name(name: str) -> bool:
    return name.replace("-", "_").isidentifier() and looks_secret(name)
