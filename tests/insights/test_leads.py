import json
import random

import pytest

from support.planted import Planted, planted
from support.shared_data import shared_data
from symrepl._insights import insights
from symrepl._insights.predicates import write_predicate

CAUSES = {
    "currency": ("Pay €{n} to {name}.", "paid in the wrong currency"),
    "negative": ("Pay -{n} to {name}.", "the sign of {n} was lost"),
    "date": ("Pay {n} to {name} on 03/{m}/2026.", "wrong day: expected {name}day, got {name}night"),
    "word": ("Pay {n} to {name}, split in two.", "made 1 payment where 2 were due"),
}


def chat(request, *calls):
    messages = [{"role": "user", "content": request}]
    for number, (name, arguments) in enumerate(calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": "done"},
        ]
    return [*messages, {"role": "assistant", "content": "Done."}]


def always_failing(repeats, passing=35):
    """25 tasks that fail every time, for four causes that lie in their requests."""
    chance, made = random.Random(0), Planted([], {cause: set() for cause in CAUSES}, set())
    for task, cause in enumerate([*(list(CAUSES) * 7)[:25], *[None] * passing]):
        fields = {"n": chance.randrange(10, 900), "m": chance.randrange(10, 28)}
        fields["name"] = "".join(chance.choices("bdklmnaeio", k=6))
        request, reason = (each.format(**fields) for each in CAUSES.get(cause, ("Pay {n} to {name}.", "")))
        request = chance.choice(["", "Hello. ", "Quick one. ", "Good morning. "]) + request
        for run in (f"run-{task}-{repeat}" for repeat in range(repeats)):
            messages = chat(request, ("pay", {"to": fields["name"]}))
            made.records.append(
                {"id": run, "task_id": f"t{task}", "success": not cause, "messages": messages, "why": reason}
            )
            made.causes.get(cause, set()).add(run)
    return made


@pytest.mark.parametrize("repeats", [1, 3])
def test_tasks_that_always_fail_are_grouped_by_what_their_inputs_share(report_of, repeats):
    corpus = always_failing(repeats)
    standing = [each for each in report_of(corpus).findings if each.verdict != "refuted"]
    assert sorted(map(corpus.cause_of, standing), key=str) == sorted(CAUSES)
    for finding in standing:
        assert insights(["runs.jsonl"], count=write_predicate(finding.predicate)).findings[0].traces == finding.traces


def test_failures_alone_are_grouped_by_the_check_s_reason(project):
    corpus = always_failing(1, passing=0)
    asked = {each["messages"][0]["content"]: each["why"] for each in corpus.records}
    project.write(
        f"import symrepl\nWHY = {asked!r}\n"
        "@symrepl.record(check=lambda result, request: (False, WHY[request]))\ndef main(request):\n    return 'Done.'\n"
        "if __name__ == '__main__':\n    for request in WHY:\n        main(request)\n"
    )
    project.run()
    findings = insights([".symrepl"]).findings
    assert {(each.predicate[0].fact, len(each.traces), each.verdict, each.hint) for each in findings} == {
        ("reason:paid in the wrong currency", 7, "inconclusive", None),
        ("reason:the sign of # was lost", 6, "inconclusive", None),
        ("reason:wrong day: expected # got #", 6, "inconclusive", None),
        ("reason:made # payment where # were due", 6, "inconclusive", None),
    }
    assert "“€" in findings[0].reason
    assert insights([".symrepl"], count="reason:the sign of #").findings[0].verdict == "inconclusive"


@pytest.mark.parametrize("seed", range(3))
def test_failures_by_chance_get_no_lead_on_their_inputs(report_of, seed):
    assert [
        each.title for each in report_of(planted(runs=60, repeats=1, seed=seed)).findings if each.scout == "inputs"
    ] == []


@pytest.mark.parametrize("compared", [True, False])
def test_what_marks_a_folder_is_not_called_a_cause(project, compared):
    for folder, detail in {"good": "full", "bad": "brief"}.items():
        records = [
            {
                "id": f"{folder}-{task}",
                "task_id": f"t{task}",
                "success": folder == "good" or task >= 14,
                "messages": chat(f"Look up order {task}.", ("find", {"detail": detail})),
            }
            for task in range(55)
        ]
        (project.folder / folder).mkdir()
        Planted(records, {}, set()).write(project.folder / folder / "runs.jsonl")
    report = insights([], compare=("good", "bad")) if compared else insights(["good", "bad"])
    (marker,) = [each for each in report.findings if "brief" in each.title]
    assert (marker.verdict, marker.effect, marker.failures_explained, marker.hint) == ("inconclusive", None, 0, None)
    assert "none confirmed" in report.statement


def test_each_count_has_exactly_its_runs(report_of):
    corpus = planted(["argument"], runs=80, strength=1)
    for record in corpus.records[::5]:
        del record["success"]
    outcomes = {each["id"]: each["success"] for each in corpus.records if "success" in each}
    finding = report_of(corpus).findings[0]
    assert sorted(finding.matching.traces + finding.others.traces) == sorted(outcomes)
    for bar in (finding.matching, finding.others):
        assert [outcomes[run] for run in bar.traces] == [False] * bar.failed + [True] * (bar.runs - bar.failed)


def test_airline_failures_are_grouped_by_where_they_part_from_passing_runs(project):
    report = insights([shared_data("tau_bench/gpt-4o-airline.json")])
    groups = [each for each in report.findings if each.scout == "contrast"]
    assert len(groups) >= 3
    assert all(each.matching.failed == len(each.traces) >= 3 and each.effect is None for each in groups)
    extra = next(each for each in groups if each.predicate[0].fact == "contrast:cancel_reservation=extra")
    assert all(each.quote.startswith("cancel_reservation(") for each in extra.evidence)
