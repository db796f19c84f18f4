"""The Agent Trajectory Interchange Format."""

import contextlib
from datetime import UTC, datetime

from symrepl._export.transcript import Entry, outline_for, present, tools_of, transcript
from symrepl._formats import outline
from symrepl._trace import Json, Trace


def trajectory(trace: Trace) -> Json:
    entries: list[Json] = []
    askers: dict[str | None, Json] = {}
    for entry in transcript(trace):
        message = entry.message
        if message.role == "tool":
            if (asker := askers.get(message.tool_call_id)) is None:  # A log may lack the call, or its id.
                entries.append({"step_id": len(entries) + 1, "source": "system", "message": ""})
            results = (asker or entries[-1]).setdefault("observation", {"results": []})["results"]
            results.append(present({"source_call_id": asker and message.tool_call_id}) | {"content": message.text})
        else:
            entries.append({"step_id": len(entries) + 1, **_entry(entry, trace)})
            askers |= dict.fromkeys((call.id for call in message.tool_calls), entries[-1])
    agents = list(dict.fromkeys(filter(None, (step.agent for step in trace.steps if step.kind == "model"))))
    agent = {"name": agents[0] if len(agents) == 1 else trace.entry or "team", "version": trace.commit or "unknown"}
    document = {
        "schema_version": "ATIF-v1.7",
        "session_id": trace.conversation_id or trace.id,
        "trajectory_id": trace.id,
        "agent": present({**agent, "tool_definitions": tools_of(trace)}),
        "steps": entries,
    }
    return document | {"extra": {outline.KEY: outline_for(document, trace, len(entries))}}


def _entry(entry: Entry, trace: Trace) -> dict[str, Json]:
    message, step = entry.message, entry.step
    fields: dict[str, Json] = {"source": "agent" if message.role == "assistant" else message.role}
    fields["message"] = message.text
    if step and trace.started and step.started is not None:
        with contextlib.suppress(ValueError, OverflowError, OSError):  # Another tool's times may be no dates.
            fields["timestamp"] = datetime.fromtimestamp(trace.started + step.started, UTC).isoformat()
    if message.role != "assistant":
        return fields
    calls = [
        {
            "tool_call_id": call.id,
            "function_name": call.name,
            "arguments": call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments},
        }
        for call in message.tool_calls
    ]
    fields |= present({"tool_calls": calls, "reasoning_content": message.thinking})
    if step is None:
        return fields | {"llm_call_count": 0}
    usage = step.usage and {
        "prompt_tokens": step.usage.input_tokens,
        "completion_tokens": step.usage.output_tokens,
        "cached_tokens": step.usage.cached_tokens,
    }
    return fields | present({"model_name": step.name, "metrics": usage, "extra": step.agent and {"agent": step.agent}})
