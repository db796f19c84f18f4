"""A run as every analysis sees it, whether symrepl recorded it or another tool did."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from symrepl._base.terms import Effect, Json, Origin, Outcome, Parent, as_text
from symrepl._trace.messages import History, Message, ToolSpec, Usage

Kind = Literal["model", "tool", "code", "human", "message"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One model call, tool call, code run or human answer; in an imported log, one message."""

    index: int
    kind: Kind
    agent: str | None = None
    name: str = ""
    """The model's or tool's name."""
    purpose: str | None = None
    """What the framework asked the model for, such as "progress ledger"."""
    arguments: Json = None
    """What a tool, code or human step was given."""
    output: Json = None
    """A tool's value. For a model or message step, the text of `reply` with its tool calls."""
    error: str | None = None
    finished: bool = True
    effect: Effect | None = None
    """What the program declared of a tool."""
    changes: tuple[str, ...] = ()
    """What it did to the declared state, such as "refunds: 1 row added"."""
    browser: tuple[str, ...] = ()
    """A browser's actions, then its requests other than reads, inside the step or since the step before.

    The last step also has those that came after it, each beginning with "then".
    """

    prompt: History | None = None
    """Everything that a model step was shown."""
    new_messages: tuple[Message, ...] = ()
    """The end of `prompt` that does not repeat the start of an earlier step's prompt."""
    tools: tuple[ToolSpec, ...] = ()
    reply: Message | None = None
    """A model step's answer, or a message step's message."""
    provider: str | None = None
    """Who served a model step, by its name in OpenTelemetry's conventions."""
    stop_reason: str | None = None
    usage: Usage | None = None
    hint: str | None = None

    started: float | None = None
    """Seconds since the run began."""
    ended: float | None = None
    anchor: bool = False
    """Whether a fork can start here."""
    origin: Origin = "live"

    @property
    def input(self) -> Json:
        """A model step's messages as plain data; any other step's arguments."""
        if self.prompt is None:
            return self.arguments
        return [_plain(message) for message in self.prompt]

    @property
    def text(self) -> str:
        """What the step produced, as a person would read it."""
        return as_text(self.output) or self.error or ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    """One run. It never holds an expected answer, or a label that says where the fault is."""

    id: str
    source: str
    steps: tuple[Step, ...] = field(repr=False)
    format: str = "bundle"
    task: str = ""
    """What the run was asked to do."""
    outcome: Outcome = "unknown"
    result: Json = None
    error: str | None = None
    reason: str | None = None
    """Why the run passed or failed, in the words of its check or of the person who labelled it."""
    task_id: str | None = None
    conversation_id: str | None = None
    tags: tuple[str, ...] = ()
    started: float | None = None
    """Seconds since the epoch."""
    parent: Parent | None = None
    entry: str | None = None
    """The recorded function, as `module:name`, or script."""
    commit: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What a reader should know: a value that could not be stored, content that the exporter left out."""
    changes: tuple[str, ...] | None = None
    """How the declared state ended, against how it began. None where the run kept none."""
    trace_id: str | None = None
    """Of the OpenTelemetry span in which a recorded run began."""
    opinion: str | None = None
    """Where a model decided the outcome: which one, and why."""

    def _repr_html_(self) -> str:
        """What a notebook shows. The viewer is found by name, as it is built on this module."""
        return str(importlib.import_module("symrepl._viewer.standalone").as_frame(self))


def _plain(message: Message) -> dict[str, Json]:
    calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    optional = {
        "name": message.name,
        "tool_calls": calls,
        "tool_call_id": message.tool_call_id,
        "images": list(message.images),
    }
    return {"role": message.role, "content": message.text} | {k: v for k, v in optional.items() if v}
