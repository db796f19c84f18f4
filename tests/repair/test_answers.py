"""What may be said of a run. Nothing is run."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import symrepl
from support.trace_builder import Recorded, spec
from symrepl._bundle.reader import read_bundle
from symrepl._repair.answers import Guard, check_literals
from symrepl._repair.edits import lasting

FAILURE = Path(__file__).parents[2] / "bundles/demo/failure.symrepl"
TRACE = symrepl.load(FAILURE)
CALL = f'Call track_parcel with "{json.loads(TRACE.steps[1].text)["parcel_id"]}".'


@pytest.mark.parametrize(
    ("answer", "spellings"),
    [
        ("São Paulo", ["sao paulo", "SÃO-PAULO", "SaoPaulo", "s a o p a u l o"]),
        (1250, ["1,250.00", "$1250", "one thousand two hundred and fifty", "1 250"]),
        ("twenty-one", ["21", "Twenty One"]),
        ({"city": ["north"]}, ["NORTH"]),
    ],
)
def test_the_answer_reaches_no_hint_in_any_spelling_whoever_knows_it(answer, spellings):
    for guard in (Guard(TRACE, expected=answer), Guard(TRACE, answers=[answer])):
        for spelling in spellings:
            assert guard.without_answers(f"{CALL} Say {spelling} then. Redo step 2.", 2) == f"{CALL} Redo step 2."


def test_a_reason_keeps_only_plain_words_and_the_tools_and_what_it_hides_reaches_no_hint():
    guard = Guard(replace(TRACE, reason="assert 'lisbon' in result: track_parcel was never called, expected no or 42"))
    assert guard.reason == "assert '…' in result: track_parcel was never called, expected … or …"
    assert guard.without_answers("Write Lisbon. Say forty-two. Look again.", 2) == "Look again."
    assert "track" not in Guard(replace(TRACE, reason="expected track_parcel"), expected="track_parcel").reason


def test_a_reason_hides_a_tool_that_is_part_of_the_expected_answer():
    trace = replace(TRACE, reason="expected ['track_parcel']")
    assert "track" not in Guard(trace, expected=[{"name": "track_parcel"}]).reason


def test_a_reason_keeps_a_tools_word_written_as_two_but_no_answer_that_only_begins_like_one():
    run = Recorded("Who owns it?", tools=[spec("market_price", ""), spec("add_to_watchlist", "")]).say("Ann")
    guard = Guard(replace(run.trace(), reason="expected Mark in watch_list"))
    assert guard.reason == "expected … in watch_…"
    assert guard.without_answers("Say mark. Look again.", 0) == "Look again."


def test_a_value_that_the_run_had_not_shown_is_marked():
    guard = Guard(TRACE)
    assert guard.unshown(f"{CALL} Redo step 2.", 2) == ()
    assert guard.unshown('Ask for SFO, "economy" and 35 seats.', 2) == ("SFO", "economy", "35")
    assert guard.unshown(CALL, 0)


def test_the_literals_of_the_check_are_found_through_its_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("grade.py").write_text('CITIES = ["faro"]\nOTHER = "x"\ndef ok(result):\n    return result in (*CITIES, 7)\n')
    assert set(check_literals(read_bundle(FAILURE).header, "grade:ok")) == {"faro", 7}
    assert not list(check_literals(read_bundle(FAILURE).header, "missing:ok"))


def test_a_lasting_hint_loses_the_values_of_its_run():
    said = lasting(f'{CALL} Use unit "box" now.', TRACE.steps[2])
    assert said == 'Call track_parcel with the value from the conversation. Use unit "box".'
