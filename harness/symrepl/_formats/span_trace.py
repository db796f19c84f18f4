"""From the spans of one traced run to its trace: finding its model and tool calls, and making steps of them."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from symrepl._base.errors import SymreplError
from symrepl._formats import conventions, outline
from symrepl._formats.conversation import OpenCalls, failure_of, final_answer, run_of
from symrepl._formats.messages import is_message, read_prompt, read_reply
from symrepl._formats.spans import Log, Piece, Span, Summary
from symrepl._formats.values import (
    agent_name,
    digest,
    first,
    parsed,
    without_answers,
    word,
    words,
)
from symrepl._providers.loose import mapping
from symrepl._trace import Json, Message, Prompts, Step, Trace

_NO_CONTENT = {
    "opentelemetry": (
        "The model calls hold no message content. Record again with "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true (SPAN_ONLY with the latest conventions), "
        "TRACELOOP_TRACE_CONTENT=true, or without OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS. "
        "Where content is sent as log events, export the logs into the same file."
    ),
    "langfuse": (
        "The generations hold no input or output. Fetch the whole trace from /api/public/traces/ID, "
        "and check that the program captures both."
    ),
}
_GRADED = "An evaluator's spans are left out, as they may hold the expected answer."
_FILLED_FROM_WRAPPER = ("arguments", "output", "error", "tools", "reply", "stop_reason", "usage")


@dataclass(slots=True, eq=False)
class _Call:
    """A model or tool call, as one span shows it."""

    span: Span
    agent: str | None
    step: Step
    prompt: tuple[Message, ...] = ()
    call_id: str = ""
    inner: list["_Call"] = field(default_factory=list)
    """The same call as lower layers saw it; several where they retried or looped."""

    def complete_from(self, other: "_Call") -> None:
        missing = (name for name in _FILLED_FROM_WRAPPER if getattr(self.step, name) in (None, ()))
        self.step = replace(self.step, **{name: getattr(other.step, name) for name in missing})
        self.prompt = self.prompt or other.prompt
        self.call_id = self.call_id or other.call_id


@dataclass(frozen=True, slots=True)
class _Scope:
    """What a span inherits from those above it."""

    agent: str = ""
    node: str = ""
    wrapper: _Call | None = None


def build_trace(pieces: Sequence[Piece], format_name: str, source: str) -> Trace | None:
    """None where the spans hold no model or tool call."""
    exported = _in_tree_order(_with_logs(pieces))
    if own := _own_export(exported, format_name, source):
        return own
    spans = _without_evaluators(exported)
    calls = _find_calls(spans)
    if not calls:
        return None
    began = min((span.started for span in spans if span.started is not None), default=None)
    timeline = _Timeline(began or 0)
    for call in calls:
        timeline.add(call)
    steps, root = timeline.steps, spans[0]
    summary = next((piece for piece in pieces if isinstance(piece, Summary)), Summary(trace_id=root.trace_id))
    # What a root that is itself a call holds is in its step already.
    outer = Span(trace_id="", id="") if any(call.span is root for call in calls) else root
    opening = next((call.prompt for call in calls if call.prompt), ())
    error = None if root.parent else conventions.error_of(root)
    given = without_answers(summary.input or conventions.input_of(outer))
    returned = without_answers(conventions.output_of(outer) if summary.output is None else summary.output)
    has_content = any(str(said) for call in calls for said in (*call.prompt, call.step.text))
    notes = [] if has_content else [_NO_CONTENT[format_name]]
    if len(spans) < len(exported):
        notes.append(_GRADED)
    return Trace(
        id=summary.trace_id or digest([(span.id, span.started) for span in spans]),
        source=source,
        steps=tuple(steps),
        format=format_name,
        task=_request(read_prompt(given)) or _request(opening),
        outcome="failed" if error and summary.outcome == "unknown" else summary.outcome,
        result=_result(returned, steps),
        error=error,
        conversation_id=summary.conversation_id
        or word(_anywhere(spans, "gen_ai.conversation.id", "session.id"))
        or None,
        tags=summary.tags or words(parsed(_anywhere(spans, "tag.tags", "langfuse.trace.tags"))),
        started=began,
        notes=tuple(notes),
    )


def _own_export(spans: Sequence[Span], format_name: str, source: str) -> Trace | None:
    """None also where a backend dropped a span or cut an attribute: the conventions still tell the rest."""
    outlines = [(span.attributes, mapping(parsed(span.attributes.get(outline.KEY)))) for span in spans]
    steps = {word(held.get("index")): (attributes, held.get("step")) for attributes, held in outlines if "step" in held}
    for attributes, held in outlines:
        if held.get("steps") == len(steps):
            with contextlib.suppress(SymreplError):
                in_order = (steps[str(index)] for index in range(len(steps)))
                return outline.restore((attributes, held.get("run")), in_order, format_name, source)
    return None


class _Timeline:
    """Numbers the calls, and joins each tool's run to the request for it."""

    def __init__(self, began: float) -> None:
        self.steps: list[Step] = []
        self._began = began
        self._prompts = Prompts()
        self._open = OpenCalls()
        self._without_output: dict[str, int] = {}

    def add(self, call: _Call) -> None:
        step = self._model_step(call) if call.step.kind == "model" else self._tool_step(call)
        started, ended = (None if at is None else at - self._began for at in (call.span.started, call.span.ended))
        self.steps.append(replace(step, index=len(self.steps), started=started, ended=ended))

    def _model_step(self, call: _Call) -> Step:
        prompt, new = self._prompts.add(call.prompt)
        # Only results after the prompt's last reply answer open calls: earlier ones may bear a reused id.
        last_reply = max((at for at, message in enumerate(new) if message.role == "assistant"), default=-1)
        for message in new[last_reply + 1 :]:
            if message.role == "tool":
                self._note_result(message)
        if call.step.reply:
            self._open.ask(call.step.reply.tool_calls, call.agent)
            for asked in call.step.reply.tool_calls:
                self._without_output.pop(asked.id, None)
        return replace(call.step, agent=call.agent, prompt=prompt if call.prompt else None, new_messages=new)

    def _tool_step(self, call: _Call) -> Step:
        step, call_id = replace(call.step, agent=call.agent), call.call_id
        # A span may be named `tools/call search` or `search.tool` for the tool `search`.
        names = (step.name, *filter(None, re.split(r"[ .:/]+", step.name)))
        if asked := next(filter(None, (self._open.answer(call_id, name, step.arguments) for name in names)), None):
            arguments = asked.call.arguments if step.arguments is None else step.arguments
            step, call_id = replace(step, agent=asked.agent or call.agent, arguments=arguments), asked.call.id
        if step.output is None and call_id:
            self._without_output[call_id] = len(self.steps)
        return step

    def _note_result(self, result: Message) -> None:
        """Where a tool has no span, or its span no output, the next prompt still shows what it returned."""
        if (at := self._without_output.pop(result.tool_call_id or "", None)) is not None:
            step = self.steps[at]
            self.steps[at] = replace(step, output=result.text, error=step.error or failure_of(result))
        elif asked := self._open.answer(result.tool_call_id, result.name):
            self.steps.append(replace(run_of(asked.call, result), index=len(self.steps), agent=asked.agent))


