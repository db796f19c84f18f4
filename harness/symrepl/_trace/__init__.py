"""The vocabulary of all the rest: traces, steps and messages."""

from symrepl._base.terms import Effect, Json, Origin, Outcome, Parent, as_text
from symrepl._trace.messages import History, Message, Prompts, Role, ToolCall, ToolSpec, Usage
from symrepl._trace.model import Kind, Step, Trace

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
