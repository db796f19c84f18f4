import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import threading
import time

import pytest

import symrepl
from support.model_server import Reply
from support.scripted_judge import JUDGES, MARK, PROVIDERS, chat_record, faulty_log, judge
from symrepl._analyst import Model
from symrepl._bundle.records import Entry
from symrepl._diagnose.diagnosis import Diagnoses
from symrepl._fork.limits import Limits
from symrepl._runner.program.entry import own_entry
from symrepl._runner.program.loader import load_program

PROGRAM = """
    import openai, symrepl

    def ask(agent, text):
        with symrepl.agent(agent):
            reply = openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
        return reply.choices[0].message.content

    @symrepl.record(check=lambda result, task: "42" in result)
    def main(task):
        return ask("writer", "Report: " + ask("adder", task))

    if __name__ == "__main__":
        main("Add up the invoices.")
"""


def team(total):
    def script(request):
        if request.body["model"] == "judge":
            return judge(request)
        return request.last if request.last.startswith("Report") else f"So the total is {total}."

    return script


def write_logs(project, count):
    return project.write("\n".join(chat_record(faulty_log(), id=f"c{n}") for n in range(count)), "logs.jsonl")


def test_a_bundle_gets_a_story_whose_commands_work(project):
    project.server.script = team(41)
    bundle = project.record(PROGRAM)
    ran = project.cli("diagnose", bundle, "--model", PROVIDERS[0])
    assert ran.returncode == 0
    for told in ("Suspect: adder, at step 0", f"“{MARK}”", "0 adder → 1 writer", "weigh, as the log fits"):
        assert told in ran.stdout
    assert "1 model call" in ran.stderr
    assert f"symrepl fork {bundle.relative_to(project.folder)} --at 0" in ran.stdout

    (replay,) = (line.partition("symrepl ")[2] for line in ran.stdout.splitlines() if "symrepl replay" in line)
    asked = len(project.server.requests)
    assert project.cli(*shlex.split(replay), env=project.offline).stdout.startswith("reproduced")
    assert len(project.server.requests) == asked


REFUNDS = """
    import openai, symrepl

    @symrepl.tool(effect="irreversible")
    def pay(amount):
        return "sent"

    @symrepl.record(check=lambda result, task: (result, "the books do not balance"))
    def main(task):
        reply = openai.OpenAI().chat.completions.create(model="judge", messages=[{"role": "user", "content": task}])
        amount = int(reply.choices[0].message.content)
        pay(amount)
        return amount == 8

    if __name__ == "__main__":
        main("Pay the order back.")
"""


