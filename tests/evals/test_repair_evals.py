import json

import pytest

from support.clerk import CLERK, clerk
from support.model_server import Call, Reply
from symrepl._base.errors import SymreplError
from symrepl._evals.repair import attempt
from symrepl._evals.reproduction import repeat, reproductions
from symrepl._repair.strategies import Guide


def quietly(tried):
    pass


def test_strategies_are_scored_on_the_same_failures_and_nothing_is_paid_for_twice(project):
    project.server.script = clerk([0], [0])
    project.record(CLERK)
    project.run()
    script, advice = clerk([1], [0]), json.dumps({"advice": "Use `track_order`. It is in Porto."})
    project.server.script = lambda request: advice if "response_format" in request.body else script(request)
    project.server.requests.clear()
    words = ["eval", "repair", ".symrepl/bundles", "--attempts", "2", "--model", "openai:judge", "--jobs", "2"]
    words += ["--strategy", "critic", "--strategy", "rerun", "--strategy", "last-step"]
    critic, rerun, last = project.cli(*words, "--json").objects
    assert [(each["repaired"], each["failures"]) for each in (critic, rerun, last)] == [(2, 2), (0, 2), (0, 2)]
    assert [each["cost"]["calls"] for each in (critic, rerun, last)] == [6, 4, 4]
    assert critic["tokens_per_repair"] == critic["cost"]["tokens"] / 2
    assert (rerun["paired"]["only_first"], rerun["paired"]["p"], rerun["p_holm"]) == (2, 0.5, 1)
    assert "Porto" not in critic["runs"][0]["intervention"]["hint"]

    again = project.cli(*words, "--strategy", "random-step", "--so-far", "--plot", "rates.svg")
    rows = [line.split()[:4] for line in again.stdout.splitlines()]
    assert ["critic", "2", "of", "2"] in rows
    assert ["random-step", "0", "of", "0"] in rows
    assert "2 of 2" in (project.folder / "rates.svg").read_text()
    assert len(project.server.requests) == 14


def test_an_outage_leaves_a_failure_unscored_and_a_budget_holds_over_resumes(project):
    project.server.script = clerk([0], [0])
    bundle = project.record(CLERK)
    for _ in range(2):
        made = attempt(project.forks(bundle, max_calls=2), Guide(), 3, quietly)
        assert (made.attempts, made.repaired_at, len(project.server.requests)) == (2, None, 3)
    project.server.script = lambda request: Reply("down", status=503)
    with pytest.raises(SymreplError, match="HTTP 503"):
        attempt(project.forks(bundle), Guide(), 3, quietly)
    assert attempt(project.forks(bundle), Guide(), 3, quietly, run=False) is None
    project.server.script = clerk([0, 1], [0])
    made = attempt(project.forks(bundle), Guide(), 3, quietly)
    assert (made.repaired_at, made.lost) == (2, 3)
    # It would be finished for any number of attempts, but the failures that were not repaired would not.
    assert attempt(project.forks(bundle), Guide(), 3, quietly, run=False) == made
    assert attempt(project.forks(bundle), Guide(), 4, quietly, run=False) is None


def test_rep_k_counts_runs_that_fail_in_the_same_way(project):
    # The first step of a rerun goes right, goes wrong as recorded, or goes wrong in another way.
    program = CLERK.replace("messages = [{", 'question += ask("Hello")\n    messages = [{')
    greetings, script = iter(["", "", " `track_order`", " Slip."]), clerk([1], [0])

    def model(request):
        if request.last == "Hello":
            return next(greetings)
        return Call("track_order", id="1187") if "Slip." in request.text else script(request)

    project.server.script = model
    forks = project.forks(project.record(program))
    assert repeat(forks, [], 3, quietly, run=False) == []
    replay, rerun = reproductions(repeat(forks, [], 3, quietly), 3)
    assert (replay.runs[0].step, [rep.value for rep in replay.rep]) == (1, [1, 1, 1])
    assert (rerun.runs[0].step, rerun.failed_again) == (0, pytest.approx(2 / 3))
    assert [rep.value for rep in rerun.rep] == pytest.approx([1 / 3, 0, 0])
    shown = project.cli("eval", "reproduction", forks.bundle.path, "--so-far", "--timeout", "90")
    assert ["rerun", "33.3%"] in [line.split()[:2] for line in shown.stdout.splitlines()]