def _with_logs(pieces: Sequence[Piece]) -> list[Span]:
    """Also drops a span that was exported twice."""
    events = defaultdict(list)
    for log in pieces:
        if isinstance(log, Log):
            events[log.span_id].append(log.event)
    spans = {piece.id or at: piece for at, piece in enumerate(pieces) if isinstance(piece, Span)}
    return [replace(span, events=(*span.events, *events.pop(span.id, ()))) for span in spans.values()]


def _anywhere(spans: Sequence[Span], *keys: str) -> Json:
    return next(filter(None, (first(span.attributes, *keys) for span in spans)), None)


def _request(prompt: Sequence[Message]) -> str:
    """A trace is one turn of a conversation, so its task is the last thing that the user said."""
    return next((message.text for message in reversed(prompt) if message.role == "user" and message.text), "")


def _result(output: Json, steps: Sequence[Step]) -> Json:
    said = output[-1] if isinstance(output, list) and output else output
    if is_message(said) or first(mapping(said), "messages", "choices", "candidates"):
        reply = read_reply(said)
        return (reply and reply.text) or final_answer(steps)
    return final_answer(steps) if output is None else output


def _in_tree_order(spans: Sequence[Span]) -> list[Span]:
    """Parents before children. Spans whose parent is missing, or is their own descendant, are roots."""
    ids = {span.id for span in spans}
    by_start = sorted(spans, key=lambda span: span.started or 0)
    children = defaultdict(list)
    for span in by_start:
        children[span.parent].append(span)
    ordered: dict[int, Span] = {}
    for root in sorted(by_start, key=lambda span: span.parent in ids):
        stack = [root]
        while stack:
            span = stack.pop()
            if id(span) not in ordered:
                ordered[id(span)] = span
                stack += reversed(children.pop(span.id, []) if span.id else [])
    return list(ordered.values())


