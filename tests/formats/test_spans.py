import base64
import json

import pytest

from support.trace_samples import (
    QUESTION,
    atif_run,
    genai_run,
    jaeger_run,
    langfuse_run,
    otlp,
    pairs,
    span,
    swe_agent_run,
)
from symrepl._base.errors import SymreplError

CHAT = {"gen_ai.operation.name": "chat"}


def spans_of(export):
    return export["resourceSpans"][0]["scopeSpans"][0]["spans"]


def tempo_run():
    spans = spans_of(genai_run())
    for one in spans:
        for key in ("traceId", "spanId", "parentSpanId"):
            one[key] = base64.b64encode(bytes.fromhex(one[key])).decode()
    return {"batches": [{"instrumentationLibrarySpans": [{"spans": spans}]}]}


def openinference_run():
    asked = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.content": "Be brief.",
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.contents.0.message_content.type": "text",
        "llm.input_messages.1.message.contents.0.message_content.text": QUESTION,
    }
    call = {
        "role": "assistant",
        "tool_calls.0.tool_call.id": "x",
        "tool_calls.0.tool_call.function.name": "find_order",
        "tool_calls.0.tool_call.function.arguments": '{"order": "A-17"}',
    }
    result = {"role": "tool", "tool_call_id": "x", "content": "shipped"}
    later = {f"llm.input_messages.{at}.message.{k}": v for at, m in [(2, call), (3, result)] for k, v in m.items()}
    return otlp(
        span(1, 0, {"openinference.span.kind": "AGENT"}, name="clerk"),
        span(2, 1, asked | {f"llm.output_messages.0.message.{key}": value for key, value in call.items()}),
        span(3, 1, {"openinference.span.kind": "TOOL", "tool.name": "find_order", "output.value": "shipped"}),
        span(4, 1, asked | later | {"output.value": "It has shipped."}),
        span(5, 1, {"openinference.span.kind": "EMBEDDING", "llm.model_name": "vectors"}),
    )


def log_events_run():
    call = {"id": "x", "function": {"name": "find_order", "arguments": '{"order": "A-17"}'}}
    opening = [("system.message", {"content": "Be brief."}), ("user.message", {"content": QUESTION})]
    bodies = {
        2: [*opening, ("choice", {"index": 0, "message": {"tool_calls": [call]}})],
        3: [
            *opening,
            ("assistant.message", {"tool_calls": [call]}),
            ("tool.message", {"id": "x", "content": "shipped"}),
            ("choice", {"index": 0, "message": {"content": "It has shipped."}}),
        ],
    }
    logs = [
        {
            "traceId": "ab" * 16,
            "spanId": f"{at:016x}",
            "eventName": f"gen_ai.{name}",
            "body": {"kvlistValue": {"values": pairs(body)}},
        }
        for at, events in bodies.items()
        for name, body in events
    ]
    spans = otlp(span(1, 0, {"gen_ai.agent.name": "clerk"}), span(2, 1, CHAT), span(3, 1, CHAT))
    return spans | {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}


@pytest.mark.parametrize(
    "run", [genai_run, tempo_run, openinference_run, log_events_run, jaeger_run, langfuse_run, atif_run]
)
def test_one_run_reads_alike_from_every_exporter(read_one, run):
    trace = read_one(run())
    assert [(step.index, step.kind, step.agent, step.text) for step in trace.steps] == [
        (0, "model", "clerk", 'find_order({"order": "A-17"})'),
        (1, "tool", "clerk", "shipped"),
        (2, "model", "clerk", "It has shipped."),
    ]
    _, tool, last = trace.steps
    assert (tool.name, tool.arguments) == ("find_order", {"order": "A-17"})
    assert [message.role for message in last.prompt] == ["system", "user", "assistant", "tool"]
    assert [str(message) for message in last.new_messages] == ['find_order({"order": "A-17"})', "shipped"]
    assert (trace.task, trace.result, trace.notes) == (QUESTION, "It has shipped.", ())


def test_spans_give_times_usage_and_offered_tools(read_one):
    trace = read_one(genai_run())
    step = trace.steps[0]
    assert (trace.id, trace.started, trace.conversation_id) == ("ab" * 16, 1_700_000_001, "talk")
    assert (step.name, step.started, step.ended, step.usage.total, step.stop_reason) == (
        "small",
        1,
        3,
        25,
        "tool_call",
    )
    assert [tool.name for tool in step.tools] == ["find_order"]
    assert read_one(tempo_run()).id == trace.id


def test_trace_may_be_spread_over_lines_among_other_traffic(read_one):
    spans = spans_of(genai_run())
    health_check = span(9, 0, {"http.method": "GET"}, traceId="cd" * 16)
    trace = read_one(otlp(health_check), *map(otlp, spans), otlp(spans[0]))
    assert [step.kind for step in trace.steps] == ["model", "tool", "model"]


def test_call_wrapped_in_several_spans_is_one_step(read_one):
    tool = {"gen_ai.tool.name": "find_order"}
    twin = CHAT | {"gen_ai.response.id": "r1"}
    trace = read_one(
        otlp(
            span(1, 0, CHAT | {"gen_ai.prompt": "Hi."}),
            span(2, 1, {"http.method": "POST"}),
            span(3, 2, CHAT | {"gen_ai.completion": "Hello."}),
            span(4, 1, tool | {"gen_ai.tool.call.result": "[]"}),
            span(5, 4, tool),
            span(6, 0, twin),
            span(7, 0, twin | {"gen_ai.completion": "Bye."}),
        )
    )
    assert [(step.kind, step.output) for step in trace.steps] == [
        ("model", "Hello."),
        ("tool", []),
        ("model", "Bye."),
    ]
    assert trace.steps[0].input == [{"role": "user", "content": "Hi."}]


