"""Spans as Vercel's AI SDK, MLflow and agents on Bedrock spell them, and runs that were traced with their grading."""

import json
import unicodedata

import pytest

from support.trace_samples import QUESTION, chat_log, otlp, pairs, span
from symrepl._formats.files import read_labels, read_traces

ORDER = {"order": "A-17"}
ANSWER = "It has shipped."
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.prompt": QUESTION, "gen_ai.completion": "In Rome."}


def vercel(arguments_key, result, tool_span=None):
    call = {"toolCallId": "x", "toolName": "find_order"}
    asked = [{"role": "user", "content": [{"type": "text", "text": QUESTION}]}]
    later = [
        {"role": "assistant", "content": [{"type": "tool-call", **call, arguments_key: ORDER}]},
        {"role": "tool", "content": [{"type": "tool-result", **call, **result}]},
    ]
    model = {"ai.operationId": "ai.generateText.doGenerate", "ai.model.id": "small"}
    calls = json.dumps([call | {arguments_key: json.dumps(ORDER)}])
    tool = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "find_order", "ai.toolCall.id": "x"}
    return otlp(
        span(1, 0, {"ai.operationId": "ai.generateText", "ai.model.id": "small", "ai.response.text": ANSWER}),
        span(2, 1, model | {"ai.prompt.messages": json.dumps(asked), "ai.response.toolCalls": calls}),
        *([span(3, 1, tool | tool_span)] if tool_span else []),
        span(4, 1, model | {"ai.prompt.messages": json.dumps(asked + later), "ai.response.text": ANSWER}),
    )


def mlflow():
    def marked(kind, given, returned):
        values = {"mlflow.spanType": kind, "mlflow.spanInputs": given, "mlflow.spanOutputs": returned}
        return {key: json.dumps(value) for key, value in values.items()}

    def chose(**message):
        return {"choices": [{"message": {"role": "assistant", **message}}]}

    request = {"messages": [{"role": "user", "content": QUESTION}]}
    call = {"id": "x", "function": {"name": "find_order", "arguments": json.dumps(ORDER)}}
    return otlp(
        span(1, 0, marked("AGENT", {"question": QUESTION}, ANSWER), name="clerk"),
        span(2, 1, marked("CHAT_MODEL", request, chose(tool_calls=[call]))),
        span(3, 1, marked("TOOL", ORDER, "shipped"), name="find_order"),
        span(4, 1, marked("CHAT_MODEL", request, chose(content=ANSWER))),
    )


def bedrock(with_tool_span):
    def event(name, key, value):
        return {"name": f"gen_ai.{name}", "attributes": pairs({key: json.dumps(value)})}

    call = [{"toolUse": {"toolUseId": "x", "name": "find_order", "input": ORDER}}]
    result = [{"toolResult": {"toolUseId": "x", "status": "success", "content": [{"text": "shipped"}]}}]
    asked = event("user.message", "content", [{"text": QUESTION}])
    later = [asked, event("assistant.message", "content", call), event("tool.message", "content", result)]
    ran = [event("tool.message", "content", ORDER), event("choice", "message", [{"text": "shipped"}])]
    model, tool = {"gen_ai.operation.name": "chat"}, {"gen_ai.tool.name": "find_order", "gen_ai.tool.call.id": "x"}
    return otlp(
        span(2, 1, model, events=[asked, event("choice", "message", call)]),
        *([span(3, 1, tool, events=ran)] if with_tool_span else []),
        span(4, 1, model, events=[*later, event("choice", "message", [{"text": ANSWER}])]),
    )


EXPORTS = {
    "vercel": vercel("args", {}, {"ai.toolCall.args": json.dumps(ORDER), "ai.toolCall.result": '"shipped"'}),
    "vercel, input and output": vercel(
        "input", {}, {"ai.toolCall.input": json.dumps(ORDER), "ai.toolCall.output": '"shipped"'}
    ),
    "vercel, result in the prompt": vercel("args", {"result": "shipped"}),
    "vercel, typed result in the prompt": vercel("input", {"output": {"type": "text", "value": "shipped"}}),
    "mlflow": mlflow(),
    "bedrock": bedrock(with_tool_span=True),
    "bedrock, result in the prompt": bedrock(with_tool_span=False),
}


@pytest.mark.parametrize("exporter", EXPORTS)
def test_each_exporter_gives_the_same_run(read_one, exporter):
    trace = read_one(EXPORTS[exporter])
    assert [(step.kind, step.arguments, step.output, step.error) for step in trace.steps] == [
        ("model", None, 'find_order({"order": "A-17"})', None),
        ("tool", ORDER, "shipped", None),
        ("model", None, ANSWER, None),
    ]
    assert (trace.task, trace.result, trace.steps[1].name) == (QUESTION, ANSWER, "find_order")


def test_vercel_marks_a_failed_tool_by_the_type_of_its_output(read_one):
    trace = read_one(vercel("input", {"output": {"type": "error-text", "value": "No such order"}}))
    assert trace.steps[1].error == "No such order"


def test_vercel_object_is_the_reply(read_one):
    generated = {"ai.operationId": "ai.generateObject.doGenerate", "ai.response.object": '{"city": "Oslo"}'}
    assert read_one(otlp(span(1, 0, generated))).steps[0].output == '{"city": "Oslo"}'


def test_a_graders_model_call_is_no_step(read_one):
    trace = read_one(
        otlp(
            span(1, 0, {}),
            span(2, 1, CHAT),
            span(3, 1, {"openinference.span.kind": "EVALUATOR"}),
            span(4, 3, {}),
            span(5, 4, CHAT | {"gen_ai.prompt": "Is it Oslo?", "gen_ai.completion": "No, Oslo is right."}),
        )
    )
    assert ([step.output for step in trace.steps], trace.result) == (["In Rome."], "In Rome.")
    assert "evaluator" in trace.notes[0]


def test_an_answer_stored_with_the_task_or_result_stays_out(read_one):
    task = {"id": "t1", "problem": {"text": QUESTION, "groundTruth": "Oslo"}, "expected": "Oslo"}
    result = {"answer": "Rome", "expected_answer": "Oslo", "expected_delivery": "Monday"}
    root = span(1, 0, {"input.value": json.dumps(task), "output.value": json.dumps(result)})
    for trace in (read_one(chat_log(task=task, result=result)), read_one(otlp(root, span(2, 1, CHAT)))):
        assert json.loads(trace.task) == {"id": "t1", "problem": {"text": QUESTION}}
        assert trace.result == {"answer": "Rome", "expected_delivery": "Monday"}


@pytest.mark.parametrize(
    "log",
    [
        lambda names: {"messages": [{"role": "assistant", "name": name, "content": "Hi."} for name in names]},
        lambda names: {"messages": [{"role": name, "content": "Hi."} for name in names]},
        lambda names: {"question": "?", "history": [{"name": name, "content": "Hi."} for name in names]},
    ],
)
def test_a_name_is_one_agent_however_its_accents_are_encoded(write, log):
    composed, decomposed = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))
    path = write(log([decomposed, composed]) | {"mistake_step": 1, "mistake_agent": decomposed})
    (trace,) = read_traces(path)
    assert {step.agent for step in trace.steps} == {read_labels(path)[trace.id].agent} == {composed}
