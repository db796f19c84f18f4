import json
from dataclasses import replace

import pytest

import symrepl
from support.scripted_judge import JUDGES, MARK, PROVIDERS, faulty_log, in_turn, judge
from support.trace_builder import FIND_ORDER, REFUND, Recorded, message_log
from symrepl import SymreplError

MODEL = PROVIDERS[1]
WINDOW = 4096


@pytest.fixture
def server(project):
    project.server.script = judge
    yield project.server
    assert project.server.rejected == []


def move(read=(), search=(), step=None, quote=MARK):
    suspects = [] if step is None else [{"reason": "It adds wrongly.", "step": step, "quote": quote}]
    return json.dumps({"read": [{"first": a, "last": b} for a, b in read], "search": search, "suspects": suspects})


@pytest.mark.parametrize("model", PROVIDERS)
@pytest.mark.parametrize("method", JUDGES)
def test_each_judge_names_the_step_through_each_sdk_and_its_analysis_replays(project, server, method, model):
    found = symrepl.diagnose(faulty_log(), method, model=model)
    best = found.suspects[0]
    assert (found.method, best.step, best.agent, best.quote) == (method, 5, "adder", MARK)
    assert found.cost.calls == len(server.requests)
    assert found.analysis.parent == project.folder / ".symrepl/bundles/analyses"

    replayed = project.replay(found.analysis)
    assert (replayed.status, replayed.replayed) == ("reproduced", found.cost.calls)
    assert replayed.result["suspects"][0]["step"] == 5
    assert len(server.requests) == found.cost.calls


@pytest.mark.parametrize("at", [1, 4, 7])
def test_binary_search_finds_any_step_in_a_logarithm_of_calls(server, at):
    found = symrepl.diagnose(faulty_log(at=at), "binary-search", model=MODEL)
    assert found.suspects[0].step == at
    assert found.cost.calls <= 4


def test_step_by_step_sees_no_later_step_and_may_find_nothing(server):
    assert symrepl.diagnose(faulty_log(steps=4, at=None), "step-by-step", model=MODEL).suspects == ()
    assert ['<step n="3"' in request.text for request in server.requests] == [False, False, True]


@pytest.mark.parametrize("method", JUDGES)
def test_a_log_far_longer_than_the_window_is_judged_in_prompts_that_fit(server, method):
    trace = faulty_log(steps=120, at=51, padding=8)
    found = symrepl.diagnose(trace, method, model=MODEL, context_window=WINDOW)
    assert found.suspects[0].step == 51
    assert found.notes
    assert sum(len(step.text) for step in trace.steps) > 5 * WINDOW
    assert max(len(r.text) / 2.5 + r.body["max_completion_tokens"] for r in server.requests) < WINDOW


@pytest.mark.parametrize("method", JUDGES)
def test_a_task_and_a_step_that_each_overflow_the_window_are_cut(server, method):
    trace = message_log("請求書を合計して。" * 3000, ("adder", f"So {MARK}. " + "数えた。" * 9000))
    assert symrepl.diagnose(trace, method, model=MODEL, context_window=WINDOW).suspects[0].step == 1
    assert max(len(r.text.encode()) / 2.5 + r.body["max_completion_tokens"] for r in server.requests) < WINDOW


def test_continual_sends_a_judge_that_settles_early_to_what_it_has_not_read(server):
    server.script = in_turn(move(step=1, quote="Part 1"), move(read=[(5, 5)]))
    found = symrepl.diagnose(faulty_log(padding=60), "continual", model=MODEL, context_window=8192)
    assert MARK not in server.requests[0].text
    assert "not read these steps in full: 1 to 7." in server.requests[1].last
    assert "in full: 1 to 4, 6 to 7." in server.requests[3].last
    assert found.suspects[0].step == 5
    assert found.notes == ("The judge read 2 of 8 steps in full.",)


def test_continual_names_a_symptom_that_the_answer_leaves_unexplained_once(server):
    run = Recorded("Where is order A-17?", tools=[FIND_ORDER])
    trace = run.call("find_order", {"order_id": "A-17"}, error="Timeout").say(f"It has shipped and {MARK}.").trace()
    server.script = lambda request: move(step=1, quote="Timeout")
    found = symrepl.diagnose(trace, "continual", model=MODEL)
    assert '<note step="2">' in server.requests[1].last
    assert found.cost.calls == 2


