import pytest

from support.shared_data import shared_data
from support.trace_builder import FIND_ORDER, GET_TRACKING, REFUND, Recorded, message_log
from symrepl._diagnose.rules import suspects
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._formats import read_labels, read_traces
from symrepl._trace import Trace

ORDER = {"order_id": "A-17"}
PARCEL = {"tracking_number": "TR-4410"}


def ranked(trace):
    found = suspects(trace, find_symptoms(trace))
    for suspect in found:
        step = trace.steps[suspect.step]
        assert suspect.quote in step.text or suspect.quote in step.error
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

    def test_a_tool_that_gave_a_wrong_value_though_no_rule_can_know_it(self, detours):
        run = desk(detours).call("get_tracking", PARCEL, '{"city": "Rome"}')
        at = len(run.steps) - 1
        first = ranked(relayed(run, "It is in Rome."))[0]
        assert (first.step, first.path) == (at, (at, at + 1, at + 2))
        assert first.reason.startswith("Weak evidence")


def test_a_constraint_dropped_in_a_handoff_is_charged_to_the_agent_that_dropped_it():
    def team(plan):
        run = Recorded("Find a hotel in Oslo for two nights, under 150 euros.", agent="planner").say(plan)
        return run.brief("booker", f"Do this: {plan}").say("Take the Grand.").trace()

    first = ranked(team("Find a hotel in Oslo for two nights."))[0]
    assert (first.step, first.agent) == (0, "planner")
    assert '"under 150 euros"' in first.reason
    assert find_symptoms(team("Find an Oslo hotel, two nights, 150 at most.")) == ()


def test_a_slip_that_was_put_right_ranks_below_one_that_was_not():
    run = desk(0).call("get_tracking", {"tracking_number": "TR-1"}, error="No such parcel")
    run.call("get_tracking", PARCEL, "In Oslo.").say("It is in Rome.")
    assert ranked(run.trace())[0].step == 6


def test_a_silent_failure_points_to_the_call_that_changed_something_and_says_that_this_is_weak():
    trace = desk(3).call("get_tracking", PARCEL, "lost").call("refund", ORDER, "ok").say("Paid back.").trace()
    first = ranked(trace)[0]
    assert find_symptoms(trace) == ()
    assert (first.step, first.reason[:13]) == (10, "Weak evidence")


def test_a_stall_that_the_run_got_past_ranks_below_the_change_that_followed():
    run = desk(0).call("get_tracking", PARCEL, "lost").call("get_tracking", PARCEL, "lost")
    assert ranked(run.trace())[0].step == 4
    assert ranked(run.call("refund", ORDER, "ok").say("Paid back.").trace())[0].step == 6


@pytest.mark.parametrize(
    ("tool", "changes"), [("shop.CancelOrder", True), ("order_update", True), ("get_refund", False), ("budget", False)]
)
def test_the_first_verb_in_a_tools_name_says_whether_it_changes_something(tool, changes):
    trace = Recorded("See to order A-17.").call(tool, ORDER, "ok").say("Fine.").trace()
    assert ("made a change" in ranked(trace)[0].reason) == changes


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


@pytest.mark.parametrize(("subset", "baseline"), [("Algorithm-Generated", (42, 26)), ("Hand-Crafted", (17, 8))])
def test_the_shipped_weights_beat_the_best_trivial_baseline_on_the_logs_they_were_fitted_to(subset, baseline):
    agents = steps = 0
    for path in shared_data(f"who_and_when/{subset}").glob("*.json"):
        (trace,) = read_traces(path)
        first, label = ranked(trace)[0], read_labels(path)[trace.id]
        agents, steps = agents + (first.agent == label.agent), steps + (first.step == label.step)
    assert agents > baseline[0]
    assert steps > baseline[1]


def test_few_passing_airline_runs_show_a_symptom_and_every_failed_one_has_a_suspect():
    traces = list(read_traces(shared_data("tau_bench/gpt-4o-airline.json")))
    passed = [trace for trace in traces if trace.outcome == "passed"]
    assert sum(bool(find_symptoms(trace)) for trace in passed) <= len(passed) / 8
    assert all(ranked(trace) for trace in traces[:40] if trace.outcome == "failed")
