"""Calls that a run left out, and forks that require them."""

import cProfile
import pstats
from dataclasses import replace

import pytest

import symrepl
from support.clerk import CLERK
from support.model_server import Call, Reply
from support.trace_builder import REFUND, Recorded, spec
from symrepl._cli.repair import _show_follow_ups
from symrepl._engine.interventions import Intervention
from symrepl._evals.repair import attempt
from symrepl._patcher.brief import _failure
from symrepl._repair import batch
from symrepl._repair.omissions import omissions
from symrepl._repair.screen import Screened
from symrepl._repair.strategies import Guide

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


def test_a_repeated_flag_requires_each_call_and_the_fork_shows_it(project, failure):
    ran = project.cli(
        "fork", failure, "--at", 2, "--require-tool", "sign_in", "--require-tool", "track_order", "--json"
    )
    (trial,) = ran.objects[0]["trials"]
    assert (trial["outcome"], "did not call" in ran.stderr) == ("passed", False)
    for words in (["show"], ["diff", failure]):
        assert "require tool sign_in,track_order" in project.cli(*words, trial["bundle"]).stdout


def test_a_fork_says_where_a_server_ignored_the_required_call(project, failure):
    project.server.script = lambda request: "I would rather not."
    said = project.cli("fork", failure, "--at", 2, "--require-tool", "sign_in").stderr
    assert "in 1 trial, the model did not call `sign_in`" in said
    assert any("did not call `sign_in`" in note for note in symrepl.repair(failure, trials=4, max_calls=6).notes)


@pytest.mark.parametrize(
    ("at", "flags"),
    [
        (2, ["--require-tool", "sign_in"]),
        (2, ["--require-tool", "sign_in", "--require-tool", "track_order"]),
        (0, ["--require-tool", "sign_in,track_order"]),
        (0, ["--arguments", '{"order": "7"}']),
    ],
)
def test_a_forks_estimate_has_the_model_calls_that_its_changes_add_or_save(project, failure, at, flags):
    said = project.cli("fork", failure, "--at", at, *flags).stderr
    assert f"Estimate for 1 trial: {len(project.server.requests)} model call" in said


def refusing(heeds):
    """A provider without `tool_choice`, whose model may sign in when it is told to."""

    def script(request):
        if "tool_choice" in request.body:
            return Reply("tool_choice is not supported", status=400)
        if heeds and "call the tool `sign_in`" in request.text:
            return Call("sign_in")
        is_due = request.tool_results[-1:] in ([], ["Welcome"])
        return Call("track_order", order="1187") if is_due else request.tool_results[-1]

    return script


def test_where_the_provider_refuses_a_required_call_its_hint_goes_alone(project, failure):
    project.server.script = refusing(heeds=True)
    repair = symrepl.repair(failure, trials=4)
    assert (repair.verdict, repair.kind, list(repair.intervention.texts)) == ("verified", "hint", ["hint"])
    assert "call the tool `sign_in`, then `track_order`" in repair.guidance


def test_a_refused_call_whose_hint_was_tried_does_not_leave_the_search_unfinished(project):
    project.server.script = lambda request: (
        Reply("tool_choice is not supported", status=400) if "tool_choice" in request.body else "track_order(1187)"
    )
    repair = symrepl.repair(project.record(CLERK), trials=4)
    assert (repair.verdict, repair.stopped_because, repair.lost > 0) == ("unrepaired", None, True)


@pytest.mark.parametrize("heeds", [True, False])
def test_a_failure_whose_required_call_is_refused_is_scored_by_its_hint_and_not_paid_for_twice(project, failure, heeds):
    project.server.script = refusing(heeds)
    words = ["eval", "repair", failure, "--strategy", "symptoms", "--attempts", 2, "--json"]  # A retry comes first.
    (score,) = project.cli(*words).objects
    assert (score["failures"], score["repaired"], score["runs"][0]["lost"]) == (1, heeds, 3)
    assert not heeds or not score["runs"][0]["intervention"]["others"]
    project.server.requests.clear()
    assert project.cli(*words).objects == project.cli(*words, "--so-far").objects == [score]
    assert not project.server.requests


def test_a_follow_up_whose_required_call_is_refused_goes_on_with_its_hint(project):
    project.server.script = lambda request: "In Leeds."
    bundle, script = project.record(GATE), refusing(heeds=True)
    project.server.script = lambda request: (
        script(request) if request.tool_results or "`track_order`" in request.text else "In Leeds."
    )
    made = attempt(project.forks(bundle), Guide(), 2, lambda tried: None)
    assert (made.repaired_at, [list(each.intervention.texts) for each in made.follow_ups]) == (2, [["hint"]])
    repair = symrepl.repair(bundle, trials=4)
    assert (repair.verdict, repair.follow_ups[0].passed > 0) == ("verified", True)


