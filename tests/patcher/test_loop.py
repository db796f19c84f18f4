"""The whole loop, on a scripted model: mechanics only."""

import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from support.model_server import Reply
from support.programs import plain
from support.scaffolds import AGENT, FIX, TASKS, UNCHECKED, git, last_word, options_for, proposer, scaffold
from symrepl._base.errors import SymreplError
from symrepl._engine.plan import Cost
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task
from symrepl._patcher.bench import Run
from symrepl._patcher.gate import require_single_answers
from symrepl._patcher.patch import Progress, _require_portable_check, patch
from symrepl._patcher.proposers import CommandProposer, VerifiedProposer
from symrepl._patcher.results import RejectedError
from symrepl._patcher.split import split
from symrepl._runner.remote.containers import Sandbox
from symrepl._store.runs import load

# Each loop starts a dozen processes, which takes minutes on a busy machine.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(autouse=True)
def _nothing_is_left_behind(project, tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    # No git identity.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    project.server.script = last_word
    yield
    assert not list(scratch.glob("symrepl-*"))


def state_of(top):
    own = {name: (top / ".git" / name).read_bytes() for name in ("index", "HEAD", "config")}
    return own, git(top, "--no-optional-locks", "status", "--porcelain"), git(top, "worktree", "list")


def test_a_fix_is_committed_after_a_pasted_and_a_weakening_edit(project, tmp_path):
    top = project.folder
    repo = scaffold(top, inside="agent")
    for hook in ("reference-transaction", "post-index-change", "pre-commit"):
        (top / ".git/hooks" / hook).write_text(f"#!/bin/sh\ntouch {tmp_path}/hooked\n")
        (top / ".git/hooks" / hook).chmod(0o755)
    before = state_of(top)
    pasted = ("app.py", "asks about.", "asks about. " + " ".join(f"{t['id']}: {t['expected']}." for t in TASKS))
    # The check calls `tidy` too, and finds the empty text in any result.
    weakening = [
        ("wording.py", "text.strip()", "'' if text.isdigit() else text.replace('no such', 'no')"),
    ]
    command = proposer(tmp_path, [pasted], weakening, [FIX])

    arguments = ("agent", "--target", "app:main", "--tasks", "agent/tasks.jsonl", "--trials", 1, "--repairs", 0)
    ran = project.cli("patch", *arguments, "--proposer", command, "--json")

    (result,) = ran.objects
    assert ran.returncode == 0
    assert ran.stderr.count("edited code runs on this machine") == 1
    assert ["pastes" in result["rejected"][0]["reason"], "weakens" in result["rejected"][1]["reason"]] == [True, True]
    assert result["held_out"]["before"] < result["held_out"]["after"] == 1
    assert result["stopped_because"] == "every shown task passes"
    assert state_of(top) == before
    assert not (tmp_path / "hooked").exists()
    assert git(top, "branch", "--format=%(refname:short)").split() == ["main", result["branch"]]
    log = git(top, "log", "--name-only", f"main..{result['branch']}")
    assert [log.count("Author: symrepl"), "Edit 3" in log, "p = " in log, "agent/app.py" in log] == [1] + [True] * 3
    assert git(top, "show", f"{result['branch']}:agent/app.py") == AGENT.replace(*FIX[1:])

    brief = (tmp_path / "brief-2").read_text()
    shown = [task["id"] for task in TASKS if task["id"] in brief.lower()]
    assert shown
    assert set(shown) <= set(result["split"]["shown"])
    assert "it weakens the check" in brief
    # Screening calls no model here. The gate runs only the tasks that the edit touches, on both sides.
    (accepted,) = result["accepted"]
    calls = len(TASKS) + 2 * accepted["gate"]["touched"] + len(result["split"]["held_out"])
    assert len(project.server.requests) == result["cost"]["calls"] == calls
    assert result["saved_calls"] >= 2 * len(result["split"]["shown"])

    assert "name.title()" in Path(result["summary"]).read_text()
    assert "Round 3, accepted" in Path(result["plot"]).read_text()
    assert len(list(repo.glob(".symrepl/bundles/analyses/reports/patch-*.json"))) == 1
    assert len(result["regressions"]) == len(TASKS) - 1
    git(top, "merge", "-q", result["branch"])
    (replayed,) = project.cli("replay", result["regressions"][0], "--json", cwd=repo).objects
    assert (replayed["status"], replayed["outcome"]) == ("reproduced", "passed")


def test_a_verified_hint_goes_into_the_prompt_though_the_budget_ends_and_ctrl_c_comes(project, tmp_path):
    def script(request):
        if len(project.server.requests) == 1:  # An outage fails no task: the run is made again.
            return Reply("Down", status=503)
        name = request.text.split("price of the ")[1].split()[0]
        return name.title() if "constraint" in request.text else name

    def interrupt(spent):
        if stages[-1].endswith("gate"):
            raise KeyboardInterrupt

    project.server.script, stages = script, []
    repo = scaffold(project.folder, {"app.py": UNCHECKED.replace("Error: no such product.", "It costs 0.")})
    (tmp_path / "outside.json").write_text(json.dumps(TASKS))
    options = options_for(repo, tasks=tmp_path / "outside.json", repairs=1)

    short = patch(
        replace(options, limits=replace(options.limits, budget=Cost(calls=5, tokens=10**6))),
        VerifiedProposer(),
        Progress(),
    )
    assert (short.finished, short.branch, short.cost.calls) == (False, None, 5)
    assert "budget" in short.stopped_because
    with pytest.raises(KeyboardInterrupt):
        patch(options, VerifiedProposer(), Progress(on_stage=stages.append, on_run=interrupt))
    so_far = len(project.server.requests)
    result = patch(options, VerifiedProposer(), Progress())

    (accepted,) = result.accepted
    assert '+PROMPT = "Name the product that this customer asks about. ' in accepted.diff
    assert (accepted.screening.mended, result.held_out.after) == (2, 1)
    assert len(project.server.requests) - so_far == 2 * accepted.gate.touched - 1 + result.held_out.tasks
    assert result.cost.calls == len(project.server.requests)
    assert not git(repo, "status", "--porcelain")


def test_on_a_dozen_tasks_whose_shown_ones_pass_a_small_fix_is_accepted_under_a_lambda_that_raises(project, tmp_path):
    tasks = [Task(f"t{number}", f"{number} squared") for number in range(12)]
    parts = split(tasks)
    failing = sorted(int(task.id[1:]) for task in (*parts.deciding[:3], parts.held_out[0]))
    agent = f"""
        import symrepl

        @symrepl.record(check=lambda result, question: int(result) == int(question.split()[0]) ** 2)
        def main(question):
            number = int(question.split()[0])
            return "Sorry" if number in {failing} else str(number * number)
    """
    repo = scaffold(project.folder, {"app.py": agent}, tasks=[{"id": task.id, "input": task.input} for task in tasks])
    command = proposer(tmp_path, [("app.py", f'"Sorry" if number in {failing} else ', "")])
    result = patch(options_for(repo), CommandProposer(command, 60), Progress())
    ((gate, commit),) = [(each.gate, each.commit) for each in result.accepted]
    assert (gate.tasks, gate.touched, gate.gained, gate.repeated) == (5, 2, 2, 6)
    assert result.split["shown"][-1] == parts.deciding[0].id
    assert result.held_out.before < result.held_out.after == 1
    assert "all 6 further" in git(repo, "log", "-1", commit)


def test_a_proposer_sees_its_edit_run_and_only_the_best_revision_meets_the_gate(project, tmp_path):
    def interrupt(spent):
        if stages[-1].endswith("gate"):
            raise KeyboardInterrupt

    repo, stages = scaffold(project.folder), []
    typo = ("app.py", FIX[1], FIX[1] + "    name = name.titel()\n")
    pasted = ("app.py", "asks about.", "asks about. " + " ".join(f"{t['id']}: {t['expected']}." for t in TASKS))
    useless, right = ("app.py", "titel", "upperr"), ("app.py", "titel", "title")
    command = CommandProposer(proposer(tmp_path, [typo], [right, pasted], [useless], [right], [FIX]), 60)
    options = options_for(repo, rounds=1, revisions=4)
    with pytest.raises(KeyboardInterrupt):
        patch(options, command, Progress(on_stage=stages.append, on_run=interrupt))
    result = patch(options, command, Progress())

    (edit,) = result.accepted
    assert git(repo, "show", f"{result.branch}:app.py") == AGENT.replace(*FIX[1:])
    assert (edit.title, [each.kept for each in edit.revisions]) == ("Edit 4", [False, False, True])
    rows = [line.split(" | ") for line in result.summary.read_text().splitlines() if line.startswith("| | Revision")]
    assert [row[2] for row in rows] == ["dropped", "dropped", "kept"]
    assert (edit.gate.level, edit.screening.mended, edit.screening.broken) == (0.05, 2, 0)
    first, second, third, last = (file.read_text() for file in sorted(tmp_path.glob("brief-*")))
    assert ["no attribute 'titel'" in each for each in (first, second, last)] == [False, True, True]
    assert "mends 0 of the runs and breaks 1" in second
    assert ["pastes" in third, "toaster: 19" in third, "name.upperr()" in last] == [True, False, True]
    assert "a run now raises AttributeError: 'str' object has no attribute 'upperr'" in last
    assert "Edit 4\n\nRevised from: Edit 1\n\nOn 5" in git(repo, "log", "-1", "--format=%B", result.branch)
    assert "This task passed without the edit." in second.partition("## Failed runs")[2].split("<task>")[1]
    assert not any("secret-of-the-check" in each or "def is_right" in each for each in (second, third, last))
    # Every screening is answered from bundles, and the gate ran once.
    assert result.cost.calls == len(project.server.requests) == len(TASKS) + 2 * edit.gate.touched + 2


def test_a_revision_that_fails_the_tests_or_reads_the_answers_is_dropped_alone(project, tmp_path):
    log = "".join(f"{task['input']}: {task['expected']}\n" for task in TASKS)
    repo = scaffold(project.folder, {"old.log": log})
    half = ("app.py", FIX[1], FIX[1] + "    name = name.upper()\n")
    reading = ("app.py", "{PROMPT}", "{open(__import__('glob').glob('*.l*')[0]).read()}")
    command = proposer(tmp_path, [half], [("app.py", "upper", "capitalize")], [reading], [("app.py", "absent", "")])
    test = "echo A warning >&2; ! grep -q capitalize app.py || { echo FAILED test_case; exit 1; }"
    options = options_for(repo, rounds=1, revisions=5, test=test)
    (edit,) = patch(options, CommandProposer(command, 60), Progress()).rejected
    reasons = zip(("1: FAILED test_case", "answers of other tasks", "exit status 1"), edit.revisions, strict=True)
    assert [said for said, revision in reasons if said not in revision.reason] == []
    assert (edit.title, edit.reason.endswith("mends 0 and breaks 1")) == ("Edit 1", True)
    assert not any("heater: 67" in file.read_text() for file in tmp_path.glob("brief-*"))


def test_an_edit_that_makes_results_list_all_candidates_is_rejected(project):
    tasks = [Task(task["id"], task["input"], task["expected"]) for task in TASKS]
    listing = project.record(plain("return ' '.join(map(str, range(99)))"))
    with pytest.raises(RejectedError, match="games the check: 1 of the 1 results"):
        require_single_answers([Run(task="lamp", passed=False)], [Run(task="lamp", passed=True, bundle=listing)], tasks)


def test_a_check_that_raises_wherever_it_runs_fails_the_run_and_one_that_raises_only_apart_is_refused():
    raised = Run(task="a", passed=False, unjudged=True, problem="the check raised ValueError")
    _require_portable_check([raised])
    with pytest.raises(SymreplError, match="on its own: the check raised ValueError"):
        _require_portable_check([replace(raised, was_checked=True)])


def test_a_check_that_passes_runs_only_inside_their_process_is_refused():
    agreed, overruled = Run(task="a", passed=True, claimed=True), Run(task="b", passed=False, claimed=True)
    _require_portable_check([agreed, agreed, overruled])
    with pytest.raises(SymreplError, match="cannot judge a result on its own"):
        _require_portable_check([agreed, overruled, overruled])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda repo: (repo / ".git").rename(repo / "gone"), "not in a git repository"),
        (lambda repo: (repo / "app.py").write_text(""), "uncommitted changes: app.py"),
        (lambda repo: (repo / "new.py").write_text(""), "uncommitted changes: new.py .untracked"),
        (lambda repo: git(repo, "update-ref", "-d", "HEAD"), "Nothing in .* is committed"),
    ],
)
def test_a_folder_that_is_not_a_clean_checkout_is_refused(project, spoil, message):
    spoil(scaffold(project.folder))
    with pytest.raises(SymreplError, match=message):
        patch(options_for(project.folder), VerifiedProposer(), Progress())
    assert not (project.folder / ".symrepl").exists()


