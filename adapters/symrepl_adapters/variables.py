"""What a tool did to a framework's shared variables, which must be done again where the tool does not run."""

import re
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def snapshot(variables: Any) -> dict[str, str]:
    return {key: _look(value) for key, value in variables.items()}


def _look(value: object) -> str:
    """Its repr, which shows a change inside a list or an object, and is the same for a copy."""
    try:
        return _ADDRESS.sub("", repr((value, getattr(value, "__dict__", None))))
    except Exception:  # As a database row's does once its session is closed. The function must run all the same.
        return type(value).__name__


def changes(variables: Any, before: dict[str, str]) -> dict[str, Any]:
    return {key: variables[key] for key, look in snapshot(variables).items() if look != before.get(key)}