def test_continual_makes_a_judge_that_only_reads_answer_or_fail(server):
    server.script = lambda request: move(read=[(1, 7)], search=["part"])
    with pytest.raises(SymreplError, match="named no step"):
        symrepl.diagnose(faulty_log(padding=60), "continual", model=MODEL, context_window=WINDOW)
    assert len(server.requests) == 8
    assert max(len(r.text) / 2.5 + r.body["max_completion_tokens"] for r in server.requests) < WINDOW


def test_continual_refuses_to_read_steps_that_do_not_exist(server):
    server.script = lambda request: move(read=[(0, 10**12)])
    with pytest.raises(SymreplError, match="they are 0 to 7"):
        symrepl.diagnose(faulty_log(), "continual", model=MODEL)


def test_a_judge_sees_what_each_model_step_was_told_once(server):
    run = Recorded("Where is order A-17?", tools=[FIND_ORDER], system="Never guess.")
    trace = run.call("find_order", {"order_id": "A-17"}, "In Oslo").say(f"So {MARK}.").trace()
    symrepl.diagnose(trace, model=MODEL)
    sent = server.requests[0].last
    assert [sent.count(text) for text in ("Never guess.", "In Oslo", "Look up an order.")] == [1, 1, 1]


def test_a_judge_is_told_the_checks_reason_the_tools_the_contrast_and_who_said_what(server):
    def run(amount, outcome):
        paid = Recorded("Pay back order A-17.", tools=[REFUND]).say("How much?").brief("clerk", "All of it, please.")
        paid.call("refund", {"amount": amount}, "sent").say(f"So {MARK}.")
        return replace(paid.trace(outcome), id=outcome, task_id="7")

    symrepl.diagnose(replace(run(777, "failed"), reason="too much was paid"), peers=[run(70, "passed")], model=MODEL)
    sent = server.requests[0].last
    for told in ("too much was paid", '"order_id"', "one has amount=70", '<step kind="user">\nAll of it'):
        assert told in sent
    assert 'kind="result of refund, asked at step 1">\nsent' in sent
    assert sent.count('{"amount": 777}') == 1


def test_weigh_puts_the_candidates_side_by_side_in_step_order_and_takes_the_second_answer(server):
    def cite(*steps):
        return json.dumps({"suspects": [{"reason": f"Claim {n}.", "step": n, "quote": f"Part {n}"} for n in steps]})

    server.script = in_turn(cite(12, 99, 2), cite(2, 12))
    found = symrepl.diagnose(faulty_log(steps=14, at=None, padding=60), "weigh", model=MODEL)
    first, second = (request.last for request in server.requests)
    assert [suspect.step for suspect in found.suspects] == [2, 12]
    assert second.index("Claim 2.") < second.index("Claim 12.")
    assert len(second) < 0.85 * len(first)


def test_the_default_picks_by_model_outcome_and_length_and_says_why(server):
    def picked(trace, **options):
        found = symrepl.diagnose(trace, **options)
        return f"{found.method}: {found.chosen_because}"

    assert picked(faulty_log()) == "rules: no model is set"
    assert picked(replace(faulty_log(), outcome="passed"), model=MODEL).startswith("rules: the run passed")
    assert server.requests == []
    assert picked(faulty_log(), model=MODEL).startswith("weigh: the log fits")
    assert picked(faulty_log(padding=60), model=MODEL, context_window=WINDOW).startswith("continual: ")


@pytest.mark.parametrize("method", JUDGES)
def test_a_run_with_no_steps_has_no_suspect_and_costs_nothing(server, method):
    found = symrepl.diagnose(replace(faulty_log(), steps=()), method, model=MODEL)
    assert (found.suspects, server.requests) == ((), [])


def test_with_recording_turned_off_a_judge_writes_no_bundle(project, server, monkeypatch):
    monkeypatch.setenv("SYMREPL_DISABLE", "1")
    found = symrepl.diagnose(faulty_log(), model=MODEL)
    assert (found.suspects[0].step, found.analysis) == (5, None)
    assert list(project.folder.rglob("judge-*")) == []
