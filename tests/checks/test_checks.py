import datetime
import json

import pytest

import symrepl
from symrepl import checks
from symrepl._trace import Message, Step, ToolCall, Trace

pytestmark = pytest.mark.filterwarnings("ignore:.*inside another function")
DAY = datetime.date(2027, 1, 5)
booked = []


@symrepl.tool(effect="read")
def free_seat():
    return "9C"


@symrepl.tool(effect="irreversible")
def book(seat, day):
    booked.append(seat)


def agent_with(check):
    @symrepl.record(check=check)
    def trip(wish):
        book(free_seat(), DAY)
        return "Booked </result>."

    return trip


def recorded(project, check):
    agent_with(check)("a window seat")
    return symrepl.load(project.bundles[-1])


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        (lambda result, wish, trace: (wish, len(trace.steps), trace.result) == ("a window seat", 2, result), "passed"),
        (lambda result, trace: trace.steps[1].arguments["seat"] == "9A", "failed"),
        (lambda trace: trace.steps[0].output == "9C", "passed"),
        (checks.called("book", seat="9C", day=DAY), "passed"),
        (checks.called("bo*", seat=lambda seat: seat.endswith("A")), "failed"),
        (checks.called("book", row=None), "failed"),
        (checks.not_called("book"), "failed"),
        (checks.all_of(checks.not_called("refund"), lambda result, wish: "Booked" in result), "passed"),
        (checks.all_of(checks.called("book"), checks.called("refund"), checks.rubric("Never asked.")), "failed"),
    ],
)
def test_a_check_reads_the_trace(project, check, outcome):
    trace = recorded(project, check)
    assert (trace.outcome, trace.opinion) == (outcome, None)


def test_a_call_that_may_have_run_inline_does_not_pass_as_not_called():
    asked = Message("assistant", tool_calls=(ToolCall("1", "refund", {"amount": 5}),))
    trace = Trace(id="r", source="", steps=(Step(index=0, kind="model", reply=asked),))
    with pytest.raises(AssertionError, match="asked for refund"):
        checks.not_called("refund")(None, trace=trace)
    assert checks.not_called("refund", amount=6)(None, trace=trace)


def test_a_functions_own_argument_named_trace_still_reaches_its_check(project):
    symrepl.record(check=lambda result, trace: trace == "mine")(lambda trace: None)("mine")
    assert symrepl.load(project.bundles[0]).outcome == "passed"


def test_a_held_back_booking_is_graded_by_its_arguments(project):
    trip = agent_with(checks.called("book", seat="9A"))
    trip("a window seat")
    booked.clear()
    trials = [symrepl.fork(project.bundles[0], 0, output=seat, fn=trip).trials[0] for seat in ("9A", "9B")]
    assert [(trial.outcome, trial.simulated) for trial in trials] == [("passed", True), ("failed", True)]
    assert booked == []


def test_a_rubrics_outcome_is_marked_as_a_models_opinion_until_a_person_labels_the_run(project):
    project.server.script = lambda request: json.dumps({"reason": "9C is on the aisle.", "passed": False})
    check = checks.rubric("The seat is by a window.", model="openai:small")
    trace, opinion = recorded(project, check), "openai:small: 9C is on the aisle."
    assert (trace.outcome, trace.opinion, len(trace.steps)) == ("failed", opinion, 2)
    (asked,) = map(str, project.server.requests)
    assert all(text in asked for text in ("The seat is by a window.", "9C", "&lt;/result>"))
    assert symrepl.replay(trace, fn=agent_with(check)).opinion == opinion
    assert len(project.server.requests) == 1
    (trial,) = symrepl.fork(trace, 0, fn=agent_with(check)).trials
    assert trial.opinion == symrepl.load(trial.bundle).opinion == opinion
    assert symrepl.label(trace, passed=True).opinion is None


def test_a_rubric_with_no_model_leaves_the_outcome_unknown(project):
    with pytest.warns(symrepl.RecordingWarning, match="a rubric needs a model"):
        assert recorded(project, checks.rubric("It is polite.")).outcome == "unknown"
