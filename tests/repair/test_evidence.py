"""Reports, retries and the analyst, through real forks."""

import json
from dataclasses import replace

import pytest

import symrepl
from support.clerk import CLERK, clerk
from support.model_server import Call, Reply
from support.scripted_judge import shape_of
from symrepl._analyst import Model
from symrepl._repair.batch import Batch
from symrepl._repair.case import Case
from symrepl._repair.edits import Place
from symrepl._repair.strategies import Guide
from symrepl._store.reports import reports_folder

INSTRUCTED = CLERK.replace("messages = [{", 'messages = [{"role": "system", "content": PROMPT}, {').replace(
    "import json", 'import json\nPROMPT = "You tell customers where their orders are."'
)
DOWN = 'if Path("down").exists():\n        {}\n    return "Porto"'


def line_of(text, source):
    return source[: source.index(text)].count("\n") + 1


def hint(instruction, tool="", arguments=""):
    return {"mistake": "", "calls": tool.split(), "step": 0, "instruction": instruction, "arguments": arguments}


def with_analyst(script, review, seen):
    def answer(request):
        if "response_format" not in request.body:
            return script(request)
        seen.append(request)
        return json.dumps(review(request) if callable(review) else review)

    return answer


def test_a_hint_from_a_report_is_verified_kept_and_given_its_place(project):
    project.server.script = lambda request: "Porto" if "Ask the depot." in request.text else "In Leeds."
    bundle = project.record(INSTRUCTED)
    finding = {
        "title": "Guesses",
        "verdict": "confirmed",
        "traces": [symrepl.load(bundle).id],
        "hint": "Ask the depot.",
    }
    (project.folder / "insights.json").write_text(json.dumps({"findings": [finding]}), "utf-16")
    repair = symrepl.repair(bundle, report="insights.json", trials=4)
    assert (repair.verdict, repair.origin, repair.evidence) == ("verified", "insights", "Guesses")
    assert repair.guidance == "Ask the depot."
    assert repair.belongs == Place("app.py", line_of("You tell customers", INSTRUCTED), "system prompt")
    (kept,) = reports_folder().iterdir()
    assert json.loads(kept.read_text())["treated"]["passing"] == list(map(str, repair.treated.passing))


@pytest.mark.parametrize("failure", ['return "Error: timed out"', 'raise TimeoutError("timed out")'])
def test_a_retry_is_tested_against_going_on_from_the_recorded_result(project, failure):
    project.server.script = lambda request: (request.tool_results or [Call("track_order", order="1187")])[0]
    source = CLERK.replace('return "Porto"', DOWN.format(failure))
    project.write("", "down")
    bundle = project.record(source)
    (project.folder / "down").unlink()
    repair = project.repair(bundle)
    assert (repair.verdict, repair.kind, repair.step) == ("verified", "retry", 1)
    assert (repair.treated.passed, repair.control.passed, repair.control.trials) == (3, 0, 3)
    assert repair.belongs == Place("app.py", line_of("def track_order", source), "tool")


def test_the_analyst_rejects_a_symptom_and_writes_a_hint_that_holds_no_answer(project):
    def script(request):
        if request.tool_results:
            return request.tool_results[0]
        return Call("track_order", order="1187") if "Look it up." in request.text else "In Leeds."

    seen, review = [], {"rejected": [0], "hints": [hint("Look it up. it is in porto.")]}
    project.server.script = with_analyst(script, review, seen)
    bundle = project.record(CLERK)
    project.server.requests.clear()
    with Batch(Guide(model=Model.chosen("openai:judge")), 4) as batch:
        repair = batch.repair(project.forks(bundle))
    assert (repair.verdict, repair.origin, repair.guidance) == ("verified", "analyst", "Look it up.")
    assert [each.rule for each in repair.rejected] == ["skipped-tool"]
    assert not any(text in each.intervention.hint for each in repair.screened for text in ("Porto", "In Leeds."))
    assert [shape_of(request) for request in seen] == ["Review"]
    assert not any("Porto" in request.text for request in seen)
    assert repair.cost.calls == len(project.server.requests)
    project.server.requests.clear()
    kept = Guide(model=Model.chosen("openai:judge")).shortlist(project.forks(bundle))
    assert Guide(model=Model.chosen("openai:judge")).shortlist(project.forks(bundle)) == kept
    assert len(project.server.requests) == 1
    analyses = project.folder.glob(".symrepl/bundles/analyses/*.symrepl")
    review = next(each for each in analyses if "role=analyst" in symrepl.load(each).tags)
    assert project.replay(review).status == "reproduced"


def test_an_analyst_that_names_no_step_of_the_run_has_no_say(project):
    project.server.script = with_analyst(clerk([0], [0]), {"rejected": [7], "hints": [hint("Go.") | {"step": 9}]}, [])
    shortlist = Guide(model=Model.chosen("openai:judge")).shortlist(project.forks(project.record(CLERK)))
    assert (shortlist.rejected, shortlist.candidates[0].symptom.rule) == ((), "skipped-tool")
    assert "step 9 cannot take a hint" in shortlist.notes[0]


def test_an_analysts_calls_without_an_instruction_are_still_required(project):
    project.server.script = with_analyst(clerk([0], [0]), {"rejected": [], "hints": [hint(" ", "track_order")]}, [])
    found = Guide(model=Model.chosen("openai:judge")).shortlist(project.forks(project.record(CLERK))).candidates
    assert (found[0].origin, found[0].kind) == ("analyst", "call")
    assert all(each.intervention.hint for each in found)


