"""Reading JSON of any shape: a value of the wrong type counts as absent."""

import json
from typing import TypeAlias

from symrepl._trace import Json

Document: TypeAlias = dict[str, Json]
"""A JSON object."""


def mapping(value: Json) -> Document:
    return value if isinstance(value, dict) else {}


def sequence(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def mappings(value: Json) -> list[Document]:
    """The objects in a list; a lone object counts as a list of one."""
    return [value] if isinstance(value, dict) else [v for v in sequence(value) if isinstance(v, dict)]


def string(value: Json) -> str:
    return value if isinstance(value, str) else ""


def count(value: Json) -> int:
    return value if type(value) is int and value > 0 else 0


def kind(value: Json) -> str:
    """An object's `type`."""
    return string(mapping(value).get("type"))


def identifier(value: Json) -> str:
    """Some logs number their tool calls."""
    return str(value) if type(value) is int else string(value)


def parsed(text: str) -> Json:
    """The value that the text spells, or the text where it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
