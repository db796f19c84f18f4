import itertools
import threading

import pytest

import symrepl
from support.clerk import CLERK, clerk
from support.model_server import Reply
from support.programs import plain
from symrepl._base.defaults import TRIALS
from symrepl._bundle.reader import read_bundle
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Trial
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._repair.batch import search
from symrepl._repair.candidates import candidates
from symrepl._runner.pool import Pool
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import confirm_sequentially


@pytest.fixture
def failure(project):
    project.server.script = clerk([0], [0])
    return project.record(CLERK)


def confirmed(project, failure, each=4):
    """The first candidate alone, so that no trials go to screening."""
    forks, best = project.forks(failure), candidates(symrepl.load(failure))[0]
    return confirm_sequentially(Trials(forks, "alone"), tuple(map(forks.arm, best.pair)), each)


@pytest.mark.parametrize(
    ("with_hint", "without", "verdict", "counts"),
    [
        ([1], [0], "verified", (3, 0)),
        ([1, 0], [1, 0], "flaky", (2, 2)),
        ([0], [1, 0], "flaky", (0, 2)),
        ([1, 0, 0, 0], [0], "inconclusive", (1, 0)),
        ([0], [0], "unrepaired", (0, 0)),
    ],
)
def test_the_verdict_follows_the_fresh_trials(project, failure, with_hint, without, verdict, counts):
    project.server.script = clerk(with_hint, without)
    repair = confirmed(project, failure)
    assert (repair.verdict, (repair.treated.passed, repair.control.passed)) == (verdict, counts)
    assert repair.treated.trials == repair.control.trials


def test_the_hint_names_the_tool_quotes_the_evidence_and_holds_no_answer(project, failure):
    project.server.script = clerk([1], [0])
    repair = project.repair(failure)
    assert (repair.step, repair.symptom.category) == (0, "plan-action-mismatch")
    assert all(text in repair.intervention.hint for text in ("Call the tool `track_order`", "In Leeds."))
    assert "Where is order" not in repair.intervention.hint
    assert not any("Porto" in each.intervention.hint for each in repair.screened)
    evidence = [symrepl.load(path) for path in (*repair.treated.passing, *repair.control.failing)]
    by_time = sorted(evidence, key=lambda trace: trace.started)
    assert [(trace.outcome, trace.parent.hint is None) for trace in by_time] == [
        ("passed", False),
        ("failed", True),
    ] * 3
    assert len(list(repair.treated.passing[0].parent.iterdir())) == 6 + sum(each.trials for each in repair.screened)


def test_a_hopeless_search_gives_up_before_all_its_trials(project, failure):
    repair = confirmed(project, failure, TRIALS)
    assert (repair.verdict, repair.treated.trials) == ("unrepaired", 4)


def test_an_outage_is_not_counted_and_a_long_one_stops_the_search(project, failure):
    script, calls = clerk([1], [0]), itertools.count()
    project.server.script = lambda request: Reply("down", status=503) if next(calls) % 7 == 3 else script(request)
    repair = project.repair(failure)
    assert (repair.verdict, repair.treated.passed, repair.treated.trials, repair.lost > 0) == ("verified", 3, 3, True)
    project.server.script = lambda request: Reply("down", status=503)
    repair = project.repair(failure)
    assert (repair.verdict, repair.lost, "HTTP 503" in repair.stopped_because) == ("inconclusive", 3, True)


def test_an_interrupted_search_resumes_without_paying_twice(project, failure):
    project.server.script = clerk([1], [0])
    whole = project.repair(failure).cost.calls
    project.server.requests.clear()
    seen = []

    def interrupt(tried):
        seen.append(tried)
        if len(seen) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(project.forks(failure), 4, interrupt)
    repair = project.repair(failure)
    assert (repair.verdict, repair.cost.calls, len(project.server.requests)) == ("verified", whole, whole)


def test_a_finished_trial_is_kept_while_an_earlier_one_still_runs(project):
    bundle, released = project.record(plain('return ask("a")', record="check=lambda result: False")), threading.Event()
    project.server.script = lambda request: str("slow" in request.text and released.wait(60))
    slow, quick = Intervention(step=0, hint="slow"), Intervention(step=0, hint="quick")

    def interrupt(tried):
        raise KeyboardInterrupt

    with Pool(2) as pool:
        forks = Forks(read_bundle(bundle), pool, Limits(), for_verdict=True)
        with pytest.raises(KeyboardInterrupt):
            Trials(forks, "design", interrupt).run("phase", [slow, quick], 1)
    released.set()
    assert [len(Trials(forks, "design").of("phase", each)) for each in (slow, quick)] == [0, 1]


def test_a_budget_that_runs_out_gives_no_verdict_until_the_rest_is_run(project, failure):
    project.server.script = clerk([1], [0])
    project.server.requests.clear()
    repair = project.repair(failure, trials=8, max_calls=10)
    assert (repair.verdict, repair.treated.passed, len(project.server.requests)) == ("inconclusive", 2, 10)
    assert project.repair(failure, trials=8, max_calls=10).verdict == "verified"


def test_no_verdict_rests_on_a_dry_run(project):
    project.server.script = clerk([0], [0])
    bundle = project.record(CLERK.replace('(effect="read")', "").replace('"Porto" in result', '"Leeds" not in result'))
    project.server.script = clerk([1], [0])
    repair = project.repair(bundle)
    assert (repair.verdict, repair.simulated, repair.held_back[0].allow) == (
        "inconclusive",
        False,
        "--allow track_order",
    )


def test_a_run_with_no_check_is_told_how_to_give_one_before_anything_is_spent(project):
    bundle = project.record(plain('return ask("a")'))
    with pytest.raises(symrepl.SymreplError, match="--check MODULE:FUNCTION"):
        project.repair(bundle)
    assert len(project.server.requests) == 1


def test_a_failure_that_the_check_cannot_see_is_refused(project):
    bundle = project.record(plain('return ask("a")', record="check=lambda result: True"))
    symrepl.label(bundle, passed=False)
    with pytest.raises(symrepl.SymreplError, match="name a check that fails it"):
        project.repair(bundle)


def test_trials_of_other_code_are_not_taken_up_again(project, failure):
    project.write("", "prompts.py")
    project.repair(failure, max_calls=3)
    project.write("EDITED = True", "prompts.py")
    assert project.repair(failure, max_calls=3).cost.calls == 3


def test_a_model_that_hangs_is_not_hinted_at_as_a_tool_and_stops_the_search(project):
    project.server.script = lambda request: Reply("down", status=400)
    forks = project.forks(project.record(CLERK))
    problem = {"problem": "the model did not answer before --timeout", "problem_kind": "no-answer"}
    forks.trial = lambda intervention, budget: Trial(bundle=None, timed_out=True, cost=Cost(calls=1), **problem)
    repair = search(forks, 4)
    assert not any("`small` again" in each.intervention.hint for each in repair.screened)
    assert (repair.cost.calls, "did not answer before --timeout" in repair.stopped_because) == (3, True)
    assert repair.notes == ("3 trials not counted: the model did not answer before --timeout",)
