"""Chat logs, with messages in OpenAI's form."""

from symrepl._export.transcript import outline_for, present, tools_of, transcript
from symrepl._formats import outline
from symrepl._providers.apis.openai_chat import write_message
from symrepl._trace import Json, Trace


def chat_record(trace: Trace) -> Json:
    messages = [
        write_message(entry.message, entry.step.agent if entry.step and entry.message.role == "assistant" else None)
        for entry in transcript(trace)
    ]
    record = {
        "id": trace.id,
        "task_id": trace.task_id,
        "conversation_id": trace.conversation_id,
        "success": {"passed": True, "failed": False}.get(trace.outcome),
        "tags": list(trace.tags),
        "tools": tools_of(trace),
    }
    record = present(record) | {"messages": messages}
    return record | {outline.KEY: outline_for(record, trace, len(messages))}
