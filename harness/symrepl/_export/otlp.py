"""OpenTelemetry's JSON encoding, with the attributes of the GenAI conventions."""

import hashlib
import json
from collections.abc import Iterator

from symrepl._export.transcript import present
from symrepl._formats import outline
from symrepl._trace import Json, Message, Step, Trace, as_text

_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
_MAKERS = {"gpt-": "openai", "claude": "anthropic", "gemini": "gcp.gen_ai", "mistral": "mistral_ai"}


def export_request(trace: Trace) -> Json:
    """A span for the run, and under it one for each step."""
    steps = zip(trace.steps, outline.step_outlines(trace), strict=True)
    spans = [_run_span(trace), *(_step_span(trace, step, held) for step, held in steps)]
    resource = {"attributes": _attributes({"service.name": trace.entry or "symrepl"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "symrepl"}, "spans": spans}]}]}


def _run_span(trace: Trace) -> Json:
    facts = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.conversation.id": trace.conversation_id,
        "gen_ai.input.messages": _json([_message(Message("user", trace.task))]),
        "gen_ai.output.messages": _json([_message(Message("assistant", as_text(trace.result)))]),
        "symrepl.run.id": trace.id,
        "symrepl.run.outcome": trace.outcome,
    }
    facts[outline.KEY] = _json(
        {"run": outline.pointing_into(facts, outline.run_outline(trace)), "steps": len(trace.steps)}
    )
    ended = max((step.ended or step.started or 0 for step in trace.steps), default=0)
    error = trace.error or ("The run failed." if trace.outcome == "failed" else None)
    name = f"invoke_workflow {trace.entry or ''}".strip()
    return _span(trace, "run", (0, ended), error) | {"name": name, "kind": _INTERNAL, "attributes": _attributes(facts)}


def _step_span(trace: Trace, step: Step, held: Json) -> Json:
    facts = present({"gen_ai.agent.name": step.agent, **_facts(step), "error.type": step.error and "_OTHER"})
    facts[outline.KEY] = _json({"index": step.index, "step": outline.pointing_into(facts, held)})
    times = (step.started or 0, step.ended or step.started or 0)
    return _span(trace, str(step.index), times, step.error) | {
        "parentSpanId": _id(trace.id, "run", 8),
        "name": f"{facts.get('gen_ai.operation.name', step.kind)} {step.name}".strip(),
        "kind": _CLIENT if step.kind == "model" else _INTERNAL,
        "attributes": _attributes(facts),
    }


def _facts(step: Step) -> dict[str, Json]:
    if step.kind not in ("model", "message"):
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": step.name or step.kind,
            "gen_ai.tool.call.arguments": as_text(step.arguments),
            "gen_ai.tool.call.result": as_text(step.output),
        }
    reply = step.reply and [_message(step.reply) | {"finish_reason": step.stop_reason or "stop"}]
    tools = [
        {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
        for t in step.tools
    ]
    return {
        "gen_ai.operation.name": "chat" if step.reply is None or step.reply.role == "assistant" else None,
        "gen_ai.provider.name": step.provider or _maker_of(step),
        "gen_ai.request.model": step.name,
        "gen_ai.input.messages": _json([_message(message) for message in step.prompt or ()]),
        "gen_ai.output.messages": _json(reply),
        "gen_ai.tool.definitions": _json(tools),
        "gen_ai.usage.input_tokens": step.usage and step.usage.input_tokens,
        "gen_ai.usage.output_tokens": step.usage and step.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": step.usage and step.usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": step.usage and step.usage.cache_write_tokens,
    }


def _maker_of(step: Step) -> str | None:
    """An imported log may name only the model."""
    makers = (maker for start, maker in _MAKERS.items() if step.name.rpartition("/")[2].startswith(start))
    return next(makers, None) if step.kind == "model" else None


def _message(message: Message) -> dict[str, Json]:
    return {"role": message.role, "parts": list(_parts(message))} | present({"name": message.name})


def _parts(message: Message) -> Iterator[Json]:
    if message.thinking:
        yield {"type": "reasoning", "content": message.thinking}
    if message.role == "tool":
        yield {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
    elif message.text:
        yield {"type": "text", "content": message.text}
    for url in message.images:
        kind, inline, content = url.removeprefix("data:").partition(";base64,")
        source = {"type": "blob", "mime_type": kind, "content": content} if inline else {"type": "uri", "uri": url}
        yield source | {"modality": "image"}
    for call in message.tool_calls:
        yield {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}


def _span(trace: Trace, key: str, times: tuple[float, float], error: str | None) -> dict[str, Json]:
    started, ended = (str(round(((trace.started or 0) + moment) * 1e6) * 1000) for moment in times)
    return {
        "traceId": _id(trace.id, "trace", 16),
        "spanId": _id(trace.id, key, 8),
        "startTimeUnixNano": started,
        "endTimeUnixNano": ended,
        "status": {"code": _ERROR, "message": error} if error else {},
    }


def _id(run: str, key: str, size: int) -> str:
    """The same on each export, so that a backend can tell a run that it has already."""
    return hashlib.blake2b(ascii((run, key)).encode(), digest_size=size).hexdigest()


def _json(value: Json) -> str | None:
    return json.dumps(value, ensure_ascii=False) if value else None


def _attributes(facts: dict[str, Json]) -> list[Json]:
    return [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in present(facts).items()
    ]
