"""The seam through which an adapter brings a framework or HTTP client to the gate (docs/adapters.md)."""

from symrepl._base.http import HttpRequest
from symrepl._engine.effects.actions import HUMAN, Action, Answer, aperform, perform
from symrepl._engine.effects.http import MAX_BODY, Exchange, HttpHead, aopen_exchange, open_exchange
from symrepl._engine.effects.lookups import reading, recalled, remember
from symrepl._engine.hooks.adapters import Adapter, when_imported
from symrepl._engine.record.run import describe_task
from symrepl._engine.scope import agent, in_run, muted, note, purpose, replaying
from symrepl.adapter._methods import Block, Original, freeze, require_parameter, within, wrap
from symrepl.adapter._run import Recording, in_tool, per_run, recording

__all__ = [
    "HUMAN",
    "MAX_BODY",
    "Action",
    "Adapter",
    "Answer",
    "Block",
    "Exchange",
    "HttpHead",
    "HttpRequest",
    "Original",
    "Recording",
    "agent",
    "aopen_exchange",
    "aperform",
    "describe_task",
    "freeze",
    "in_run",
    "in_tool",
    "muted",
    "note",
    "open_exchange",
    "per_run",
    "perform",
    "purpose",
    "reading",
    "recalled",
    "recording",
    "remember",
    "replaying",
    "require_parameter",
    "when_imported",
    "within",
    "wrap",
]
