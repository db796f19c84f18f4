import json
import re

import numpy as np
import pytest

from support.planted import planted
from support.programs import plain
from symrepl import SymreplError
from symrepl._analyst import Model
from symrepl._engine.plan import Cost
from symrepl._insights import insights, sandbox
from symrepl._insights.corpus import Corpus
from symrepl._insights.store import Reading
from symrepl._insights.tools import Similarity

MODEL = Model("openai", "small")
ODD = """
def matches(trace):
    for line in trace["lines"]:
        if line["channel"] == "sent" and re.search(r'"amount": \\d*[13579],', line["text"]):
            return line["step"]
"""
CODE = json.dumps({"fact": "code", "code": "import re" + ODD})
MOVES = {
    "Odd amounts fail.": [
        {"code": "open('runs.jsonl').read()"},
        {"code": "while True: pass"},
        {"code": "runs = load_traces(limit=999)"},
        {"code": f"print('seen', len(runs), compare_segments({CODE!r})['effect'])\n1 / 0"},
        {"code": f"print('seen', len(runs), compare_segments({CODE!r})['effect'])"},
        {"predicate": CODE, "title": "Refunds an odd amount", "hint": "Round it."},
    ],
    "Cards fail.": [
        {"code": "compare_segments(extract('Is it paid to a card?', limit=4))"},
        {"predicate": "extracted:Is it paid to a card?", "title": "Pays to a card"},
    ],
}


def analyst(request):
    if "Give up to" in request.last:
        return json.dumps({"ideas": list(MOVES)})
    if "Answer this of the run" in request.last:
        step = re.search(r'number="(\d+)"[^>]*>\nrefund\([^\n]*"card"', request.text)
        return json.dumps({"yes": bool(step), "step": int(step[1]) if step else 0, "quote": '"card"'})
    moves = next(moves for idea, moves in MOVES.items() if idea in request.text)
    turn = sum(message["role"] == "assistant" for message in request.messages)
    return json.dumps(dict.fromkeys(("code", "predicate", "title", "hint", "advice"), "") | moves[turn])


@pytest.fixture
def odd_amounts_fail(project, monkeypatch):
    """A cause that no scout finds without a model."""

    def run(box, code, real=sandbox.Sandbox.run, **inputs):
        """Only the endless loop gets a short limit, which a busy machine would make other code pass too."""
        with monkeypatch.context() as limits:
            if "while True" in code:
                box.__exit__()
                limits.setattr(sandbox, "SECONDS", 1.0)
            return real(box, code, **inputs)

    monkeypatch.setattr(sandbox.Sandbox, "run", run)
    corpus = planted(runs=48, repeats=1, brief=True)
    for record in corpus.records:
        record["success"] = (
            json.loads(record["messages"][-3]["tool_calls"][0]["function"]["arguments"])["amount"] % 2 == 0
        )
    project.server.script = analyst
    return corpus


def test_an_analyst_finds_what_scouts_miss_and_its_bad_code_does_no_harm(project, report_of, odd_amounts_fail):
    report = report_of(odd_amounts_fail, model=MODEL, question="Does the amount matter?")
    findings = {finding.title: finding for finding in report.findings if finding.scout == "analyst"}
    odd, card = findings["Refunds an odd amount"], findings["Pays to a card"]
    assert (odd.verdict, odd.hint) == ("confirmed", "Round it.")
    assert set(odd.traces) == {record["id"] for record in odd_amounts_fail.records if not record["success"]}
    assert card.verdict != "confirmed"
    assert '"card"' in card.evidence[0].quote
    told = "\n".join(request.last for request in project.server.requests)
    for words in (
        "PermissionError",
        "passed the limit of 1 seconds",
        "ZeroDivisionError",
        "seen 24 1.0",
        "amount matter",
    ):
        assert words in told
    assert max(request.text.count("Please refund") for request in project.server.requests) <= 16
    assert (report.cost.calls, project.server.rejected) == (len(project.server.requests), [])
    assert insights(["runs.jsonl"], count="extracted:Is it paid to a card?").findings[0].traces == card.traces

    again = insights(["runs.jsonl"], model=MODEL, question="Does the amount matter?")
    assert (again.cost.calls, again.findings) == (0, report.findings)


def test_the_analysis_replays_and_a_spent_budget_is_told(project, report_of, odd_amounts_fail):
    report = report_of(odd_amounts_fail, model=MODEL, budget=Cost(calls=2, tokens=10**6))
    assert len(project.server.requests) == 2
    assert any("--max-calls" in note for note in report.notes)
    assert project.replay(report.analysis).status == "reproduced"


def test_a_command_s_proposal_on_tasks_that_never_pass_is_counted_as_a_lead(project, report_of):
    corpus = planted(runs=60, repeats=3, brief=True)
    for number, record in enumerate(corpus.records):
        record["success"] = number // 3 % 2 == 0
        record["messages"][0]["content"] += f" Send {number // 3}."
    code = "def matches(trace):\n    return int(trace['lines'][0]['text'][-2]) % 2 == 1"
    move = {
        "code": "",
        "predicate": json.dumps({"fact": "code", "code": code}),
        "title": "Odd",
        "hint": "",
        "advice": "",
    }
    project.write(json.dumps(move), "move.json")
    project.write("""if grep -q 'Give up to'; then echo '{"ideas": ["Odd."]}'; else cat move.json; fi""", "ask.sh")
    report = report_of(corpus, model=Model.chosen(f"command:cd {project.folder} && sh ask.sh", 128_000))
    (odd,) = [each for each in report.findings if each.scout == "analyst"]
    assert (odd.verdict, odd.across_tasks, odd.matching.failed, odd.others.failed) == ("inconclusive", True, 30, 0)


def test_the_runs_own_model_can_be_the_analyst(project):
    body = "return ask(f'Order {number}')"
    source = plain(body, record="check=lambda result, number: number % 2 == 0", parameters="number", arguments="0")
    project.write(source + "    for number in range(1, 12):\n        main(number)\n")
    project.run()
    project.server.script = lambda request: '{"ideas": []}'
    report = insights([".symrepl"], model=Model.chosen("same", 128_000))
    assert (report.cost.calls, report.notes[-1]) == (2, "The analyst proposed nothing that could be tested.")


def test_a_question_needs_a_model(project):
    with pytest.raises(SymreplError, match="--question needs a model"):
        insights([project.folder], question="Why?")


@pytest.mark.parametrize("code", ["import socket", "import os\nos.environ['HOME']", "x = 'a' * 10**10", "def"])
def test_code_reaches_nothing_outside_and_the_sandbox_goes_on(code):
    with sandbox.Sandbox({}) as box:
        with pytest.raises(sandbox.CodeError):
            box.run(code)
        assert box.run("print(1)\n2") == (2, "1\n")


def test_lines_are_found_by_meaning(project):
    runs = planted(runs=4, signs=True, strength=1, causes=["argument", "missing", "order"])
    corpus = Corpus([runs.write(project.folder / "runs.jsonl")], Reading())
    try:
        (nearest,) = Similarity(corpus, np.arange(4)).nearest("apologies for a mistake", 1)
    except ValueError as error:
        pytest.skip(f"the embedding model cannot be downloaded: {error}")
    assert nearest["text"] == "Sorry, something went amiss."