def test_no_call_is_required_of_the_tool_that_is_the_expected_answer(project):
    project.server.script = with_analyst(clerk([0], [0]), {"rejected": [], "hints": [hint("Go.", "track_order")]}, [])
    forks = project.forks(project.record(CLERK))
    forks.bundle = replace(forks.bundle, header=replace(forks.bundle.header, expected="track_order"))
    found = Guide(model=Model.chosen("openai:judge")).shortlist(forks).candidates
    assert [each.intervention.texts for each in found if each.origin == "analyst"] == [{"hint": "Go."}]


def test_an_analysts_hint_without_calls_is_guarded_once(project, monkeypatch):
    project.server.script = with_analyst(clerk([0], [0]), {"rejected": [], "hints": [hint("Go.")]}, [])
    seen, guarded = [], Case.guarded
    monkeypatch.setattr(Case, "guarded", lambda case, each: seen.append(each.guidance) or guarded(case, each))
    Guide(model=Model.chosen("openai:judge")).shortlist(project.forks(project.record(CLERK)))
    assert seen.count("Go.") == 1


def test_the_analyst_is_asked_where_the_provider_refuses_the_required_call(project):
    def script(request):
        if "tool_choice" in request.body:
            return Reply("tool_choice is not supported", status=400)
        return "Porto" if "Ask the depot." in request.text else "track_order(1187)"

    project.server.script = with_analyst(script, {"rejected": [], "hints": [hint("Ask the depot.")]}, [])
    repair = symrepl.repair(project.record(CLERK), model="same", trials=4)
    assert (repair.verdict, repair.guidance) == ("verified", "Ask the depot.")


def test_the_same_model_learns_from_a_failed_trial_and_never_sees_the_answer_in_the_reason(project):
    def script(request):
        if request.tool_results:
            return request.tool_results[0]
        return Call("track_order", order="1187") if "Ask Depot-9." in request.text else "In Leeds."

    def review(request):
        return {"rejected": [], "hints": [hint("Ask Depot-9." if "This failed: Think." in request.text else "Think.")]}

    project.server.script = with_analyst(script, review, seen := [])
    bundle = project.record(
        CLERK.replace('"Porto" in result', '("Porto" in result, "expected pOrTo from track_order")')
    )
    repair = symrepl.repair(bundle, model="same", trials=4)
    assert (repair.verdict, repair.guidance, repair.marked) == ("verified", "Ask Depot-9.", ("Depot", "Depot-9"))
    assert not any("porto" in request.text.lower() for request in seen)
    assert all(text in seen[-1].text for text in ("expected … from track_order", "Where an order is."))


def test_the_analyst_edits_arguments_and_a_user_can_too(project):
    def script(request):
        return request.tool_results[0] if request.tool_results else Call("track_order", order="7")

    review = {"rejected": [], "hints": [hint("Use the number.", "track_order", '{"order": "1187"}')]}
    project.server.script = with_analyst(script, review, [])
    bundle = project.record(CLERK.replace('return "Porto"', 'return "Porto" if order == "1187" else "Leeds"'))
    repair = symrepl.repair(bundle, model="openai:judge", trials=4)
    assert (repair.verdict, repair.kind, repair.marked) == ("verified", "arguments", ())
    assert project.replay(repair.treated.passing[0]).result == "Porto"
    (fork,) = project.cli("fork", bundle, "--at", 0, "--arguments", '{"order": "1187"}', "--json").objects
    assert (fork["trials"][0]["outcome"], fork["cost"]["calls"]) == ("passed", 1)
    for at, options, message in [
        (1, {"arguments": {"order": "1"}}, "Name the model step"),
        (0, {"arguments": {"order": "7"}}, "already"),
        (0, {"arguments": [1]}, "JSON object"),
        (0, {"require_tool": "track"}, "Choose from track_order"),
        (0, {"require_tool": ["track_order"]}, "commas between"),
    ]:
        with pytest.raises(symrepl.SymreplError, match=message):
            symrepl.fork(bundle, at, **options)


def test_a_call_that_was_written_as_text_is_required(project):
    def script(request):
        if request.body.get("tool_choice") == "required":
            return Call("track_order", order="1187")
        return request.tool_results[0] if request.tool_results else '{"name": "track_order", "arguments": {}}'

    project.server.script = script
    repair = project.repair(project.record(CLERK))
    assert (repair.verdict, repair.kind, repair.intervention.texts["require_tool"]) == (
        "verified",
        "call",
        "track_order",
    )


@pytest.mark.parametrize("heeded", ["text", "last"])
def test_a_verified_hint_becomes_a_diff_that_has_its_own_test(project, heeded):
    def script(request):
        if request.tool_results:
            return request.tool_results[0]
        return Call("track_order", order="1187") if "`track_order`" in getattr(request, heeded) else "In Leeds."

    project.server.script = script
    bundle = project.record(INSTRUCTED)
    before = (project.folder / "app.py").read_text()
    shown = " ".join(project.cli("repair", bundle, "--verify-edit", "--trials", 4).stdout.split())
    assert '+PROMPT = "You tell customers where their orders are. Call the tool `track_order` with order from' in shown
    assert ("with edit 3 of 3 passed" if heeded == "text" else "with edit 0 of 4 passed") in shown
    assert (project.folder / "app.py").read_text() == before


def test_a_run_with_no_check_is_refused_before_the_analyst_is_paid(project):
    project.server.script = clerk([0], [0])
    bundle = project.record(CLERK.replace('check=lambda result, question: "Porto" in result', ""))
    symrepl.label(bundle, passed=False)
    with pytest.raises(symrepl.SymreplError, match="--check MODULE:FUNCTION"):
        Guide(model=Model.chosen("openai:judge")).shortlist(project.forks(bundle))
    assert len(project.server.requests) == 1
