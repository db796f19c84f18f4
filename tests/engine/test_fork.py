"""The world at the anchor, and what may happen after it."""

import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

import symrepl
from support.model_server import Reply
from support.programs import plain
from support.waiting import UNTIL_EXISTS, limit_time_once_hung, wait_until


def paying(decorator):
    setup = f"""
        {decorator}
        def pay(order):
            log(order)
            return f"paid {{order}}"
    """
    return plain('return ask(pay(ask("Which order?")))', setup)


def test_the_steps_before_the_anchor_cost_no_call(project):
    bundle = project.record(plain("return [ask(str(n)) for n in range(10)]"))
    project.server.requests.clear()
    (trial,) = project.fork(bundle, at=9)
    assert (trial.replayed, trial.live, [request.last for request in project.server.requests]) == (9, 1, ["9"])
    assert (trial.cost.calls, trial.cost.tokens) == (1, symrepl.load(trial.bundle).steps[9].usage.total)


@pytest.mark.parametrize("decorator", ['@symrepl.tool(effect="irreversible")', "@symrepl.tool"])
def test_ten_trials_across_a_payment_pay_once(project, decorator):
    bundle = project.record(paying(decorator))
    trials = project.fork(bundle, at=0, trials=10)
    assert len(project.effects) == 1
    assert {(trial.result, trial.simulated) for trial in trials} == {(symrepl.load(bundle).result, False)}
    assert [(held.name, held.allow) for held in trials[0].held_back] == [("pay", "--allow pay")]


def test_another_payment_gets_a_dry_run_and_the_trial_and_its_forks_are_simulated(project):
    bundle = project.record(paying("@symrepl.tool"))
    (trial,) = project.fork(bundle, at=0, output="B-2")
    assert (trial.simulated, "Dry run" in trial.result, len(project.effects)) == (True, True, 1)
    assert [step.origin for step in symrepl.load(trial.bundle).steps] == ["replaced", "dry-run", "live"]
    assert project.fork(trial.bundle, at=2)[0].simulated


@pytest.mark.parametrize(
    ("decorator", "settings", "allow", "payments"),
    [
        ('@symrepl.tool(effect="read")', "", [], 2),
        ("@symrepl.tool", '"p*" = "read"', [], 2),
        ('@symrepl.tool(effect="irreversible")', "", ["pay"], 2),
        ('@symrepl.tool(effect="irreversible")', '"*" = "read"', [], 1),
        ('@symrepl.tool(effect="read")', 'pay = "irreversible"', [], 1),
    ],
)
def test_what_lets_a_tool_run_after_the_anchor(project, decorator, settings, allow, payments):
    bundle = project.record(paying(decorator))
    project.write(f"[tool.symrepl.effects]\n{settings}", "pyproject.toml")
    project.fork(bundle, at=0, output="another order", allow=allow)
    assert len(project.effects) == payments


@pytest.mark.parametrize("outer", ["read", "state"])
def test_an_irreversible_tool_is_held_back_at_any_depth(project, outer):
    setup = f"""
        @symrepl.tool(effect="irreversible")
        def mail(text):
            log(text)
            return "sent"

        @symrepl.tool(effect="{outer}")
        def notify():
            with ThreadPoolExecutor() as pool:
                return pool.submit(mail, "hello").result()
    """
    bundle = project.record(plain('return ask("a"), notify(), ask("b")', setup))
    for at in range(3):
        (trial,) = project.fork(bundle, at=at)
        assert (trial.result[1], trial.simulated) == ("sent", False)
        assert project.replay(trial.bundle).status == "reproduced"
    assert project.effects == ["hello"]


def test_a_post_outside_a_tool_is_held_back_and_a_get_runs_unless_it_is_recorded(project):
    body = """
        site = os.environ["ANTHROPIC_BASE_URL"]
        order = ask("a")
        return client.get(site + "/stock", params={"o": order}).json(), client.post(site + "/orders", json=order).json()
    """
    bundle = project.record(plain(body))
    project.server.other.clear()
    (same,), (other,) = project.fork(bundle, at=0), project.fork(bundle, at=0, output="b")
    assert (same.result[1], other.result[1]["dry_run"]) == ({"ok": True}, True)
    assert [method for method, _, _ in project.server.other] == ["GET"]
    project.fork(bundle, at=0, allow=[same.held_back[0].name])
    assert project.server.other[-1][0] == "POST"


