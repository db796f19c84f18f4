"""The seam through which an adapter brings a framework or HTTP client to the gate (docs/adapters.md)."""

from symrepl._engine.effects.actions import HUMAN, Action, Answer, aperform, perform
from symrepl._engine.effects.http import Exchange, HttpHead, aopen_exchange, open_exchange
from symrepl._engine.effects.lookups import reading, recalled, remember
from symrepl._engine.effects.requests import HttpRequest
from symrepl._engine.hooks.adapters import Adapter, when_imported, wrap
from symrepl._engine.record.run import describe_task
from symrepl._engine.scope import agent, in_run, muted, note, purpose, replaying

__all__ = [
    "HUMAN",
    "Action",
    "Adapter",
    "Answer",
    "Exchange",
    "HttpHead",
    "HttpRequest",
    "agent",
    "aopen_exchange",
    "aperform",
    "describe_task",
    "in_run",
    "muted",
    "note",
    "open_exchange",
    "perform",
    "purpose",
    "reading",
    "recalled",
    "remember",
    "replaying",
    "when_imported",
    "wrap",
]
