"""`locate` on runs that are really recorded and forked."""

import itertools
import json

import pytest

from support.model_server import Reply
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._cli.diagnose import show_lock_in
from symrepl._cli.output import emit
from symrepl._diagnose.counterfactual import locate
from symrepl._diagnose.suspect import Suspect

# Steps: 0 planner, 1 stock, 2 clerk, 3 note, 4 writer. Each model step hands on what it was told.
SHOP = """
    import os, httpx, symrepl

    client = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])

    def ask(agent, text):
        with symrepl.agent(agent):
            messages = [{"role": "system", "content": agent}, {"role": "user", "content": text}]
            reply = client.post("/chat/completions", json={"model": "m", "messages": messages})
            return reply.json()["choices"][0]["message"]["content"]

    @symrepl.tool(effect="read")
    def stock(text):
        return text + client.get("/stock").text

    @symrepl.tool(stand_in=lambda text: None)
    def note(text):
        return None

    @symrepl.record(check=lambda result: "wrong" not in result)
    def shop():
        order = ask("clerk", stock(ask("planner", "order")))
        note(order)
        return ask("writer", order)

    if __name__ == "__main__":
        shop()
"""


def errs(agent, pattern=(True,)):
    mistakes = itertools.cycle(pattern)
    return lambda request: request.last + " wrong" * (request.messages[0]["content"] == agent and next(mistakes))


def record(project, agent, source=SHOP):
    project.server.script = errs(agent)
    return project.record(source)


def search(project, bundle, suspects=(), **limits):
    return locate(project.forks(bundle, **limits), to_trace(read_bundle(bundle)), suspects)


def test_names_the_step_with_fresh_rates_and_bundles_on_both_sides(project, capsys):
    bundle = record(project, "clerk")
    project.server.script = errs("clerk", [False, False, True])
    project.server.requests.clear()

    found = search(project, bundle, [Suspect(4, "writer", 0.9, "It wrote the answer.")])

    assert (found.step, found.fresh, found.stopped_because) == (2, True, None)
    assert (found.suspects[0].step, found.suspects[0].agent) == (2, "clerk")
    assert f"{found.before.passed} of {found.before.trials} forks from step 2 passed" in found.suspects[0].reason
    # The held-back tool at step 3 can change nothing, so the other side is step 4.
    assert (found.after.step, found.after.passed) == (4, 0)
    assert 3 not in [probe.step for probe in found.probed]
    assert found.before.trials < next(probe.trials for probe in found.probed if probe.step == 2)
    assert found.difference.p < 0.05
    assert found.cost.calls == len(project.server.requests)
    assert not found.simulated
    assert project.replay(found.before.passing[0]).outcome == "passed"

    emit(found)
    assert json.loads(capsys.readouterr().out)["after"]["trials"] == found.after.trials
    show_lock_in(found)
    shown = capsys.readouterr().out
    for expected in ("locked in at step 2 (clerk)", "--allow note", "symrepl diff"):
        assert expected in shown


def test_says_so_when_the_fresh_trials_alone_show_no_drop(project):
    bundle = record(project, "clerk")
    project.server.script = errs("clerk")

    def on_trial(tried):
        # The clerk is lucky during the search, and for one trial after it.
        project.server.script = errs("nobody" if tried.phase == "searching" else "clerk")

    found = locate(project.forks(bundle), to_trace(read_bundle(bundle)), (), on_trial)
    assert (found.step, found.before.passed) == (2, 1)
    assert "too few to show the drop" in found.summary


def test_blames_a_tool_that_failed_by_chance(project):
    project.server.site = lambda *request: "wrong"
    bundle = record(project, "nobody")
    project.server.site = lambda *request: "7"
    found = search(project, bundle, allow=["note"])
    assert (found.step, found.after.step, found.simulated) == (1, 2, False)
    assert "tool stock" in found.summary


def test_says_so_when_no_fork_passes(project, capsys):
    found = search(project, record(project, "clerk"), [Suspect(2, "clerk", 0.9, "It added a word.")])
    assert (found.step, found.before, found.stopped_because) == (None, None, None)
    assert found.summary.startswith("No fork passed")
    assert found.suspects[0].reason == "Not proven, as no fork passed. It added a word."
    show_lock_in(found)
    assert "symrepl repair" in capsys.readouterr().out


def test_when_every_fork_passes_the_last_step_is_named_with_a_warning(project):
    bundle = record(project, "writer")
    project.server.script = errs("nobody")
    found = search(project, bundle)
    assert (found.step, found.after, found.difference) == (4, None, None)
    assert "has changed since" in found.summary


def test_a_fault_beyond_the_last_anchor_is_not_pinned_on_that_anchor(project):
    source = SHOP.replace("return None", "return object()").replace("stand_in=lambda text: None", 'effect="read"')
    bundle = record(project, "writer", source)
    project.server.script = errs("nobody")
    found = search(project, bundle)
    assert found.step is None
    assert found.summary.startswith("The fault is at step 3 or later")


def test_goes_on_after_the_budget_ran_out_without_paying_twice(project):
    bundle = record(project, "planner")
    project.server.script = errs("nobody")
    project.server.requests.clear()

    first = search(project, bundle, max_calls=7)
    assert (first.step, first.cost.calls) == (None, 7)
    assert "budget ran out" in first.stopped_because

    second = search(project, bundle)
    assert (second.step, second.stopped_because) == (0, None)
    assert second.cost.calls == len(project.server.requests)


def test_an_outage_is_not_taken_for_failing_forks(project):
    bundle = record(project, "clerk")
    project.server.script = lambda request: Reply("overloaded", status=503)
    with pytest.raises(SymreplError, match=r"No fork was completed.*HTTP 503"):
        search(project, bundle)


@pytest.mark.parametrize(("agent", "check"), [("nobody", None), ("clerk", "checks:lenient")])
def test_refuses_a_run_that_its_check_passes(project, agent, check):
    bundle = record(project, agent)
    project.write("def lenient(result): return True", "checks.py")
    project.server.requests.clear()
    with pytest.raises(SymreplError, match="name a check that fails it"):
        search(project, bundle, check=check)
    assert not project.server.requests


def test_refuses_a_run_in_which_nothing_can_go_another_way(project):
    source = SHOP.replace('ask("clerk", stock(ask("planner", "order")))', '"wrong"')
    bundle = project.record(source.replace('ask("writer", order)', "order"))
    with pytest.raises(SymreplError, match="no step at which a fork could go another way"):
        search(project, bundle)
