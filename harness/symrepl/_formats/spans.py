"""A span, in one form for every tracing backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from symrepl._formats.values import Fields
from symrepl._trace import Json, Outcome


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    attributes: Fields


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    trace_id: str
    id: str
    parent: str = ""
    name: str = ""
    service: str = ""
    started: float | None = None
    ended: float | None = None
    attributes: Fields = field(default_factory=dict)
    """Under the names of the OpenTelemetry conventions, whatever the backend calls them."""
    events: tuple[Event, ...] = ()
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Log:
    """An event that was exported apart from its span."""

    trace_id: str
    span_id: str
    event: Event


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """What a backend knows of a whole trace."""

    trace_id: str
    input: Json = None
    output: Json = None
    outcome: Outcome = "unknown"
    conversation_id: str | None = None
    tags: tuple[str, ...] = ()


Piece = Span | Log | Summary
"""The pieces of one trace may lie anywhere in a file."""


def nested(attributes: Fields, name: str) -> Json:
    """An attribute's value, put together again where it was flattened to `name.0.role` and the like."""
    tree: dict[str, Json] = {}
    for key, value in attributes.items():
        if key.startswith(name + "."):
            *path, leaf = key[len(name) + 1 :].split(".", maxsplit=16)
            branch = tree
            for part in path:
                if not isinstance(branch.get(part), _Branch):
                    branch[part] = _Branch()
                branch = branch[part]
            branch[leaf] = value
    flattened = _with_lists(tree)
    return flattened if isinstance(flattened, list) else attributes.get(name)


class _Branch(dict[str, Json]):
    """Made by `nested`, unlike an attribute's own value, which must not be changed."""


def _with_lists(tree: Mapping[str, Json]) -> Json:
    values = {key: _with_lists(value) if isinstance(value, _Branch) else value for key, value in tree.items()}
    positions = sorted((key for key in values if key.isdecimal()), key=lambda key: (len(key), key))
    return [values[key] for key in positions] if positions else values
