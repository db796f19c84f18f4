"""Small made-up traces in other tools' formats."""

import json

QUESTION = "Où est la commande A-17?"


def asks(call_id, name="find_order", **arguments):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def returns(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def says(role, content):
    return {"role": role, "content": content}


def chat_log(run_id="c1", **fields):
    messages = [
        says("system", "Be brief."),
        says("user", QUESTION),
        asks("x", order="A-17"),
        returns("x", "shipped"),
        says("assistant", "It has shipped."),
    ]
    return {"id": run_id, "messages": messages, **fields}


def who_and_when(**fields):
    history = [
        says("human", QUESTION),
        says("Lead (thought)", "Ask the clerk."),
        says("Lead (-> Clerk)", "Find A-17."),
        {"role": "user", "name": "Clerk", "content": "It is lost.\nFINAL ANSWER: lost\nDone."},
    ]
    labels = {
        "ground_truth": "SECRET",
        "mistake_step": "3",
        "mistake_agent": "Clerk",
        "mistake_reason": "SECRET",
    }
    return {
        "question": QUESTION,
        "question_ID": "q1",
        "is_corrected": False,
        "history": history,
        **labels,
        **fields,
    }


def tau_bench(**fields):
    info = {"task": {"instruction": "SECRET", "actions": [{"name": "SECRET"}]}}
    return {"task_id": 0, "trial": 2, "reward": 1.0, "info": info, "traj": chat_log()["messages"], **fields}


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [typed(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def span(number, parent, attributes, name="span", **fields):
    """An OTLP span that starts `number` seconds into the run."""
    return {
        "traceId": "ab" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str((1_700_000_000 + number) * 10**9),
        "endTimeUnixNano": str((1_700_000_002 + number) * 10**9),
        "attributes": pairs(attributes),
        **fields,
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def genai_run():
    user = {"role": "user", "parts": [{"type": "text", "content": QUESTION}]}
    call = {"type": "tool_call", "id": "x", "name": "find_order", "arguments": {"order": "A-17"}}
    asked = {"role": "assistant", "parts": [call], "finish_reason": "tool_call"}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "x", "response": "shipped"}]}
    answer = {"role": "assistant", "parts": [{"type": "text", "content": "It has shipped."}]}
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "find_order"}]),
        "gen_ai.usage.input_tokens": 20,
        "gen_ai.usage.output_tokens": 5,
    }
    return otlp(
        span(4, 1, chat | {"gen_ai.input.messages": [user, asked, result], "gen_ai.output.messages": [answer]}),
        span(3, 1, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_order"}),
        span(
            2,
            1,
            chat | {"gen_ai.input.messages": json.dumps([user]), "gen_ai.output.messages": json.dumps([asked])},
        ),
        span(
            1,
            0,
            {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": "clerk",
                "gen_ai.conversation.id": "talk",
            },
        ),
    )


def jaeger_run():
    def jaeger_span(number, references, tags):
        return {
            "traceID": "t1",
            "spanID": f"s{number}",
            "operationName": "clerk",
            "references": references,
            "startTime": (1_700_000_000 + number) * 10**6,
            "duration": 500_000,
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
        }

    under = [{"refType": "CHILD_OF", "spanID": "s1"}]
    asked = {
        "llm.request.type": "chat",
        "gen_ai.prompt.0.role": "system",
        "gen_ai.prompt.0.content": "Be brief.",
        "gen_ai.prompt.1.role": "user",
        "gen_ai.prompt.1.content": QUESTION,
    }
    call = {
        "tool_calls.0.id": "x",
        "tool_calls.0.name": "find_order",
        "tool_calls.0.arguments": '{"order": "A-17"}',
    }
    later = {f"gen_ai.prompt.2.{key}": value for key, value in (call | {"role": "assistant"}).items()}
    later |= {f"gen_ai.prompt.3.{key}": value for key, value in returns("x", "shipped").items()}
    spans = [
        jaeger_span(1, [], {"traceloop.span.kind": "agent"}),
        jaeger_span(2, under, asked | {f"gen_ai.completion.0.{key}": value for key, value in call.items()}),
        jaeger_span(3, under, asked | later | {"gen_ai.completion.0.content": "It has shipped."}),
    ]
    return {"data": [{"traceID": "t1", "spans": spans}]}


def langfuse_run():
    def observation(number, kind, name, given=None, got=None):
        return {
            "id": f"o{number}",
            "traceId": "t1",
            "parentObservationId": "o1" if number > 1 else None,
            "type": kind,
            "name": name,
            "startTime": f"2026-01-01T00:00:0{number}Z",
            "input": given,
            "output": got,
        }

    messages = chat_log()["messages"]
    observations = [
        observation(4, "GENERATION", "chat", json.dumps({"messages": messages[:4]}), "It has shipped."),
        observation(1, "AGENT", "clerk"),
        observation(3, "SPAN", "find_order", {"order": "A-17"}, '"shipped"'),
        observation(2, "GENERATION", "chat", messages[:2], {"choices": [{"message": messages[2]}]}),
    ]
    scores = [{"name": "success", "value": 0, "comment": "SECRET"}]
    trace = {"id": "t1", "sessionId": "talk", "tags": ["shop"], "scores": scores}
    return {"trace": trace, "observations": observations}


def atif_run(**fields):
    call = {"tool_call_id": "x", "function_name": "find_order", "arguments": {"order": "A-17"}}
    steps = [
        {"source": "system", "message": "Be brief."},
        {"source": "user", "message": [{"type": "text", "text": QUESTION}]},
        {
            "source": "agent",
            "message": "",
            "tool_calls": [call],
            "observation": {"results": [{"source_call_id": "x", "content": "shipped"}]},
        },
        {
            "source": "agent",
            "message": "It has shipped.",
            "metrics": {"prompt_tokens": 9, "completion_tokens": 1},
        },
    ]
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": "s1",
        "agent": {"name": "clerk"},
        "steps": steps,
        **fields,
    }


def swe_agent_run():
    history = [
        says("system", "Be brief.") | {"agent": "main"},
        says("user", "An example.") | {"is_demo": True},
        says("user", "Fix the typo."),
        asks("x", "edit", line=4) | {"action": "edit 4"},
    ]
    turns = [
        {"action": "edit 4\n", "observation": "Done.", "response": "", "state": "{}"},
        {"action": "submit now", "observation": "diff", "response": "Finished.", "state": {}},
    ]
    return {
        "trajectory": turns,
        "history": history,
        "info": {"exit_status": "submitted", "submission": "diff"},
    }


EVERY_FORMAT = (
    chat_log,
    who_and_when,
    tau_bench,
    genai_run,
    jaeger_run,
    langfuse_run,
    atif_run,
    swe_agent_run,
)
