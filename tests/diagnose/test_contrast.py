import json
from dataclasses import replace

import pytest

from support.trace_builder import Recorded
from symrepl._diagnose.contrast import Argument, Peers

ORDER = {"order": "W-4417"}
RECORD = {"order": "W-4417", "status": "open", "total": 80}
LOOK = ("alpha", ORDER, json.dumps(RECORD))


def pay(amount, **more):
    return ("beta", ORDER | {"amount": amount} | more, json.dumps(RECORD | {"status": f"paid {amount}"}))


def run(name, *calls, task="Pay back order W-4417.", **facts):
    recorded = Recorded(task)
    for tool, arguments, output in calls:
        recorded.call(tool, arguments, output, error=output if output.startswith("Error") else None)
    return replace(recorded.say("Done.").trace("failed" if name == "bad" else "passed"), id=name, **facts)


def differences(failed, *passing):
    return Peers([failed, *passing]).contrast(failed).differences


def test_a_changed_write_comes_before_an_earlier_read_and_shows_only_the_arguments_that_differ():
    failed = run("bad", ("gamma", {"q": "rules"}, "[]"), LOOK, pay(800))
    (found,) = differences(failed, run("a", LOOK, pay(80)), run("b", LOOK, pay(80.0)))
    assert (found.kind, found.tool, found.step) == ("changed", "beta", 4)
    assert found.arguments == (Argument("amount", 800, 80),)


def test_a_write_that_all_passing_runs_made_is_missed_at_the_turn_that_could_have_made_it():
    (found,) = differences(run("bad", LOOK), run("a", LOOK, pay(80)), run("b", LOOK, pay(80)))
    assert (found.kind, found.tool, found.step) == ("missing", "beta", 2)
    assert "all 2 passing runs" in str(found)


def test_a_write_that_failed_is_the_try_at_the_missing_one():
    failed = run("bad", ("beta", ORDER, "Error: no amount"), LOOK)
    assert [(each.kind, each.step) for each in differences(failed, run("a", LOOK, pay(80)))] == [("missing", 0)]


def test_wording_order_and_what_only_some_passing_runs_did_are_no_difference():
    failed = run("bad", LOOK, pay(80, items=["y1", "x1"], note="The parcel was lost on the way here"))
    worded = pay(80, items=["x1", "y1"], note="We pay this back as it never came")
    assert differences(failed, run("a", LOOK, worded, ("delta", {}, "ok")), run("b", worded)) == ()


@pytest.mark.parametrize(("effect", "named"), [("irreversible", ["gamma"]), ("read", [])])
def test_a_declared_effect_decides(project, effect, named):
    project.write(f'[tool.symrepl.effects]\ngamma = "{effect}"', "pyproject.toml")
    found = differences(run("bad", LOOK, ("gamma", {}, "[]")), run("a", LOOK))
    assert [each.tool for each in found] == named


def test_another_task_or_program_is_no_peer():
    others = run("a", pay(80), task="Pay back order W-9999."), run("b", pay(80), entry="other:main")
    assert Peers(others).contrast(run("bad", LOOK)).passing == ()


def test_a_run_with_the_same_task_id_about_other_ids_is_compared_only_by_its_tools_and_only_if_there_is_no_other():
    other = run("other", ("beta", {"order": "W-9999", "amount": 5}, "ok"), task="Pay back W-9999.", task_id="7")
    failed = run("bad", pay(800), task_id="7")
    alone = Peers([other]).contrast(failed)
    assert (alone.tools_only, alone.differences) == (True, ())
    assert Peers([other, run("a", pay(80), task_id="7")]).contrast(failed).passing == ("a",)
