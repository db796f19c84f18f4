"""From the pieces of one traced run to its trace."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from symrepl._base.errors import SymreplError
from symrepl._formats import conventions, outline
from symrepl._formats.calls import OpenCalls, error_in, run_of
from symrepl._formats.chat import final_answer
from symrepl._formats.messages import is_message, read_prompt, read_reply
from symrepl._formats.span_tree import Call, find_calls, in_tree_order, without_evaluators
from symrepl._formats.spans import Log, Piece, Span, Summary
from symrepl._formats.values import digest, first, parsed, without_answers, word, words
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


def build_trace(pieces: Sequence[Piece], format_name: str, source: str) -> Trace | None:
    """None where the spans hold no model or tool call."""
    exported = in_tree_order(_with_logs(pieces))
    if own := _own_export(exported, format_name, source):
        return own
    spans = without_evaluators(exported)
    calls = find_calls(spans)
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

    def add(self, call: Call) -> None:
        step = self._model_step(call) if call.step.kind == "model" else self._tool_step(call)
        started, ended = (None if at is None else at - self._began for at in (call.span.started, call.span.ended))
        self.steps.append(replace(step, index=len(self.steps), started=started, ended=ended))

    def _model_step(self, call: Call) -> Step:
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

    def _tool_step(self, call: Call) -> Step:
        step, call_id = replace(call.step, agent=call.agent), call.call_id
        # A span may be named `tools/call search` or `search.tool` for the tool `search`.
        names = (step.name, *filter(None, re.split(r"[ .:/]+", step.name)))
        if asked := next(filter(None, (self._open.answer(call_id, name) for name in names)), None):
            arguments = asked.call.arguments if step.arguments is None else step.arguments
            step, call_id = replace(step, agent=asked.agent or call.agent, arguments=arguments), asked.call.id
        if step.output is None and call_id:
            self._without_output[call_id] = len(self.steps)
        return step

    def _note_result(self, result: Message) -> None:
        """Where a tool has no span, or its span no output, the next prompt still shows what it returned."""
        error = result.text if result.is_error else error_in(result.text)
        if (at := self._without_output.pop(result.tool_call_id or "", None)) is not None:
            self.steps[at] = replace(self.steps[at], output=result.text, error=self.steps[at].error or error)
        elif asked := self._open.answer(result.tool_call_id, result.name):
            self.steps.append(
                replace(run_of(asked.call, result.text), index=len(self.steps), agent=asked.agent, error=error)
            )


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