def test_only_the_trials_that_required_a_call_are_read_again(failure, monkeypatch):
    read, read_bundle = [], batch.read_bundle
    monkeypatch.setattr(batch, "read_bundle", lambda file: read.append(bundle := read_bundle(file)) or bundle)
    assert symrepl.repair(failure, trials=4).control.trials
    assert {bool(each.header.parent.changes) for each in read if each.header.parent} == {True}


def test_an_error_that_speaks_of_another_tool_is_repaired_by_that_tool_and_no_analyst_is_paid(project, failure):
    repair = symrepl.repair(failure, model="same", trials=4)
    assert (repair.verdict, repair.step, repair.intervention.texts["require_tool"]) == (
        "verified",
        2,
        "sign_in,track_order",
    )
    assert not any("response_format" in request.body for request in project.server.requests)


def test_a_required_call_is_not_reported_as_the_work_of_its_hint(project, failure):
    prompted = GATE.replace("messages = [{", 'messages = [{"role": "system", "content": "You track our orders."}, {')
    ran = project.cli("repair", project.record(prompted), "--trials", 4, "--verify-edit")
    shown = " ".join(ran.stdout.split())
    assert ("the edit unrepaired" in shown, ran.returncode) == (True, 1)
    assert "verified: the required call passes more often" in shown
    assert "The trials required calls, which a prompt cannot do." in shown
    assert "with hint" not in shown


def test_a_value_far_down_in_a_long_request_is_no_guess(project):
    project.server.script = lambda request: "Done." if request.tool_results else Call("buy", item="kettle", price=25)
    assert not sure_omissions(project, "A kettle, please. " * 300 + "I have 25 euros.")


def test_a_follow_up_shows_the_calls_that_it_required(capsys):
    change = Intervention.of(2, hint="Go on.", require_tool="sign_in,track_order")
    _show_follow_ups([Screened(intervention=change, passed=3, trials=3)])
    assert "a call of sign_in, then of track_order" in capsys.readouterr().out


def test_the_patchers_brief_names_the_call_that_was_left_out(failure):
    assert any(
        "call the tool `sign_in`, then `track_order`" in line for line in _failure(symrepl.load(failure)).diagnosis
    )


def tool(name, **parameters):
    properties = {key: {"description": about} for key, about in parameters.items()}
    return {"name": name, "parameters": {"properties": properties, "required": list(properties)}}


SHOP = [
    tool("buy", item="Its catalogue number, or sku.", price="In euros."),
    tool("quote", item="Its sku."),
    tool("find_sku", title="As the customer says it."),
    tool("empty_basket"),
]


@pytest.mark.parametrize(
    ("reply", "due"),
    [
        (Call("buy", item="KTL", price=19), ("find_sku", "quote", "buy")),
        (Call("buy", item="kettle", price=19), ("quote", "buy")),
        (Call("buy", item="kettle", price=25), None),
        ('{"name": "empty_basket", "arguments": {}}', ("empty_basket",)),
    ],
)
def test_the_lookups_that_a_guess_calls_for_come_before_its_call(project, reply, due):
    project.server.script = lambda request: "Done." if request.tool_results else reply
    assert sure_omissions(project, "A kettle, please. I have 25 euros.") == ([due] if due else [])


def sure_omissions(project, request):
    source = (
        CLERK.replace(
            '[{"type": "function", "function": TRACK}]', repr([{"type": "function", "function": t} for t in SHOP])
        )
        .replace('track_order(**json.loads(call["function"]["arguments"]))', '"Thank you"')
        .replace("Where is order 1187?", request)
    )
    return [each.tools for each in omissions(symrepl.load(project.record(source))) if each.is_sure]


def forkable(run):
    trace = run.say("Done.").trace()
    return replace(trace, steps=tuple(replace(step, anchor=True) for step in trace.steps))


@pytest.mark.parametrize(("city", "due"), [("北京", []), ("Peking", [("find_city", "weather")])])
def test_a_word_of_a_request_without_spaces_is_no_guess(city, due):
    run = Recorded("北京的天气怎么样", tools=[spec("weather", "", city="string"), spec("find_city", "", text="string")])
    assert [each.tools for each in omissions(forkable(run.call("weather", {"city": city}, "晴")))] == due


@pytest.mark.parametrize("error", [None, "Error: nobody is signed in"])
def test_omissions_take_work_in_proportion_to_the_run(error):
    def function_calls(calls):
        run = Recorded("Refund all.", tools=[REFUND, spec("sign_in", "")])
        for call in range(calls):
            run.call("refund", {"order_id": "all"}, " ".join(f"w{call}x{at}" for at in range(40)), error=error)
        profile = cProfile.Profile()
        profile.runcall(omissions, forkable(run))
        return pstats.Stats(profile).total_calls

    assert function_calls(800) < 9 * function_calls(100)