def test_agent_inside_a_tool_has_its_own_steps(read_one):
    trace = read_one(
        otlp(
            span(1, 0, {"gen_ai.operation.name": "invoke_agent"}, name="invoke_agent lead"),
            span(2, 1, CHAT),
            span(3, 2, {"gen_ai.operation.name": "execute_tool"}, name="execute_tool delegate"),
            span(4, 3, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}),
            span(5, 4, CHAT),
            span(6, 1, CHAT),
        )
    )
    assert [(step.kind, step.agent) for step in trace.steps] == [
        ("model", "lead"),
        ("tool", "lead"),
        ("model", "clerk"),
        ("model", "lead"),
    ]


def test_exception_fails_the_step_and_at_the_root_the_run(read_one):
    raised = {
        "name": "exception",
        "attributes": pairs({"exception.type": "Timeout", "exception.message": "30 s"}),
    }
    trace = read_one(
        otlp(
            span(1, 0, {}, status={"code": "STATUS_CODE_ERROR", "message": "gave up"}),
            span(2, 1, CHAT, status={"code": 2}, events=[raised]),
        )
    )
    assert (trace.outcome, trace.error, trace.steps[0].error) == ("failed", "gave up", "Timeout: 30 s")


def test_trace_without_content_says_how_to_capture_it(read_one):
    (note,) = read_one(otlp(span(1, 0, CHAT))).notes
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in note


def test_export_without_model_calls_says_so(read_one):
    with pytest.raises(SymreplError, match="no span is a model or tool call"):
        read_one(otlp(span(1, 0, {"http.method": "GET"})))


def test_console_exporter_prints_one_document_for_each_span(read_one):
    printed = [
        {
            "name": "chat",
            "context": {"trace_id": "0xab", "span_id": f"0x0{at}"},
            "start_time": f"2026-01-01T00:00:0{at}.000000Z",
            "attributes": CHAT | {"gen_ai.completion": text},
        }
        for at, text in [(2, "Second."), (1, "First.")]
    ]
    trace = read_one("\n".join(json.dumps(one, indent=4) for one in printed))
    assert (trace.id, [step.text for step in trace.steps]) == ("ab", ["First.", "Second."])


def test_parents_that_are_deep_missing_or_circular_lose_no_step(read_one):
    chain = [span(at, at - 1, {}) for at in range(2, 3000)]
    trace = read_one(otlp(*chain, span(3000, 2999, CHAT), span(4000, 4001, CHAT), span(4001, 4000, {})))
    assert len(trace.steps) == 2


def test_langfuse_gives_the_same_steps_from_a_download_its_api_and_a_batch_export(read_one):
    run = langfuse_run()
    trace = read_one(run)
    assert (trace.id, trace.outcome, trace.conversation_id, trace.tags) == ("t1", "failed", "talk", ("shop",))
    for records in (
        [run["trace"] | {"observations": run["observations"]}],
        [{"data": run["observations"]}],
        run["observations"],
    ):
        assert [step.text for step in read_one(*records).steps] == [step.text for step in trace.steps]


def test_atif_sub_agent_follows_its_call_and_copied_context_is_no_step(read_one):
    copied = {"source": "agent", "message": "Earlier.", "is_copied_context": True}
    child = atif_run(
        trajectory_id="kid",
        agent={"name": "porter"},
        steps=[copied, {"source": "agent", "message": "Found."}],
    )
    run = atif_run(subagent_trajectories=[child], continued_trajectory_ref="next.json")
    run["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "kid"}]
    trace = read_one(run)
    assert [step.agent for step in trace.steps] == ["clerk", "clerk", "porter", "clerk"]
    assert trace.steps[2].input == [{"role": "assistant", "content": "Earlier."}]
    assert "next.json" in trace.notes[0]


def test_swe_agent_action_is_a_model_step_and_a_tool_step(read_one):
    trace = read_one(swe_agent_run())
    assert [(step.kind, step.name, step.arguments) for step in trace.steps] == [
        ("model", "", None),
        ("tool", "edit", {"line": 4}),
        ("model", "", None),
        ("tool", "submit", {"command": "submit now"}),
    ]
    assert [message.role for message in trace.steps[2].new_messages] == ["assistant", "tool"]
    assert (trace.task, trace.result, trace.outcome) == ("Fix the typo.", "diff", "unknown")


def test_tool_span_with_a_longer_name_is_still_the_run_of_its_call(read_one):
    run = genai_run()
    spans_of(run)[1] = span(3, 1, {"openinference.span.kind": "TOOL"}, name="tools/call find_order")
    (tool,) = [step for step in read_one(run).steps if step.kind == "tool"]
    assert (tool.arguments, tool.output) == ({"order": "A-17"}, "shipped")


def test_long_run_holds_each_message_once(read_one):
    opening, turn = atif_run()["steps"][:2], atif_run()["steps"][2]
    trace = read_one(atif_run(steps=opening + [turn] * 5_000))
    assert len(trace.steps) == 10_000
    assert sum(len(step.new_messages) for step in trace.steps) == len(list(trace.steps[-2].prompt)) == 10_000


def test_an_image_that_an_atif_tool_returned_is_in_the_next_prompt(read_one):
    run = atif_run()
    run["steps"][2]["observation"]["results"][0]["content"] = [{"type": "image", "source": {"path": "shot.png"}}]
    assert read_one(run).steps[2].new_messages[-1].images == ("shot.png",)


@pytest.mark.parametrize("count", [0, "0"])
def test_an_atif_turn_that_called_no_model_is_no_model_step(read_one, count):
    run = atif_run()
    before = [step.kind for step in read_one(run).steps]
    run["steps"][2]["llm_call_count"] = count
    assert [step.kind for step in read_one(run).steps].count("model") == before.count("model") - 1