def test_an_unseen_connection_after_the_anchor_stops_the_fork_unless_a_tool_makes_it(project):
    setup = 'import urllib.request\ndef ping(): return urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"]).status'
    bundle = project.record(plain('return ask("a"), ping()', setup))
    with pytest.raises(symrepl.SymreplError, match="--allow network"):
        project.fork(bundle, at=0)
    project.edit("def ping", '@symrepl.tool(effect="read")\ndef ping')
    assert (project.fork(bundle, at=0)[0].result[1], len(project.server.other)) == (200, 2)


def test_a_replaced_tool_answer_keeps_the_tools_type(project):
    setup = '@symrepl.tool\ndef stock(): return {"left": 0}\n@symrepl.tool\ndef code(): return "7"'
    bundle = project.record(plain("return stock(), code()", setup))
    assert project.fork(bundle, at=0, output='{"left": 3}')[0].result == [{"left": 3}, "7"]
    assert project.fork(bundle, at=1, output="8")[0].result == [{"left": 0}, "8"]


def test_a_fork_stays_on_the_recorded_day_and_draws_fresh_ids(project):
    setup = """
        import datetime, uuid
        time.time = lambda real=time.time: real() - float(os.environ.get("SECONDS_AGO", 0))
    """
    body = "return [(ask(str(n)), str(datetime.datetime.now())[:7], uuid.uuid4().hex) for n in range(2)]"
    mid_month = datetime(2023, 11, 15, tzinfo=UTC).timestamp()
    bundle = project.record(plain(body, setup), env={"SECONDS_AGO": str(time.time() - mid_month)})
    before, after = symrepl.load(bundle).result
    (trial,) = project.fork(bundle, at=1)
    assert (trial.result[0], trial.result[1][:2]) == (before, after[:2])
    assert trial.result[1][2] != after[2]


def test_concurrent_calls_begun_before_the_anchor_are_replayed_though_they_ended_after_it(project):
    def script(request):
        Path(request.last).touch()
        if request.last == "slow":
            wait_until(Path("after").exists)
        return request.last

    project.server.script = script
    body = """
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(ask, "slow")
            until_exists("slow")
            return ask("anchor"), ask("after"), slow.result()
    """
    bundle = project.record(plain(body, UNTIL_EXISTS))
    project.server.requests.clear()
    (trial,) = project.fork(bundle, at=1)
    assert ([request.last for request in project.server.requests], trial.replayed) == (["anchor", "after"], 1)


def test_a_change_before_the_anchor_is_a_divergence_and_one_at_it_is_taken_and_listed(project):
    bundle = project.record(plain('return ask("first"), ask("second")'))
    project.edit("second", "2nd")
    (trial,) = project.fork(bundle, at=1)
    assert (trial.result[1], trial.excused) == (
        "You said: 2nd",
        ("the anchor's request differs from the recorded one",),
    )
    project.edit("first", "1st")
    (trial,) = project.fork(bundle, at=1, trials=3)
    assert (trial.divergence.step, trial.bundle) == (0, None)


def test_the_budget_stops_a_fork_in_the_middle_of_a_trial(project):
    bundle = project.record(plain('return [ask(task) for task in "abc"]'))
    project.server.requests.clear()
    whole, cut = project.fork(bundle, at=0, trials=5, max_calls=4)
    assert (whole.problem, cut.problem, len(project.server.requests)) == (None, "the budget ran out", 4)


