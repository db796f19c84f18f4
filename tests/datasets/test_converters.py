import functools
import json
import math

import pytest
from converters import assistantbench_check, webarena_check
from converters.__main__ import main

from support.shared_data import shared_data
from symrepl._formats.tasks import read_tasks

SHOP = "--site=SHOPPING=http://shop.test/"
QUESTION = {"id": "q1", "task": "How many?", "answer": "12", "gold_url": "http://a.test", "explanation": "Count."}


def intent(task_id=1, data=(6,), items=None, more=(), site="__SHOPPING__"):
    check = {
        "evaluator": "AgentResponseEvaluator",
        "expected": {"task_type": "RETRIEVE", "status": "SUCCESS", "retrieved_data": list(data)},
        "results_schema": {"type": "array", "items": items or {"type": "number"}},
    }
    return {"task_id": task_id, "intent": "Count them.", "start_urls": [f"{site}/cart"], "eval": [check, *more]}


def response(data, status="SUCCESS"):
    return {"task_type": "retrieve", "status": status, "retrieved_data": data}


@pytest.fixture
def convert(tmp_path, capsys):
    def run(benchmark, records, *options):
        source, out = tmp_path / "source.jsonl", tmp_path / "tasks.jsonl"
        source.write_text("\n".join(map(json.dumps, records)))
        status = main([benchmark, str(source), "--out", str(out), *options])
        printed = capsys.readouterr()
        assert status == (0 if out.exists() else 2)
        return (read_tasks(out), printed.out) if status == 0 else (None, printed.err)

    return run


def test_webarena_fills_sites_in_and_says_what_it_leaves_out(convert):
    records = [
        intent(1, ["__SHOPPING__/a"], {"type": "string", "format": "url"}),
        intent(2, more=[{"evaluator": "NetworkEventEvaluator", "expected": {"url": "__SHOPPING__"}}]),
        intent(3, site="__GITLAB__"),
        intent(4, ["3km"], {"type": "string", "format": "distance"}),
    ]
    (task,), printed = convert("webarena", records, SHOP)
    assert (task.id, task.input["start_urls"]) == ("1", ["http://shop.test/cart"])
    assert all(reason in printed for reason in ("1: the score needs the browser's", "--site GITLAB=", "'distance'"))
    check = functools.partial(webarena_check.passes, expected=task.expected)
    assert check(f"Done.\n```json\n{json.dumps(response(['http://shop.test/a/']))}\n```", **task.input)
    assert not check(response(["http://shop.test/b"]), **task.input)
    assert not check(response(["http://shop.test/a"], status="UNKNOWN_ERROR"), **task.input)
    assert not check("http://shop.test/a", **task.input)


@pytest.mark.parametrize(
    ("wanted", "items", "right", "wrong"),
    [
        ([1200], {"type": "number"}, "1,200", [12]),
        ([0], {"type": "number"}, 0, None),
        ([68.5], {"format": "currency"}, ["$68.50"], ["68.55"]),
        (["01/16/2023"], {"format": "date"}, ["2023-01-16"], ["2023-01-17"]),
        (["January"], {"format": "month"}, ["jan"], ["June"]),
        (["Café-Bar™"], {}, ["cafe  bar"], ["cafe"]),
        (["^@?ada$"], {}, ["@Ada"], ["adam"]),
        ([["Ann Lee", "Ann"], "Ann Lee"], {}, ["Ann Lee", "Ann"], ["Ann", "Ann"]),
        (["a", "b"], {}, ["b", "a"], ["a", "b", "c"]),
        ([{"n": 2, "on": None}], {"properties": {"n": {"type": "number"}}}, {"n": "2.0", "on": None}, [{"n": 2}]),
    ],
)
def test_webarena_compares_values_by_their_schema(wanted, items, right, wrong):
    expected = response(wanted) | {"ordered": False, "schema": {"items": items}}
    assert webarena_check.passes(response(right), expected=expected)
    assert not webarena_check.passes(response(wrong), expected=expected)


def test_webarena_keeps_to_an_order_where_the_task_has_one():
    expected = response(["a", "b"]) | {"ordered": True, "schema": {}}
    assert [webarena_check.passes(response(list(data)), expected=expected) for data in ("ab", "ba")] == [True, False]


