import json
import os
import select
import subprocess
from dataclasses import replace

import pytest

import symrepl
from support.programs import plain, program
from support.scaffolds import FIX, scaffold
from symrepl._analyst import Model
from symrepl._base.errors import SymreplError
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Budget
from symrepl._patcher.brief import Brief, ContextChange, Evidence, Hint, _failure
from symrepl._patcher.proposers import (
    AnalystProposer,
    CommandProposer,
    NothingLeftError,
    VerifiedProposer,
    propose,
    title_of,
)
from symrepl._patcher.results import RejectedError, Round


@pytest.fixture
def brief(tmp_path):
    evidence = Evidence(runs=3, failed=2, findings=(), failures=(), context=(), hints=())
    return Brief(target="a:b", evidence=evidence, accepted=(), rejected=(), protect=(), file=tmp_path / "b", deciding=6)


@pytest.fixture
def budget(tmp_path):
    return Budget(Cost(calls=50, tokens=10**6))


def test_a_command_that_hangs_is_ended_with_its_children(brief, budget, tmp_path, request, monkeypatch):
    os.mkfifo(tmp_path / "held")
    pipe = os.fdopen(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
    request.addfinalizer(pipe.close)

    def once_the_child_is_up(process, timeout=None, wait=subprocess.Popen.wait):
        select.select([pipe], [], [], 30)
        return wait(process, timeout)

    monkeypatch.setattr(subprocess.Popen, "wait", once_the_child_is_up)
    with pytest.raises(RejectedError, match="stopped after 1 s"):
        CommandProposer("(echo up; exec sleep 60) > held & wait", 1).propose(brief, tmp_path, budget)
    # A killed process takes a moment to go. The pipe ends only once it has.
    assert pipe.read() == b"up\n"
    assert select.select([pipe], [], [], 30)[0]
    assert pipe.read() == b""


def test_a_command_that_fails_or_is_missing_is_quoted(brief, budget, tmp_path):
    with pytest.raises(RejectedError, match="exit status 3: No key"):
        CommandProposer("echo No key >&2; exit 3", 60).propose(brief, tmp_path, budget)
    with pytest.raises(SymreplError, match=r"Cannot start the proposer.*missing\.sh"):
        CommandProposer("./missing.sh", 60).propose(brief, tmp_path, budget)


def test_the_analyst_reads_searches_and_edits_only_the_checkout(project, brief, budget, tmp_path):
    checkout = scaffold(project.folder)
    actions = [
        {"tool": "read", "path": str(tmp_path / "ledger")},
        {"tool": "search", "text": "def price_of"},
        {"tool": "read", "path": "app.py"},
        {"tool": "edit", "path": "app.py", "text": "name", "new_text": "x"},
        {"tool": "edit", "path": "app.py", "text": FIX[1], "new_text": FIX[2]},
        {"tool": "done", "text": "Find products in any case"},
    ]
    empty, requests = {"thought": "", "path": "", "line": 0, "text": "", "new_text": ""}, project.server.requests
    project.server.script = lambda request: json.dumps(empty | actions[len(requests) - 1])
    title = AnalystProposer(Model("openai", "analyst")).propose(brief, checkout, budget)
    assert title == "Find products in any case"
    assert FIX[2] in (checkout / "app.py").read_text()
    told = ("failed 2 of 3 runs", "outside the checkout", "app.py:", "PROMPT =", "in the file once", "Edited")
    assert [text for text, request in zip(told, requests, strict=True) if text not in request.last] == []
    assert budget.spent.calls == len(actions)


def test_the_analyst_has_its_verified_hint_written_in_before_it_is_asked_to_edit(project, brief, budget, tmp_path):
    prompt = "You answer questions about the stock of a small shop."
    checkout = scaffold(tmp_path / "repo", {"prompt.txt": prompt + "\n"})
    hint = Hint(guidance="Call `stock` first.", task="How many?", counts="", texts=(prompt,))
    brief, proposer = (
        replace(brief, evidence=replace(brief.evidence, hints=(hint,))),
        AnalystProposer(Model("openai", "a")),
    )
    author, title = propose(proposer, brief, checkout, budget)
    assert author == "verified hints"
    assert ((checkout / "prompt.txt").read_text().split("\n")[1], budget.spent.calls) == (hint.guidance, 0)
    done = {"thought": "", "tool": "done", "path": "", "line": 0, "text": "Its own", "new_text": ""}
    project.server.script = lambda request: json.dumps(done)
    rejected = replace(brief, rejected=(Round(round=1, brief=brief.file, title=title),))
    assert propose(proposer, rejected, checkout, budget) == ("openai:a", "Its own")
    assert hint.guidance in project.server.requests[0].text


def test_a_model_that_cannot_work_the_tools_only_writes_sentences_for_the_prompt(project, brief, budget, tmp_path):
    def script(request):
        miss = {"thought": "", "tool": "edit", "path": "wording.py", "line": 1, "text": "absent", "new_text": "x"}
        is_asked = "What should be added" in request.last
        return json.dumps({"cause": "It guesses.", "instructions": "Never guess."} if is_asked else miss)

    prompt = "You answer questions about the stock of a small shop."
    checkout = scaffold(tmp_path / "repo", {"prompt.txt": prompt + "\n"})
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Any tea?"}]
    bundle = project.record(program(f'ask("", messages={messages})'))
    project.server.script = script
    title = AnalystProposer(Model("openai", "a")).propose(replace(brief, bundles=(bundle,)), checkout, budget)
    assert (title, budget.spent.calls) == ("In prompt.txt:1, add: Never guess.", 4)
    assert (checkout / "prompt.txt").read_text() == f"{prompt}\nNever guess.\n"


def test_with_no_model_a_context_edit_is_offered_once(brief, budget, tmp_path):
    checkout = scaffold(tmp_path / "repo", {"returns.md": "Within 14 days.\n"})
    diff = "--- a/returns.md\n+++ b/returns.md\n@@ -1 +1 @@\n-Within 14 days.\n+Within 30 days.\n"
    change = ContextChange(path="a/long/path/" * 5, reason="It is stale.", diff=diff, runs=("run-1",))
    brief = replace(brief, evidence=replace(brief.evidence, context=(change,)))
    title = VerifiedProposer().propose(brief, checkout, budget)
    assert (checkout / "returns.md").read_text() == "Within 30 days.\n"
    (checkout / "returns.md").write_text("Within 14 days.\n")
    with pytest.raises(NothingLeftError):
        VerifiedProposer().propose(
            replace(brief, rejected=(Round(round=1, brief=brief.file, title=title_of(title)),)), checkout, budget
        )


def test_a_failure_in_the_brief_has_the_later_requests_of_the_user(project):
    project.server.script = lambda request: "Fine."
    failure = _failure(symrepl.load(project.record(plain('ask("Open the door"); return ask("Now shut it")'))))
    assert failure.steps == ("0. model: Fine.", "user: Now shut it", "1. model: Fine.")
