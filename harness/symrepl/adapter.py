"""The seam through which an adapter brings a framework or HTTP client to the gate (docs/adapters.md)."""

from symrepl._engine.actions import HUMAN, Action, Answer, aperform, perform
from symrepl._engine.adapters import Adapter, when_imported, wrap
from symrepl._engine.browsing import BrowserCall, Browsing, Observed, ServedTool, browsing
from symrepl._engine.http import Exchange, HttpHead, aopen_exchange, open_exchange
from symrepl._engine.readings import reading, recalled, remember
from symrepl._engine.requests import HttpRequest
from symrepl._engine.scope import agent, in_run, muted, purpose, replaying
from symrepl._engine.traffic import REFUSED, WebExchange, WebReply

__all__ = [
    "HUMAN",
    "REFUSED",
    "Action",
    "Adapter",
    "Answer",
    "BrowserCall",
    "Browsing",
    "Exchange",
    "HttpHead",
    "HttpRequest",
    "Observed",
    "ServedTool",
    "WebExchange",
    "WebReply",
    "agent",
    "aopen_exchange",
    "aperform",
    "browsing",
    "in_run",
    "muted",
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