@pytest.mark.parametrize(
    ("body", "answer", "problem"),
    [
        ('return ask("a")', Reply("overloaded", status=503), "HTTP 503: overloaded"),
        ('ask("a") == "die" and os._exit(9)', "die", "crashed"),
        ('ask("a") == "hang" and client.get(os.environ["ANTHROPIC_BASE_URL"]) and time.sleep(60)', "hang", "--timeout"),
    ],
)
def test_an_outage_a_crash_or_a_hang_is_no_failed_trial(project, monkeypatch, body, answer, problem):
    limit_time_once_hung(monkeypatch, lambda pid: project.server.other)
    bundle = project.record(plain(body, record="check=lambda result: False"))
    project.server.script = lambda request: answer
    (trial,) = project.fork(bundle, at=0, timeout=1 if answer == "hang" else 60)
    assert (trial.outcome, problem in trial.problem) == ("incomplete", True)
    assert trial.cost.calls == 1


def test_another_check_judges_the_trials(project):
    bundle = project.record(plain("return ask(question)", parameters="question", arguments='"a"'))
    project.write("def echoed(result, question): return result.endswith(question)", "checks.py")
    assert project.fork(bundle, at=0)[0].outcome == "unknown"
    assert project.fork(bundle, at=0, check="checks:echoed")[0].outcome == "passed"
    assert project.replay(bundle, check="checks:echoed").outcome == "passed"


PAY = '@symrepl.tool(effect="irreversible")\ndef pay(): log("paid")\n'


def test_a_tool_on_a_thread_that_the_run_did_not_start_is_refused(project):
    setup = (
        PAY
        + "import queue\njobs, done = queue.Queue(), queue.Queue()\n"
        + "threading.Thread(target=lambda: done.put(jobs.get()()), daemon=True).start()"
    )
    bundle = project.record(plain('ask("a")\njobs.put(pay)\nreturn done.get()', setup))
    assert "a call of pay from outside the run" in project.replay(bundle).divergence.reason
    with pytest.raises(symrepl.SymreplError, match="a call of pay from outside the run"):
        project.fork(bundle, at=0)
    assert project.effects == ["paid"]


def test_a_tool_called_after_the_runs_end_is_refused(project):
    body = """
        ask("a")
        ended = threading.Event()
        asyncio.current_task().add_done_callback(lambda task: ended.set())
        asyncio.get_running_loop().run_in_executor(None, lambda: (ended.wait(), pay()))
        await asyncio.sleep(0)
    """
    (trial,) = project.fork(project.record(plain(body, PAY)), at=0)
    assert (project.effects, "pay" in trial.excused[0]) == (["paid"], True)


def test_a_post_that_only_ends_like_a_providers_is_held_back(project):
    body = 'ask("a")\nclient.post(os.environ["ANTHROPIC_BASE_URL"] + "/posts/7/moderations", json={"ban": 1})'
    project.fork(project.record(plain(body)), at=0)
    assert len(project.server.other) == 1


def test_a_model_call_that_changes_what_the_provider_stores_needs_allowing(project):
    bundle = project.record(
        plain('return ask("a")').replace('"model": "small",', '"model": "m", "conversation": "c1",')
    )
    with pytest.raises(symrepl.SymreplError, match="--allow conversation"):
        project.fork(bundle, at=0)
    assert (project.fork(bundle, at=0, allow=["conversation"])[0].result, len(project.server.requests)) == (
        "You said: a",
        2,
    )


def test_a_program_that_cannot_use_a_made_up_answer_has_not_failed(project):
    setup = '@symrepl.tool\ndef book(name): return {"seat": 4}'
    (trial,) = project.fork(project.record(plain('return book(ask("a"))["seat"]', setup)), at=0, output="b")
    assert (trial.outcome, trial.problem) == (
        "incomplete",
        "the program could not use a made-up answer (KeyError: 'seat')",
    )


def test_a_replaced_answer_becomes_the_tools_own_class(project):
    setup = "import dataclasses\n@dataclasses.dataclass\nclass Stock: left: int\n"
    setup += "@symrepl.tool\ndef stock(): return Stock(0)"
    assert project.fork(project.record(plain("return stock().left", setup)), at=0, output='{"left": 3}')[0].result == 3


def test_trials_that_run_at_once_share_the_budget(project):
    bundle = project.record(plain('return [ask(task) for task in "abc"]'))
    project.server.requests.clear()
    assert symrepl.fork(bundle, at=0, trials=9, jobs=3, max_calls=7).cost.calls == len(project.server.requests) <= 7
