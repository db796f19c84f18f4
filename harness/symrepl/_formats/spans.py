"""A span, in one form for every tracing backend."""

from dataclasses import dataclass, field

from symrepl._formats.values import Fields
from symrepl._trace import Json, Outcome


@dataclass(frozen=True, slots=True)
class Event:
    """Something that a span noted while it ran, such as a message or an exception."""

    name: str
    attributes: Fields


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """One timed operation of a traced program."""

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
