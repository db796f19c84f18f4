import json
import random

import pytest

import symrepl
from support.planted import Planted, planted
from support.shared_data import shared_data
from symrepl._insights import design, insights
from symrepl._insights.predicates import write_predicate
from symrepl._insights.summary import as_markdown
from symrepl._store.reports import jsonable


def confirmed(report):
    return [finding for finding in report.findings if finding.verdict == "confirmed"]


@pytest.mark.parametrize("cause", ["threshold", "missing", "order", "pair", "phrase"])
def test_a_planted_cause_is_confirmed_and_nothing_else(report_of, cause):
    corpus = planted([cause], runs=80, repeats=1, seed=1, strength=0.95)
    (finding,) = confirmed(report_of(corpus))
    assert (corpus.cause_of(finding), finding.timing) == (cause, "before")
    assert finding.effect.interval[0] > 0.3
    assert (finding.hint is None) == (cause == "phrase")


def test_a_marker_of_hard_tasks_is_refuted(report_of):
    corpus = planted(runs=120, seed=3)
    for record in corpus.records:
        runs = [each["id"] for each in corpus.records if each["task_id"] == record["task_id"]]
        record["success"] = len(corpus.decoy.intersection(runs)) < 2
    report = report_of(corpus)
    assert confirmed(report) == []
    (decoy,) = [finding for finding in report.findings if set(finding.traces) == corpus.decoy]
    assert (decoy.verdict, decoy.hint, decoy.failures_explained) == ("refuted", None, 0)
    assert "vanishes within tasks" in decoy.reason


@pytest.mark.parametrize(("tasks", "repeats", "verdict"), [(10, 6, "inconclusive"), (24, 2, "confirmed")])
def test_a_word_of_the_request_counts_once_however_often_it_was_run(report_of, tasks, repeats, verdict):
    corpus = planted(runs=tasks * repeats, repeats=repeats, brief=True)
    for number, record in enumerate(corpus.records):
        del record["task_id"]
        record["success"] = number // repeats % 2 == 0
        record["messages"][0]["content"] += " Quickly." * (not record["success"])
    (finding,) = [each for each in report_of(corpus).findings if each.predicate[0].fact == "asked:quickly"]
    assert finding.verdict == verdict


def test_a_sign_does_not_hide_the_cause_and_all_can_be_checked(report_of, project):
    corpus = planted(["argument"], runs=100, seed=2, signs=True)
    for record in corpus.records:
        record["tags"] += ["outcome=" + str(record["success"]), "graded-ok" if record["success"] else "failed"]
    report = report_of(corpus)
    cause, sign = confirmed(report)
    assert (corpus.cause_of(cause), sign.timing, sign.failures_explained) == ("argument", "sign", 0)
    assert "tag" not in sign.title
    for evidence in (*cause.evidence, *sign.evidence):
        assert evidence.quote in symrepl.load(f"{evidence.source}#{evidence.trace}").steps[evidence.step].text
    assert "voucher" in cause.evidence[0].quote
    (again,) = insights(["runs.jsonl"], count=json.dumps(jsonable(cause.predicate))).findings
    assert (again.traces, again.effect) == (cause.traces, cause.effect)
    assert f"--count {write_predicate(cause.predicate)}" in as_markdown(report)
    assert insights(["runs.jsonl"]) == report


def test_a_count_tells_of_a_slip_or_a_safeguard_and_keeps_the_verdict_of_a_search(report_of):
    corpus = planted(["missing"], runs=40, repeats=1, seed=7, strength=0.6)
    slip = report_of(corpus, count='{"fact": "call:verify_cust", "absent": true}')
    assert slip.findings == ()
    assert "No run has call:verify_cust. The nearest facts: call:verify_customer" in slip.statement
    (safeguard,) = insights(["runs.jsonl"], count="call:verify_customer").findings
    assert "fail less often" in safeguard.reason
    opposite = safeguard.reason.partition("--count ")[2].strip("'")
    assert insights(["runs.jsonl"], count=opposite).findings[0].verdict == "confirmed"
    lead = insights(["runs.jsonl"]).findings[0]
    assert (lead.title, lead.verdict) == ("Never calls `verify_customer`", "inconclusive")
    assert insights(["runs.jsonl"], count=opposite).findings == (lead,)


