"""What reports say, and what is tried because of it. Nothing is run."""

import json
from pathlib import Path

import pytest

import symrepl
from symrepl._repair.candidates import candidates
from symrepl._repair.reports import read_report, unused

# The clerk calls find_order (0, 1) and answers without track_parcel (2); the writer repeats that (3).
TRACE = symrepl.load(Path(__file__).parents[2] / "bundles/demo/failure.symrepl")
DIAGNOSIS = {"id": TRACE.id, "source": "café.symrepl", "suspects": [{"step": 3, "score": 0.4, "reason": "It guessed."}]}


@pytest.fixture
def report(tmp_path):
    def read(content):
        (tmp_path / "report.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return read_report(tmp_path / "report.json")

    return read


def finding(**fields):
    return {"title": "No tracking", "verdict": "confirmed", "traces": [TRACE.id], "evidence": []} | fields


def first(report):
    return candidates(TRACE, leads=report.leads_on(TRACE))[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("as_list", [False, True])
def test_the_surest_suspect_is_tried_first_however_the_file_was_saved(report, encoding, indent, as_list):
    records = [DIAGNOSIS | {"id": "another"}, DIAGNOSIS]
    text = "\n".join(
        json.dumps(each, indent=indent, ensure_ascii=False) for each in ([records] if as_list else records)
    )
    tried = candidates(TRACE, leads=report(text.replace("\n", "\r\n").encode(encoding)).leads_on(TRACE))
    assert [each.intervention.step for each in tried[:2]] == [3, candidates(TRACE)[0].intervention.step] == [3, 2]
    assert not any("It guessed" in each.intervention.hint for each in tried)


def test_a_labelled_step_is_tried_first(report):
    assert first(report({"id": TRACE.id, "step": 3, "category": "stalled-progress"})).intervention.step == 3


def test_a_finding_gives_its_hint_at_its_step_and_a_refuted_one_gives_nothing(report):
    found = first(report({"findings": [finding(steps={TRACE.id: 0}, hint="Track it.")]}))
    assert (found.intervention.step, found.origin, found.evidence) == (0, "insights", "No tracking")
    assert found.intervention.hint.startswith("Track it.")
    assert first(report({"findings": [finding(steps={TRACE.id: None}, hint="Track it.")]})).intervention.step == 2
    assert first(report({"findings": [finding(evidence=[{"trace": TRACE.id, "step": 3}])]})).intervention.step == 3
    for unused_finding in (finding(verdict="refuted", hint="Track it."), finding(scout="reasons", hint="Say Lima.")):
        assert first(report({"findings": [unused_finding]})) == candidates(TRACE)[0]


def test_a_hint_that_names_a_tool_goes_to_the_last_step_that_was_offered_it(report):
    found = first(report({"findings": [finding(steps={TRACE.id: 3}, hint="Call `track_parcel` before you go on.")]}))
    assert (found.intervention.step, found.origin) == (2, "insights")


def test_a_source_goes_to_the_model_that_read_the_faulty_result(report):
    stale = {"traces": [TRACE.id], "path": "kb.md", "fault": "KB_CONTENT_STALE", "steps": {TRACE.id: 1}}
    found = first(report({"recommendations": [stale | {"hint": "Ids start with PX."}]}))
    assert (found.intervention.step, found.kind, found.evidence) == (2, "hint", "KB_CONTENT_STALE in kb.md")
    assert "Ids start with PX." in found.intervention.hint


def test_a_blamed_tool_is_tried_again_only_if_it_may_run(report):
    leads = report(DIAGNOSIS | {"suspects": [{"step": 1}]}).leads_on(TRACE)
    found = candidates(TRACE, leads=leads)[0]
    assert (found.kind, found.intervention.step, found.pair[1].step) == ("retry", 1, 2)
    assert {each.kind for each in candidates(TRACE, leads=leads, may_rerun=lambda step: False)} == {"hint"}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "is empty"),
        (b"anchor  step 2\n", "line 1: not valid JSON"),
        (b'{"findings": []}\n{"verdict": "verified"}', "line 2: this is not a report"),
        (DIAGNOSIS | {"suspects": [{"step": -1}]}, "`suspects.0.step`"),
        ({"findings": [finding(traces=7)]}, "`findings.0.traces`"),
        (DIAGNOSIS | {"suspects": [{"step": 4}]}, "names step 4 .* only 4 steps"),
    ],
)
def test_a_bad_report_is_refused_by_name(report, content, complaint):
    with pytest.raises(symrepl.SymreplError, match=rf"report\.json.*{complaint}"):
        report(content).leads_on(TRACE)


def test_a_report_on_other_runs_is_named_and_diagnoses_of_only_other_runs_are_refused(report):
    other, corpus = report(DIAGNOSIS | {"id": "another"}), report({"findings": []})
    assert unused([corpus], [TRACE.id]) == [f"{corpus.path} concerns none of these bundles"]
    assert len(unused([other, report(DIAGNOSIS)], [TRACE.id])) == 1
    with pytest.raises(symrepl.SymreplError, match="concerns none"):
        unused([other], [TRACE.id])
