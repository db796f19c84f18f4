"""Calls that a run left out, and forks that require them."""

import pytest

import symrepl
from support.clerk import CLERK
from support.model_server import Call

GATE = (
    CLERK.replace(
        'def track_order(order):\n    return "Porto"',
        'def track_order(order):\n    return "Porto" if SIGNED else "Error: nobody is signed in"\n\n'
        'SIGNED = []\n\n@symrepl.tool(effect="state")\ndef sign_in():\n    SIGNED.append(1)\n    return "Welcome"',
    )
    .replace("result = track_order(", 'result = globals()[call["function"]["name"]](')
    .replace(
        'TOOLS = [{"type": "function", "function": TRACK}]',
        "TOOLS = [{'type': 'function', 'function': each} for each in (TRACK, {'name': 'sign_in'})]",
    )
)


def obeys_only_the_api(request):
    if request.body.get("tool_choice") == "required":
        name = request.body["tools"][0]["function"]["name"]
        return Call(name, **({"order": "1187"} if name == "track_order" else {}))
    return request.tool_results[-1] if request.tool_results else Call("track_order", order="1187")


@pytest.fixture
def failure(project):
    project.server.script = obeys_only_the_api
    bundle = project.record(GATE)
    project.server.requests.clear()
    return bundle


def test_required_calls_go_to_one_reply_each_with_the_hint_and_then_the_model_is_free(project, failure):
    (trial,) = symrepl.fork(failure, 2, require_tool="sign_in, track_order", hint="Mind the door.").trials
    sent = [(request.body.get("tool_choice"), "Mind the door." in request.text) for request in project.server.requests]
    assert sent == [("required", True), ("required", True), (None, False)]
    assert [step.name for step in symrepl.load(trial.bundle).steps[3::2]] == ["sign_in", "track_order"]
    assert project.replay(trial.bundle).result == "Porto"


def test_an_error_that_speaks_of_another_tool_is_repaired_by_that_tool_and_no_analyst_is_paid(project, failure):
    repair = symrepl.repair(failure, model="same", trials=4)
    assert (repair.verdict, repair.step, repair.intervention.texts["require_tool"]) == (
        "verified",
        2,
        "sign_in,track_order",
    )
    assert not any("response_format" in request.body for request in project.server.requests)