def test_the_choice_behind_an_error_is_the_finding(report_of):
    corpus, chance = planted(runs=80, repeats=1, seed=4), random.Random(0)
    for record in corpus.records:
        del record["messages"][1 : 3 if record["id"] in corpus.decoy else 1]
        broke = "shop" in record["messages"][1]["tool_calls"][0]["function"]["arguments"] and chance.random() < 0.9
        record["messages"][2]["content"], record["success"] = (
            f"Error: no till {chance.randrange(99)}" * broke or "done",
            not broke,
        )
    (finding,) = confirmed(report_of(corpus))
    assert finding.title == "Calls `find_order` with `source` = shop"
    assert any("no till #" in title for title in finding.also)


def test_with_enough_runs_findings_are_tested_on_other_tasks(report_of, monkeypatch):
    monkeypatch.setattr(design, "_SPLIT_RUNS", 400)
    corpus = planted(["argument", "version"], runs=400, seed=5, brief=True)
    report = report_of(corpus)
    assert report.held_out
    assert sorted(map(corpus.cause_of, confirmed(report))) == ["argument", "version"]


@pytest.mark.parametrize(
    ("runs", "success", "said"), [(0, True, "no runs"), (5, False, "Too few"), (12, True, "Every run passed")]
)
def test_an_empty_tiny_or_passing_corpus_gets_a_statement(report_of, runs, success, said):
    report = report_of(Planted([each | {"success": success} for each in planted(runs=runs).records], {}, set()))
    assert (report.traces, report.findings) == (runs, ())
    assert said in report.statement


@pytest.mark.parametrize("success", [None, False])
def test_with_nothing_to_compare_symptoms_are_counted(report_of, success):
    corpus = planted(runs=12, repeats=1, brief=True)
    for number, record in enumerate(corpus.records):
        record["success"] = success
        record["messages"][-2]["content"] = f"Error: <b>order</b> {number} is locked" if number < 9 else "done"
    report = report_of(corpus)
    (first,) = [finding for finding in report.findings if "is locked" in finding.title]
    assert (report.basis, first.share, first.effect, first.verdict) == ("prevalence", 0.75, None, "inconclusive")
    assert r"\<b\>order\</b\> \# is locked" in as_markdown(report)


def test_two_versions_are_compared(report_of):
    corpus = planted(["version"], runs=100, seed=6)
    for record in corpus.records:
        record["tags"] = dict(tag.split("=") for tag in record["tags"])
        record["system"] = "Handle refunds."
        if record["tags"]["version"] == "2":
            record["system"] += " Be brief."
            record["messages"][1]["tool_calls"][0]["function"]["name"] = "search"
    comparison = report_of(corpus, compare=("version=1", "2")).comparison
    assert comparison.effect.interval[0] > 0.3
    assert {change.title: change.shares for change in comparison.changes}["Calls `search`"] == (0, 1)
    assert [each.shares for each in comparison.changes if each.title.endswith(", with “Be brief.”")] == [(0, 1)]
    with pytest.raises(symrepl.SymreplError, match=r"No run belongs to 'v9'.*version=1"):
        insights(["runs.jsonl"], compare=("version=1", "v9"))


def test_airline_runs_neither_blame_nor_credit_transfers(project):
    report = insights([shared_data("tau_bench/gpt-4o-airline.json")])
    verdicts = {finding.predicate[0].fact: finding.verdict for finding in report.findings}
    assert verdicts["call:transfer_to_human_agents"] == "refuted"
    assert "89 of the 116 failures are silent" in report.notes[0]
    (unasked,) = insights([shared_data("tau_bench/gpt-4o-airline.json")], count="unconfirmed:*").findings
    assert unasked.matching.failed > 0.9 * unasked.matching.runs > 20
