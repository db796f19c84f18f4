import itertools

import pytest

import symrepl
from support.clerk import CLERK
from support.model_server import Call
from symrepl._cli.repair import show_repair
from symrepl._evals.repair import attempt
from symrepl._repair.batch import Batch
from symrepl._repair.strategies import Guide

TWO_CALLS = (
    CLERK.replace(
        'return "Porto"',
        """return '{"parcel_id": "P-52"}'\n\n@symrepl.tool(effect="read")\n"""
        'def find_parcel(parcel_id):\n    return "Porto"',
    )
    .replace("result = track_order(", 'result = globals()[call["function"]["name"]](')
    .replace(
        'TOOLS = [{"type": "function", "function": TRACK}]',
        'FIND = {"name": "find_parcel", "parameters": {"properties": {"parcel_id": {}}, "required": ["parcel_id"]}}\n'
        'TOOLS = [{"type": "function", "function": each} for each in (TRACK, FIND)]',
    )
    .replace("Where is order 1187?", "Where is the parcel of order 1187?")
)


def model(heeds_follow_up=(1,), starts_alone=False):
    """It makes a call only when it is told to."""
    heeds = itertools.cycle(heeds_follow_up)

    def script(request):
        if "Porto" in request.tool_results:
            return "It is in Porto."
        if request.tool_results:
            return (
                Call("find_parcel", parcel_id="P-52") if "`find_parcel`" in request.text and next(heeds) else "Leeds."
            )
        return Call("track_order", order="1187") if starts_alone or "`track_order`" in request.text else "Leeds."

    return script


@pytest.fixture
def failure(project):
    project.server.script = model()
    return project.record(TWO_CALLS)


def test_a_hint_that_only_gets_further_is_followed_up_and_the_control_is_resampled_alike(project, failure, capsys):
    project.server.script = model(starts_alone=True)
    project.server.requests.clear()

    def repair(**limits):
        with Batch(Guide(), 4) as batch:
            return batch.repair(project.forks(failure, **limits))

    # The budget ends among the follow-ups, which the second search takes up.
    cut, whole = repair(max_calls=26), repair()
    assert (cut.verdict, bool(cut.follow_ups), whole.verdict) == ("inconclusive", True, "verified")
    assert whole.cost.calls == len(project.server.requests)
    show_repair(whole)
    shown = " ".join(capsys.readouterr().out.split())
    assert 'at step 2, 3 of 3 forks passed: Call the tool `find_parcel` with parcel_id "P-52"' in shown
    assert "the control's failed forks went on 6 times" in shown
    assert all(f"{arm} passed" in shown for arm in ("with hint 3 of 3", "resampled 0 of 3"))


def test_each_fork_is_an_attempt_and_a_follow_up_that_is_not_heeded_is_given_again(project, failure):
    project.server.script = model(heeds_follow_up=(0, 1))
    project.server.requests.clear()
    assert attempt(project.forks(failure), Guide(), 2, lambda tried: None).repaired_at is None
    made = attempt(project.forks(failure), Guide(), 3, lambda tried: None)
    assert (made.repaired_at, made.cost.calls, len(project.server.requests)) == (3, 5, 5)
    assert (made.intervention.step, [each.intervention.step for each in made.follow_ups]) == (0, [2, 2])
    assert [step.hint is not None for step in symrepl.load(made.passing).steps] == [True, False, True, False, False]