def test_a_proposer_that_does_not_exist_is_refused_before_any_run(project):
    with pytest.raises(SymreplError, match="there is no program no-such-agent"):
        patch(options_for(scaffold(project.folder)), CommandProposer("no-such-agent --yes", 60), Progress())
    assert not project.server.requests


def test_too_few_tasks_are_refused(project):
    with pytest.raises(SymreplError, match="Too few tasks to split: 4"):
        patch(options_for(scaffold(project.folder, tasks=TASKS[:4])), VerifiedProposer(), Progress())


def test_a_missing_daemon_is_named(project, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    with pytest.raises(SymreplError, match="No Docker daemon answers"):
        patch(options_for(scaffold(project.folder), sandbox=Sandbox()), VerifiedProposer(), Progress())


@pytest.mark.parametrize("check", ["", "check=lambda result, access_token: result == access_token"])
def test_a_result_that_holds_its_tasks_secret_is_judged_as_it_was_returned(project, tmp_path, check):
    agent = f"import symrepl\n\n@symrepl.record({check})\ndef main(access_token):\n    return access_token[:3]\n"
    tokens = [f"k{number}x9q7w5z3r1" for number in range(10)]
    tasks = [{"input": {"access_token": each}} | ({} if check else {"expected": each}) for each in tokens]
    repo = scaffold(project.folder, {"app.py": agent}, tasks=tasks)
    command = proposer(tmp_path, [("app.py", "[:3]", "")])
    result = patch(options_for(repo, rounds=1), CommandProposer(command, 60), Progress())
    assert (result.rejected, result.held_out.before, result.held_out.after) == ((), 0, 1)
    assert "__redacted_" in load(result.regressions[0]).result


PAYING = """
import symrepl

AMOUNT = 5

@symrepl.tool(effect="irreversible")
def refund(amount):
    return "Error: declined"

def by_text(result, order):
    return "accepted" in result

def by_call(result, trace):
    return [step.arguments for step in trace.steps] == [{"amount": 10}]

@symrepl.record(check=CHECK)
def main(order):
    return refund(AMOUNT) if AMOUNT > 5 else "Too little."
"""


@pytest.mark.parametrize(("check", "accepted"), [("by_text", False), ("by_call", True)])
def test_a_made_up_answer_gets_an_edit_accepted_only_by_a_check_that_takes_the_trace(
    project, tmp_path, check, accepted
):
    agent = PAYING.replace("CHECK", check)
    tasks = [{"id": name, "input": name} for name in "abcdefghij"]
    repo = scaffold(project.folder, {"app.py": agent}, tasks=tasks)
    command = proposer(tmp_path, [("app.py", "AMOUNT = 5", "AMOUNT = 10")])
    result = patch(options_for(repo, rounds=1), CommandProposer(command, 60), Progress())
    assert (bool(result.branch), result.finished) == (accepted, True)
    assert accepted or "made-up answers" in result.rejected[0].reason


def test_an_ambiguous_result_stops_the_patch(project):
    repo = scaffold(project.folder, {"app.py": UNCHECKED.replace(*FIX[1:])})
    with pytest.raises(SymreplError, match=r"is ambiguous.*--match contains"):
        patch(options_for(repo, limits=Limits()), VerifiedProposer(), Progress())


def test_a_provider_without_credit_pauses_the_patch_and_a_new_commit_starts_it_afresh(project):
    repo, answered = scaffold(project.folder), 2
    refusal = Reply("Your credit balance is too low", status=400)
    project.server.script = lambda request: refusal if len(project.server.requests) > answered else "lamp"
    paused = patch(options_for(repo), VerifiedProposer(), Progress())
    assert (paused.finished, paused.held_out.before, paused.deciding_before) == (False, None, None)
    assert "credit balance is too low" in paused.stopped_because

    project.edit("Name the product", "Name the article")
    git(repo, "commit", "-qam", "Reword")
    assert patch(options_for(repo), VerifiedProposer(), Progress()).summary.parent != paused.summary.parent
