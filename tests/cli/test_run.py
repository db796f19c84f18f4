import json
import os
import select
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

from support.model_server import Reply
from support.programs import plain
from support.waiting import limit_time_once_hung
from symrepl._cli.app import app
from symrepl._store.runs import load_all

COMMAND = ("run", "app:main", "--tasks", "tasks.jsonl")


def write_tasks(project, *names):
    lines = (json.dumps({"id": name, "input": {"question": name}, "expected": "good"}) for name in names)
    project.write("\n".join(lines), "tasks.jsonl")


def run(*options):
    ran = CliRunner().invoke(app, [*COMMAND, "--json", *options], catch_exceptions=False)
    return json.loads(ran.stdout) | {"status": ran.exit_code}


def asked(project):
    return Counter(request.last for request in project.server.requests)


def test_hangs_crashes_and_outages_are_reported_and_only_what_says_nothing_is_run_again(project, monkeypatch):
    limit_time_once_hung(monkeypatch, lambda pid: str(pid) in project.effects)
    body = """
        if question == "hang":
            log(os.getpid())
            time.sleep(60)
        if question == "crash":
            os._exit(3)
        while question == "loop":
            ask(question)
        return ask(question)
    """
    project.write(plain(body, parameters="question"))
    write_tasks(project, "hang", "crash", "loop", "down", "good", "bad")
    project.server.script = lambda request: Reply("busy", status=503) if request.last == "down" else request.last
    options = ("--jobs", "2", "--timeout", "1", "--max-calls", "3")
    first = run(*options)
    counts = {"runs": 6, "passed": 1, "failed": 3, "timed_out": 1, "over_budget": 1, "crashed": 1, "uncounted": 2}
    assert first | counts | {"pass_rate": 0.25, "status": 0} == first

    project.server.script = lambda request: "good"
    second = run(*options)
    assert (second["dir"], second["resumed"], second["passed"], second["uncounted"]) == (first["dir"], 4, 2, 1)
    assert asked(project) == {"loop": 3, "down": 2, "good": 1, "bad": 1}
    assert Counter(trace.task_id for trace in load_all(second["dir"]))["down"] == 1


def test_a_killed_batch_leaves_no_process_and_resumes_without_repeating_a_finished_run(project):
    project.write(plain("log(f'{question} {os.getpid()}'); return ask(question)", parameters="question"))
    write_tasks(project, "slow", "a", "b", "stuck", "last")
    stuck, released = threading.Event(), threading.Event()

    def script(request):
        if request.last == "stuck":
            stuck.set()
        if request.last in ("slow", "stuck"):
            released.wait(60)
        return "good"

    project.server.script = script
    with subprocess.Popen([sys.executable, "-m", "symrepl", *COMMAND, "--jobs", "2"], stderr=subprocess.PIPE) as first:
        assert stuck.wait(120)
        first.send_signal(signal.SIGKILL)
        first.stderr.read()
    running = [int(line.split()[1]) for line in project.effects if line.startswith(("slow", "stuck"))]
    assert not any(map(survives, running))
    released.set()

    result = run("--jobs", "2")
    assert (result["runs"], result["passed"], result["resumed"]) == (5, 5, 2)
    assert asked(project) == {"slow": 2, "a": 1, "b": 1, "stuck": 2, "last": 1}
    assert len(list(load_all(result["dir"]))) == 5


def survives(pid):
    try:
        with os.fdopen(os.pidfd_open(pid)) as process:
            return not select.select([process], [], [], 10)[0]
    except ProcessLookupError:
        return False


def test_a_named_folder_is_extended_until_a_file_that_the_runs_read_changes(project):
    project.write(plain("log('ran'); return ask(Path('prompt.md').read_text())", parameters="question"))
    project.server.script = lambda request: request.last
    project.write("good", "prompt.md")
    write_tasks(project, "a")
    assert run("--out", "out")["passed"] == 1

    project.write("", "unrelated.py")
    more = run("--out", "out", "--repeat", "2")
    assert (more["resumed"], more["cost"]["calls"], more["pass_hat_k"]) == (1, 1, {"1": 1.0, "2": 1.0})

    project.write("poor", "prompt.md")
    changed = run("--out", "out")
    assert (changed["resumed"], changed["passed"]) == (0, 0)
    assert [trace.outcome for trace in load_all("out")] == ["failed"]
    assert len(list(project.folder.glob("out/.earlier/*/*.symrepl"))) == 2


def test_an_edited_task_starts_a_new_batch_and_leaves_the_finished_one_whole(project):
    project.write(plain("return question", parameters="question"))
    write_tasks(project, "bad")
    first = run()
    project.edit('"question": "bad"', '"question": "good"', "tasks.jsonl")
    second = run()
    assert [[trace.outcome for trace in load_all(batch["dir"])] for batch in (first, second)] == [
        ["failed"],
        ["passed"],
    ]


def test_no_near_miss_passes_and_a_result_that_only_holds_the_answer_stops_the_command(project):
    pairs = [
        ("-$20", "20"),
        ("A-", "A+"),
        ("€50", "$50"),
        ("not Lima", "Lima"),
        ("Yes, no doubt", "no"),
        (" LIMA.", "Lima"),
    ]
    lines = (json.dumps({"input": result, "expected": expected}) for result, expected in pairs)
    project.write("\n".join(lines), "tasks.jsonl")
    project.write(plain("ask('Go'); return question", parameters="question"))
    stopped = project.cli(*COMMAND)
    assert (stopped.returncode, len(project.server.requests)) == (2, 4)
    assert all(word in stopped.stderr for word in ("ambiguous", "Lima", "--match"))

    exact, contains = run("--match", "exact"), run("--match", "contains")
    assert (exact["passed"], contains["passed"]) == (1, 3)
    forks = [project.fork(Path(batch["results"][3]["bundle"]), 0)[0] for batch in (exact, contains)]
    assert [trial.outcome for trial in forks] == ["failed", "passed"]


def test_runs_on_which_the_check_raises_stay_in_the_rate_and_the_error_is_shown(project):
    check = "check=lambda reply, question: 'Porto' in reply"
    project.write(plain("return 'Porto' if question == 'a' else None", parameters="question", record=check))
    project.write("\n".join(json.dumps({"input": name}) for name in "abcd"), "tasks.jsonl")
    result = run()
    assert (result["pass_rate"], result["no_verdict"], result["status"]) == (0.25, 3, 1)
    shown = " ".join(project.cli(*COMMAND).stdout.split())
    assert ("1 of 4 runs passed" in shown, "3 runs, not passed: the check raised TypeError" in shown) == (True, True)


@pytest.mark.parametrize("trouble", ["no credit", "hangs"])
def test_a_server_that_refuses_or_hangs_fails_no_task_and_the_runs_are_made_again(project, monkeypatch, trouble):
    project.write(plain("return ask(question)", parameters="question"))
    write_tasks(project, "a")
    back = threading.Event()
    limit_time_once_hung(monkeypatch, lambda pid: trouble == "hangs" and project.server.requests and not back.is_set())

    def script(request):
        if trouble == "no credit" and not back.is_set():
            return Reply("Your credit balance is too low", status=400)
        back.wait(60)
        return "good"

    project.server.script = script
    first = run("--timeout", "1")
    back.set()
    assert (first["pass_rate"], first["failed"], first["status"]) == (None, 0, 1)
    assert trouble == "hangs" or "credit balance" in first["results"][0]["problem"]
    second = run("--timeout", "1")
    assert (second["dir"], second["pass_rate"]) == (first["dir"], 1)
