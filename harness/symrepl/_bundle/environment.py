"""The process's variables, and which of them hold secrets."""

import functools
import os
import re
from collections.abc import Mapping

from symrepl._bundle.credentials import credentials_in

_WORD = r"(?:(?:^|[_-])(?:(?:api)?key|token|secret|passw(?:or)?d|pass|passphrase|credentials?|authorization)|[_-]pwd)"
_SECRET_NAME = re.compile(rf"{_WORD}(?:$|[_-])|password$", re.IGNORECASE)
MADE_UP_NAME = re.compile(r".*_SECRET_[0-9A-F]{4,}")
"""What a placeholder calls a secret that came from no variable."""
_LONG_SECRET_NAME = re.compile(r"\w+_(?:PAT|AUTH|COOKIE|JWT|BEARER|SIGNATURE)")
_POINTER_NAME = re.compile(r"[_-](?:file|path|dir|sock|url|name|type|prefix|limit)$", re.IGNORECASE)
WEBHOOK_NAME = re.compile(r"(?=\w*URL$|(?!\w*(?:SECRET|KEY|TOKEN|PASS)))(?:\w*_)?(?:WEB)?HOOK(?:_\w+)?")
"""A variable whose address is itself the key."""


def looks_secret(name: str) -> bool:
    """Whether a variable, header or parameter of this name holds a secret."""
    is_variables = WEBHOOK_NAME.fullmatch(name) or _LONG_SECRET_NAME.fullmatch(name)
    return bool(is_variables or (_SECRET_NAME.search(name) and not _POINTER_NAME.search(name)))


_variable_looks_secret = functools.lru_cache(maxsize=4096)(looks_secret)


class Environment:
    """The variables as they stood at one time."""

    _latest: "Environment | None" = None

    def __init__(self) -> None:
        self._raw = dict(_raw_variables())
        variables = {name: os.environ.get(name, "") for name in os.environ}  # Another thread may remove one.
        self.names = tuple(variables)
        self.secrets = {name: value for name, value in variables.items() if _holds_secret(name, value)}
        addresses = [value for value in variables.values() if "://" in value or ";" in value or " password=" in value]
        self.embedded = [found.value for found in credentials_in(addresses) if not found.value.isalpha()]
        """The passwords inside connection strings, such as `DATABASE_URL`."""

    @classmethod
    def now(cls) -> "Environment":
        """The program may load `.env` at any time. Comparing the raw table is far cheaper than decoding it."""
        if cls._latest is None or cls._latest._raw != _raw_variables():
            cls._latest = cls()
        return cls._latest


def _raw_variables() -> Mapping[object, object]:
    return getattr(os.environ, "_data", os.environ)  # type: ignore[arg-type]


def _holds_secret(name: str, value: str) -> bool:
    """A long number is a secret as `DB_PASSWORD`, and not as `TOKEN_LIFETIME` or `CACHE_KEY`."""
    if not _variable_looks_secret(name):
        return False
    if WEBHOOK_NAME.fullmatch(name):
        return "://" in value
    if _LONG_SECRET_NAME.fullmatch(name) and not _SECRET_NAME.search(name):  # A short one is a mode, such as `basic`.
        return len(value) >= 16
    digits = r"\d{0,7}" if re.search(r"(?i)(?:passw(?:or)?d|_pass|_pwd|secret|api_?key)$", name) else r"\d*"
    is_switch = re.fullmatch(rf"(?i){digits}|true|false|yes|no", value) and not MADE_UP_NAME.fullmatch(name)
    return not is_switch