def test_the_hard_set_s_own_answers_pass_and_others_fail(convert):
    records = json.loads(shared_data("webarena_verified/webarena-verified-hard.json").read_text(encoding="utf-8"))
    sites = [f"--site={name}=http://{name}.test" for name in ("SHOPPING", "SHOPPING_ADMIN", "REDDIT", "GITLAB")]
    tasks, printed = convert("webarena", records, *sites, "--site=SSH_HOST=git.test")
    assert (len(tasks), printed.splitlines()[1:]) == (71, ["Left out 187: the score needs the browser's network log."])
    for task in tasks:
        assert not webarena_check.passes(response(["something else"]), expected=task.expected)
        if '"^' not in json.dumps(task.expected):  # A pattern is no answer.
            answer = task.expected | {"retrieved_data": list(map(first, task.expected["retrieved_data"] or []))}
            assert webarena_check.passes(json.dumps(answer), expected=task.expected), task.id


def first(value):
    if isinstance(value, dict):
        return {key: first(item) for key, item in value.items()}
    return value[0] if isinstance(value, list) else value


def test_assistantbench_passes_on_the_question_alone_and_judges_by_the_least_score(convert):
    (task,), printed = convert("assistantbench", [QUESTION, QUESTION | {"id": "q2", "answer": None}], "--min-score=.9")
    assert "Left out 1: there is no answer" in printed
    assert not any(secret in json.dumps(task.input) for secret in ("12", "a.test", "Count"))
    check = functools.partial(assistantbench_check.passes, expected=task.expected)
    assert [check(result, **task.input) for result in ("12", "13", "14")] == [True, True, False]


@pytest.mark.parametrize(
    ("result", "answer", "score"),
    [
        ("$1,200", "1200", 1),
        ("14,2%", "14.2", 1),
        (20, "10", 1 - math.log(2)),
        ("30", "10", 0),
        ("-10", "10", 0),
        ("0", "0", 1),
        ("ten", "10", 0),
        ("[10, 11]", "10", 0),
        ("the Red-Lion!", "Red Lion", 1),
        ("Zoe\u0308\u2019s", "Zo\u00eb's", 1),
        ("Red Lion Inn", "Red Lion", 0.8),
        ("Route 67", "Route 66", 0),
        ("", "Red Lion", 0),
        ('["Oak", "Elm"]', "Elm\nOak\nAsh", 2 / 3),
        ("Oak\nElm", "Elm\nOak", 1),
        ('{"shop": "Acme", "price": "$5"}', "{'shop': 'acme', 'price': 5}", 1),
        ([{"shop": "Acme"}], '{"shop": "Acme", "price": 5}\n{"shop": "Best", "price": 7}', 1 / 3),
        ("Acme", '{"shop": "Acme"}', 0),
    ],
)
def test_assistantbench_scores_each_kind_of_answer(result, answer, score):
    assert assistantbench_check.score(result, answer) == pytest.approx(score)


@pytest.mark.parametrize(
    ("benchmark", "records", "options", "message"),
    [
        ("webarena", [intent(), QUESTION], [SHOP], "line 2: not a task of WebArena-Verified (`task_id`"),
        ("webarena", [intent(), intent(1.0)], [SHOP], "line 2: the id '1' is already used on line 1"),
        ("webarena", [], [SHOP], "is empty"),
        ("webarena", [intent()], [], "no --site SHOPPING="),
        ("webarena", [intent()], ["--site=SHOPPING"], "--site takes NAME=URL"),
        ("webarena", [intent()], ["--site=SHOP=http://shop.test"], "It has: SHOPPING"),
        ("webarena", [intent()], ["--site=SHOPPING=shop.test"], "must begin with http://"),
        ("assistantbench", ["text"], [], "line 1: not a task of AssistantBench (it must be an object)"),
        ("assistantbench", [QUESTION | {"answer": None}], [], "use the validation split"),
        ("assistantbench", [QUESTION], ["--min-score=90"], "at most 1, not 90"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(convert, benchmark, records, options, message):
    tasks, printed = convert(benchmark, records, *options)
    assert tasks is None
    assert message in printed


def test_the_benchmark_s_file_is_never_written_over(tmp_path):
    source = tmp_path / "dev.jsonl"
    source.write_text(json.dumps(QUESTION))
    assert main(["assistantbench", str(source), "--out", str(source)]) == 2
    assert json.loads(source.read_text()) == QUESTION