def test_with_no_evidence_the_runs_model_is_offered_and_asked_only_on_a_yes_and_a_passing_neighbour_is_evidence(
    project,
):
    verdict = json.dumps({"suspects": [{"reason": "Too much.", "step": 0, "quote": "9"}]})
    project.server.script = lambda request: verdict if "<step" in request.text else "9"
    bundle = project.record(REFUNDS)
    said = project.cli("diagnose", bundle).stdout
    for told in ("No suspect", "the books do not balance", "ruled out", "--model same", "tokens", "counterfactual"):
        assert told in said
    assert len(project.server.requests) == 1

    for answer, requests in ((b"\n", 1), (b"y\n", 2)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        command = [sys.executable, "-m", "symrepl", "diagnose", bundle]
        subprocess.run(command, stdin=terminal, stdout=terminal, stderr=subprocess.DEVNULL, check=True, timeout=120)
        os.close(terminal)
        os.close(keyboard)
        assert len(project.server.requests) == requests

    project.server.script = lambda request: "8"
    project.record(REFUNDS)
    assert "calls `pay` with amount=9" in project.cli("diagnose", bundle).stdout
    assert symrepl.diagnose(bundle).suspects[0].tool == "pay"


def test_counterfactual_proves_the_step_by_forks_guided_by_a_judge(project):
    project.server.script = team(41)
    bundle = project.record(PROGRAM)
    project.server.script = team(42)
    ran = project.cli("diagnose", bundle, "--method", "counterfactual", "--model", PROVIDERS[1], "--json")
    (found,) = ran.objects
    assert (ran.returncode, found["method"], found["lock_in"]["step"]) == (0, "counterfactual", 0)
    assert (found["suspects"][0]["agent"], found["suspects"][0]["quote"]) == ("adder", MARK)
    assert found["cost"]["calls"] == len(project.server.requests) - 2 == found["lock_in"]["cost"]["calls"] + 2


def test_an_imported_trace_has_no_program_to_fork(project):
    logs = write_logs(project, 1)
    project.server.script = judge
    assert "no program to fork" in project.cli("diagnose", logs, "--model", PROVIDERS[1]).stdout
    with pytest.raises(symrepl.SymreplError, match="no program to fork"):
        symrepl.diagnose(logs, "counterfactual")


def test_many_traces_give_a_table_or_a_line_each_and_a_bad_one_is_named(project):
    logs = write_logs(project, 2)
    logs.write_text(logs.read_text() + "\n{oops\n")
    table, lines = project.cli("diagnose", project.folder), project.cli("diagnose", logs, "--json")
    assert (table.returncode, lines.returncode) == (2, 2)
    assert "logs.jsonl, line 3" in table.stderr
    assert "2 runs: 2 by rules." in table.stdout
    assert [(found["id"], found["source"]) for found in lines.objects] == [("c0", str(logs)), ("c1", str(logs))]
    assert lines.objects[0].keys() >= {"suspects", "reason", "contrast", "ruled_out"}


def test_a_judge_with_no_model_is_bad_usage(project):
    ran = project.cli("diagnose", write_logs(project, 2), "--method", "continual")
    assert (ran.returncode, ran.stdout) == (2, "")
    assert ran.stderr.count("--model same") == 1


def test_labels_and_answers_reach_no_judge(project):
    history = [{"name": step.agent or "human", "content": step.text} for step in faulty_log().steps]
    labels = {
        "ground_truth": "HIDDEN-1",
        "mistake_reason": "HIDDEN-2",
        "mistake_agent": "HIDDEN-3",
        "mistake_step": "5",
    }
    log = project.write(json.dumps({"question": "Add.", "history": history} | labels), "HIDDEN-4.json")
    project.server.script = judge
    for method in JUDGES:
        assert symrepl.diagnose(log, method, model=PROVIDERS[1]).suspects[0].step == 5
    assert not any("HIDDEN" in json.dumps(request.body) for request in project.server.requests)


def test_jobs_bounds_how_many_traces_are_judged_at_once(project):
    pair, waiting, most = threading.Barrier(2), [], []

    def in_pairs(request):
        waiting.append(request)
        pair.wait(30)
        time.sleep(0.05)
        most.append(len(waiting))
        waiting.pop()
        return judge(request)

    project.server.script = in_pairs
    with Diagnoses(Model.chosen(PROVIDERS[1]), Limits(), workers=2) as diagnoses:
        found = [result for _, result in diagnoses.each(symrepl.load_all(write_logs(project, 6)), "all-at-once")]
    assert max(most) == 2
    assert [each.id for each in found] == [f"c{n}" for n in range(6)]
    assert [len(symrepl.load(each.analysis).steps) for each in found] == [1] * 6


@pytest.mark.parametrize(("jobs", "lost"), [(1, 1), (2, 0)])
def test_after_ctrl_c_a_batch_goes_on_and_pays_for_no_answer_twice(project, jobs, lost):
    arguments = ["diagnose", write_logs(project, 3), "--method", "step-by-step", "--model", PROVIDERS[1], "--json"]

    def interrupting(request):
        if request is not next(iter(project.server.requests[6:]), None):
            return judge(request)
        process.send_signal(signal.SIGINT)
        return Reply(judge(request), delay=0.5)

    project.server.script = interrupting
    command = [sys.executable, "-m", "symrepl", *arguments, "--jobs", str(jobs)]
    # A shell makes its background jobs deaf to Ctrl-C, and their children too.
    listening = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **listening)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "Run the command again to go on" in said
    assert "Traceback" not in said
    assert len(project.server.requests) < 15

    assert [found["suspects"][0]["step"] for found in project.cli(*arguments).objects] == [5, 5, 5]
    assert len(project.server.requests) == 15 + lost


def test_of_symrepls_own_functions_a_bundle_can_start_only_the_judge(project):
    assert load_program(own_entry("judge"), None).function.__name__ == "judge"
    assert str(own_entry("judge")) == "symrepl:judge"
    assert load_program(Entry(module="symrepl._experiment.resampling", function="ask"), None).function.__name__ == "ask"
    with pytest.raises(symrepl.SymreplError, match="Run this from the folder"):
        load_program(Entry(module="symrepl._store.runs", function="label"), None)


def test_the_table_names_a_run_by_the_end_of_its_id_and_says_that_a_call_never_returned(project):
    call = {"type": "tool_use", "id": "c", "name": "Bash", "input": {}}
    for name in ("first", "second"):
        lines = [
            {"sessionId": "0" * 36 + name, "uuid": role, "type": role, "message": {"role": role, "content": content}}
            for role, content in (("user", "List the files."), ("assistant", [call]))
        ]
        project.write("\n".join(map(json.dumps, lines)), f"logs/{name}.jsonl")
    printed = project.cli("diagnose", "logs").stdout
    assert ("0first " in printed, "0second " in printed, printed.count("`Bash` never")) == (True, True, 2)
