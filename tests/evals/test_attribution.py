import json

import pytest

from support.scripted_judge import PROVIDERS, chat_record, faulty_log, judge
from support.trace_builder import message_log
from symrepl._evals.attribution import Labelled, baselines, score
from symrepl._formats.who_and_when import Label


def hits(accuracy):
    return accuracy.agent.hits, accuracy.step.hits, accuracy.within.hits, accuracy.top_3.hits


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        ([12], (0, 0, 0, 0)),
        ([1], (1, 1, 1, 1)),
        ([2, 4, 1], (0, 0, 1, 1)),
        ([3, 4, 5, 1], (1, 0, 0, 0)),
        ([], (0, 0, 0, 0)),
    ],
)
def test_only_the_labelled_step_is_right_so_12_is_wrong_for_1(named, expected):
    assert hits(score("m", [Labelled(faulty_log(steps=14), Label(1, "adder"))], [named], k=1)) == expected


def test_a_method_that_abstains_is_scored_on_how_often_it_answers_and_is_then_right():
    scored = score("m", [Labelled(faulty_log(), Label(5, "adder"))] * 4, [[5], [1], [], []], k=0)
    assert (scored.step.value, scored.answered.value, scored.right_when_answered.value) == (0.25, 0.5, 0.5)
    assert scored.right_when_answered.interval == pytest.approx((0.0945, 0.9055), abs=1e-4)


def test_an_agent_whose_name_only_holds_the_labels_is_wrong():
    log = Labelled(message_log("Add.", ("adder", "41"), ("adder_2", "41")), Label(1, "adder"))
    assert score("m", [log], [[2]], k=0).agent.hits == 0


def test_the_baselines_are_what_their_names_say():
    trace = message_log("Add.", ("a", "Plan."), ("b", "```python\nprint(41)\n```"), ("b", "41"))
    worker, python, chance = baselines([Labelled(trace, Label(2, "b"))], k=1)
    assert (hits(worker), hits(python)) == ((0, 0, 1, 1), (1, 1, 1, 1))
    assert [share.value for share in (chance.agent, chance.step, chance.within, chance.top_3)] == [
        0.5,
        0.25,
        0.75,
        0.75,
    ]


def test_each_method_is_scored_with_its_cost_and_baselines_and_no_answer_is_wrong(project):
    records = [chat_record(faulty_log(at=at), id=f"c{at}", mistake_step=5) for at in (5, 3, None)]
    logs = project.write("\n".join([*records, chat_record(faulty_log())]), "logs.jsonl")
    project.server.script = judge
    methods = ["--method", "rules", "--method", "all-at-once"]
    ran = project.cli("eval", "attribution", logs, *methods, "--model", PROVIDERS[1], "--within", 2, "--json")
    rules, judged = ran.objects
    assert (ran.returncode, rules["method"], rules["cost"]["calls"], rules["model"]) == (0, "rules", 0, None)
    assert [judged[name]["hits"] for name in ("agent", "step", "within", "top_3")] == [2, 1, 2, 1]
    assert judged["step"]["interval"] == pytest.approx([0.0615, 0.7923], abs=1e-4)
    assert (judged["logs"], len(judged["errors"]), judged["cost"]["calls"], len(judged["baselines"])) == (3, 1, 5, 3)
    assert "1 run with no `mistake_step`" in ran.stderr
    assert not any("mistake_step" in json.dumps(request.body) for request in project.server.requests)


def test_a_bad_label_is_named_and_the_rest_are_scored(project):
    project.write(chat_record(faulty_log(), mistake_step="five"), "bad.json")
    project.write(chat_record(faulty_log(), mistake_step=1), "good.json")
    project.write(chat_record(faulty_log(), id="far", mistake_step=99), "late.json")
    project.write(chat_record(faulty_log(), id="who", mistake_step=1, mistake_agent="Adder"), "other.json")
    ran = project.cli("eval", "attribution", project.folder)
    assert ran.returncode == 2
    bad, far, who = ran.stderr.splitlines()
    assert "bad.json, line 1" in bad
    assert "run far: the label names step 99" in far
    assert "run who: the label names the agent 'Adder'" in who
    assert all(text in ran.stdout for text in ("3 labelled logs", "rules", "a random step"))
