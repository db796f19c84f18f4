"""The vocabulary of all the rest: traces, steps and messages."""

from symrepl._trace.messages import History, Json, Message, Role, ToolCall, ToolSpec, Usage, as_text
from symrepl._trace.model import Effect, Kind, Origin, Outcome, Parent, Step, Trace
from symrepl._trace.prompts import Prompts

__all__ = [
    "Effect",
    "History",
    "Json",
    "Kind",
    "Message",
    "Origin",
    "Outcome",
    "Parent",
    "Prompts",
    "Role",
    "Step",
    "ToolCall",
    "ToolSpec",
    "Trace",
    "Usage",
    "as_text",
]
