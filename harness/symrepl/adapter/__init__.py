"""The seam through which an adapter brings a framework or HTTP client to the gate (docs/adapters.md)."""

from symrepl._base.http import HttpRequest
from symrepl._engine.effects.actions import HUMAN, Action, Answer, aperform, perform
from symrepl._engine.effects.http import MAX_BODY, STREAMED, Exchange, HttpHead, aopen_exchange, open_exchange
from symrepl._engine.effects.lookups import reading, recalled, remember
from symrepl._engine.hooks.adapters import Adapter, when_imported
from symrepl._engine.record.run import describe_task
from symrepl._engine.record.script_result import describe_result
from symrepl._engine.scope import agent, in_run, muted, note, purpose, replaying
from symrepl.adapter._methods import Block, Original, freeze, require_parameter, take_result, within, wrap
from symrepl.adapter._run import Recording, delegation, in_tool, per_run, predates, recording, storable
from symrepl.adapter._shadow import Shadow
from symrepl.adapter._store_call import StoreCall

__all__ = [
    "HUMAN",
    "MAX_BODY",
    "STREAMED",
    "Action",
    "Adapter",
    "Answer",
    "Block",
    "Exchange",
    "HttpHead",
    "HttpRequest",
    "Original",
    "Recording",
    "Shadow",
    "StoreCall",
    "agent",
    "aopen_exchange",
    "aperform",
    "delegation",
    "describe_result",
    "describe_task",
    "freeze",
    "in_run",
    "in_tool",
    "muted",
    "note",
    "open_exchange",
    "per_run",
    "perform",
    "predates",
    "purpose",
    "reading",
    "recalled",
    "recording",
    "remember",
    "replaying",
    "require_parameter",
    "storable",
    "take_result",
    "when_imported",
    "within",
    "wrap",
]
