import json

import pytest

from support.shared_data import shared_data
from symrepl._bundle.secrets import Secrets
from symrepl._formats.files import TRACE_SUFFIXES, read_labels, read_traces
from symrepl._trace import Trace


def files_of(name):
    return sorted(path for path in shared_data(name).rglob("*") if path.name.endswith(TRACE_SUFFIXES))


@pytest.mark.parametrize("name", ["langfuse", "otel_agentevals", "atif", "swe_agent"])
def test_every_export_has_a_task_a_result_and_whole_model_steps(name):
    for path in files_of(name):
        (trace,) = read_traces(path)
        assert isinstance(trace, Trace), trace
        models = [step for step in trace.steps if step.kind == "model"]
        assert all([trace.task, trace.result, models]), path
        assert all(step.text and step.input for step in models), path


def test_who_and_when_logs_keep_their_positions_and_have_distinct_ids():
    paths, labels = files_of("who_and_when"), {}
    for path in paths:
        (trace,) = read_traces(path)
        history = Secrets().redact(json.loads(path.read_bytes()))["history"]  # Two logs hold a session's id.
        assert [step.output for step in trace.steps] == [entry["content"] for entry in history]
        labels[trace.id] = read_labels(path)[trace.id]
    assert len(labels) == len(paths)


def test_each_airline_result_belongs_to_the_call_before_it():
    traces = [trace for path in files_of("tau_bench") for trace in read_traces(path)]
    assert (len({trace.id for trace in traces}), sum(trace.outcome == "passed" for trace in traces)) == (200, 84)
    for trace in traces:
        for step in trace.steps:
            if step.reply.role == "tool":
                (call,) = trace.steps[step.index - 1].reply.tool_calls
                assert (step.name, step.arguments) == (call.name, call.arguments)
                assert (step.error is not None) == step.text.startswith("Error:")
