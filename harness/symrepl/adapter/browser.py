"""What the shipped Playwright and WebSurfer adapters need beyond `symrepl.adapter`. It may change in any release."""

from symrepl._engine.effects.browser import BrowserCall, Browsing, Observed, ServedTool, browsing
from symrepl._engine.effects.traffic import REFUSED, WebExchange, WebReply

__all__ = [
    "REFUSED",
    "BrowserCall",
    "Browsing",
    "Observed",
    "ServedTool",
    "WebExchange",
    "WebReply",
    "browsing",
]