def _without_evaluators(spans: Sequence[Span]) -> list[Span]:
    """What grades a run is no part of it, and is often shown the expected answer. For spans in tree order."""
    kept, grading = [], set[str]()
    for span in spans:
        if conventions.kind_of(span) == "evaluator" or (span.parent and span.parent in grading):
            grading.add(span.id)
        else:
            kept.append(span)
    return kept


def _find_calls(spans: Sequence[Span]) -> list[_Call]:
    """One for each model or tool call, in start order, from spans in tree order."""
    calls = list(_calls(spans))
    for call in calls:
        if len(call.inner) == 1:
            call.inner[0].complete_from(call)
    innermost = sorted((call for call in calls if not call.inner), key=lambda call: call.span.started or 0)
    return list(_without_twins(innermost))


def _calls(spans: Sequence[Span]) -> Iterator[_Call]:
    kinds = [conventions.kind_of(span) for span in spans]
    models = {at: conventions.model_step(span) for at, span in enumerate(spans) if kinds[at] == "model"}
    # Older callbacks mark no tools: a span that bears the name of a tool that a model asked for is its run.
    unmarked_tools = {call.name for step in models.values() if step.reply for call in step.reply.tool_calls}
    unmarked_tools -= {conventions.tool_name(span) for at, span in enumerate(spans) if kinds[at] == "tool"}
    scopes: dict[str, _Scope] = {}
    for at, (span, kind) in enumerate(zip(spans, kinds, strict=True)):
        above = scopes.get(span.parent, _Scope()) if span.parent else _Scope()
        scope = _Scope(
            conventions.agent_of(span, kind) or above.agent,
            conventions.graph_node_of(span) or above.node,
            None if kind == "agent" else above.wrapper,
        )
        service = "" if span.service.startswith("unknown_service") else span.service
        agent = agent_name(scope.agent or scope.node or service) or None
        call = None
        if kind == "model":
            call = _Call(span, agent, models[at], conventions.prompt_of(span))
        elif kind == "tool" or (kind == "unmarked" and span.name and span.name in unmarked_tools):
            call = _Call(span, agent, conventions.tool_step(span), call_id=conventions.call_id_of(span))
        if call and scope.wrapper and _wraps(scope.wrapper, call):
            scope.wrapper.inner.append(call)
        scopes[span.id] = replace(scope, wrapper=call or scope.wrapper)
        if call:
            yield call


def _wraps(outer: _Call, inner: _Call) -> bool:
    if outer.step.kind != inner.step.kind:
        return False
    if inner.step.kind == "model":
        return True
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    return outer.step.name == inner.step.name


def _without_twins(calls: Sequence[_Call]) -> Iterator[_Call]:
    """Two instrumentations may each give one model call a span, side by side."""
    seen: dict[str, _Call] = {}
    for call in calls:
        response_id = word(call.span.attributes.get("gen_ai.response.id")) if call.step.kind == "model" else ""
        twin = seen.get(response_id) if response_id else None
        if twin and (call.span.started or 0) < (twin.span.ended or 0):
            twin.complete_from(call)
        else:
            seen[response_id] = call
            yield call
