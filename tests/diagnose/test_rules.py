from dataclasses import replace

import pytest

from support.shared_data import shared_data
from support.trace_builder import FIND_ORDER, GET_TRACKING, REFUND, Recorded, message_log
from symrepl._diagnose.contrast import Contrast
from symrepl._diagnose.rules import ruled_out, suspects
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._formats.files import read_traces
from symrepl._trace import Message, Step, Trace

ORDER = {"order_id": "A-17"}
PARCEL = {"tracking_number": "TR-4410"}


def ranked(trace):
    found = suspects(trace, find_symptoms(trace))
    for suspect in found:
        step = trace.steps[suspect.step]
        assert suspect.quote in step.text or suspect.quote in (step.error or "")
    assert [suspect.score for suspect in found] == sorted((suspect.score for suspect in found), reverse=True)
    return found


def desk(detours):
    """A clerk who has looked at some other orders, and then found the right one."""
    others = [f"B-{100 + number}" for number in range(detours)]
    run = Recorded(f"Look at {', '.join(others)}. Where is order A-17?", tools=[FIND_ORDER, GET_TRACKING, REFUND])
    for other in others:
        run.call("find_order", {"order_id": other}, "delivered")
    return run.call("find_order", ORDER, '{"tracking_number": "TR-4410"}')


def relayed(run, note):
    return run.say(note).brief("writer", f"Note: {note}").say(f"Dear customer: {note}").trace()


@pytest.mark.parametrize("detours", [0, 5, 95])
class TestAPlantedFaultComesFirst:
    def test_a_value_that_an_agent_changed(self, detours):
        run = desk(detours).call("get_tracking", PARCEL, "In Oslo, at gate G-52.")
        at = len(run.steps)
        first = ranked(relayed(run, "It is in Oslo, at gate G-25."))[0]
        assert (first.step, first.agent, first.path) == (at, "clerk", (at, at + 1))
        assert "G-25" in first.quote

    def test_a_wrong_argument_rather_than_what_followed_from_it(self, detours):
        run = desk(detours)
        at = len(run.steps)
        run.call("get_tracking", {"tracking_number": "TR-4401"}, error="No such parcel")
        assert ranked(relayed(run, "It is in Rome."))[0].step == at

    def test_an_ignored_error(self, detours):
        run = desk(detours).call("get_tracking", PARCEL, error="Timeout")
        at = len(run.steps)
        assert [suspect.step for suspect in ranked(relayed(run, "It is in Rome."))[:2]] == [at, at - 1]

    def test_a_tool_that_gave_the_value_that_the_check_objects_to(self, detours):
        run = desk(detours).call("get_tracking", PARCEL, '{"city": "Rome"}')
        at = len(run.steps) - 1
        trace = relayed(run, "We have looked into it for you, and it is in Rome.")
        assert ranked(trace) == ()
        first = ranked(replace(trace, reason="the parcel is not in Rome"))[0]
        assert (first.step, first.path, first.evidence) == (at, (at, at + 1, at + 2), "value")


def test_a_wrong_value_is_traced_to_the_instructions_that_hold_it():
    (found,) = ranked(Recorded("How long?", system="Be brief. Returns take 14 days.").say("You have 14 days.").trace())
    assert found.reason.endswith('instructions: "Returns take 14 days."')


def test_a_slip_that_was_put_right_is_no_suspect():
    run = desk(0).call("get_tracking", {"tracking_number": "TR-1"}, error="No such parcel")
    run.call("get_tracking", PARCEL, "In Oslo.").say("It is in Rome.")
    assert [suspect.step for suspect in ranked(run.trace())] == [6]


@pytest.mark.parametrize(
    "run",
    [
        desk(3).call("get_tracking", PARCEL, "lost").call("refund", ORDER, "ok").say("Paid back."),
        desk(0).call("get_tracking", PARCEL, "[]").say("There is no parcel yet."),
        desk(0).call("get_tracking", PARCEL, "[12.5, 30, 81]").say("All in all the three fees on it come to 123.5."),
        desk(0).call("get_tracking", PARCEL, error="Timeout").say("Try later?").brief("clerk", "Fine.").say("Bye."),
    ],
    ids=["a silent write", "an empty list", "a correct sum", "an error that the user was told of"],
)
def test_what_is_no_evidence_gives_no_suspect(run):
    assert ranked(run.trace()) == ()


def test_code_that_crashed_is_charged_to_its_author_unless_the_author_mended_it():
    crash = [("coder", "```python\nrun()\n```"), ("shell", "exit code 1\nKeyError: 'age'")]
    mended = [("coder", "```python\nrun(1)\n```"), ("shell", "exit code 0")]
    assert [(each.step, each.evidence) for each in ranked(message_log("Mean age?", *crash))] == [(1, "error")]
    assert ranked(message_log("Mean age?", *crash, *mended)) == ()


@pytest.mark.parametrize(
    "text", ["refund()", 'refund(order_id="all")', '<tool_call>{"name": "refund", "arguments": {}}</tool_call>']
)
def test_a_call_that_was_written_as_text_is_a_suspect_though_the_task_names_no_tool(text):
    def run():
        return Recorded("My kettle never came.", tools=[FIND_ORDER, REFUND])

    first = ranked(run().say(text).trace())[0]
    assert (first.step, first.tool, "call of `refund` as text" in first.reason) == (0, "refund", True)
    told = run().call("refund", {"order_id": "all"}, "Refunded").say(f"Refunded by {text}")
    assert not any("as text" in each.reason for each in ranked(told.trace()))


def test_evidence_that_ends_on_a_quoted_sentence_has_one_full_stop():
    trace = desk(0).call("get_tracking", PARCEL, error="Timeout").say("It is in Rome.").trace()
    assert ranked(trace)[0].reason.endswith(' "It is in Rome."')


def test_a_clean_run_that_passed_has_no_suspects():
    assert ranked(desk(0).call("get_tracking", PARCEL, "In Oslo.").say("In Oslo.").trace("passed")) == ()


def test_a_run_with_no_steps_has_no_suspects():
    assert ranked(Trace(id="t", source="t", steps=(), outcome="failed")) == ()


def test_in_a_group_chat_the_answers_value_is_traced_to_who_first_stated_it():
    turns = [
        ("ann", "Let us think."),
        ("bo", "It was built in 1874."),
        ("cy", "Agreed: 1874."),
        ("ann", "1874"),
    ]
    first = ranked(message_log("When was the bridge built?", *turns))[0]
    assert (first.step, first.agent, first.quote) == (2, "bo", "It was built in 1874.")
    assert first.path[-1] == 4


def test_few_passing_airline_runs_show_a_symptom_and_few_failures_get_a_suspect_without_a_contrast():
    traces = list(read_traces(shared_data("tau_bench/gpt-4o-airline.json")))[:100]
    passed = [trace for trace in traces if trace.outcome == "passed"]
    assert sum(bool(find_symptoms(trace)) for trace in passed) <= len(passed) / 6
    assert sum(bool(ranked(trace)) for trace in traces) <= len(traces) / 20


@pytest.mark.parametrize("images", [(), ("data:image/png;base64,AAAA",)])
def test_a_made_up_value_is_ruled_out_only_where_the_rules_could_read_all_inputs(images):
    asked, said = Message("user", "Which gate?", images=images), Message("assistant", "The usual one.")
    step = Step(index=0, kind="model", new_messages=(asked,), reply=said, output=said.text)
    trace = Trace(id="t", source="t", format="chat", steps=(step,), outcome="failed")
    found = ruled_out(trace, find_symptoms(trace), Contrast())
    assert any("made-up value" in each for each in found) == (not images)
