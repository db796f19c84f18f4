"""The converters, the plain scaffold and the study, on a scripted model and a toy copy of BFCL's layout."""

import json
import re
import shutil
from pathlib import Path

from converters import gsm8k, gsm8k_check

import symrepl
from support.model_server import Call
from support.scripted_judge import shape_of
from support.shared_data import shared_data

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
TOKEN = "abc123xyz456"
"""Recording hides it, and forks need it back: in their arguments, and in the expected calls."""
CLOSE = Call("close_ticket", ticket_id=3, access_token=TOKEN)
SERVICE = """
class TicketAPI:
    def _load_scenario(self, scenario):
        self.closed, self.token = scenario["closed"], scenario["access_token"]

    def close_ticket(self, ticket_id, access_token):
        assert access_token == self.token
        self.closed.append(ticket_id)
        return {"status": "closed"}
"""


def test_each_worked_answer_of_gsm8k_passes_its_own_task_and_not_with_another_number():
    file = shared_data("gsm8k/test.jsonl")
    for task, line in zip(gsm8k.convert(file).tasks, file.read_text().splitlines(), strict=True):
        worked = json.loads(line)["answer"]
        verdicts = [gsm8k_check.passes(each, expected=task.expected)[0] for each in (worked, f"{worked}1")]
        assert verdicts == [True, False]


def benchmark(project, requests):
    """A copy of BFCL's layout. In each task ticket 3 must be closed, and one more task changes nothing in time."""

    def lines(name, *records):
        return project.write("\n".join(map(json.dumps, records)), f"lib/data/{name}")

    def task(name, request):
        return {
            "id": name,
            "question": [[{"role": "user", "content": text}] for text in (request, "Thanks.", "Never said.")],
            "initial_config": {"TicketAPI": {"closed": [], "access_token": TOKEN}},
            "involved_classes": ["TicketAPI"],
        }

    project.write(SERVICE, "lib/bfcl_eval/eval_checker/multi_turn_eval/func_source_code/ticket_api.py")
    answers = {name: [[f"close_ticket(3, {TOKEN!r})"], []] for name in requests}
    answers["idle"] = [[], [], ["close_ticket(3)"]]
    lines("possible_answer/tasks.json", *({"id": name, "ground_truth": calls} for name, calls in answers.items()))
    schema = {"type": "dict", "properties": {"ticket_id": {"type": "integer"}}}
    lines(
        "multi_turn_func_doc/ticket_api.json", {"name": "close_ticket", "description": "Close.", "parameters": schema}
    )
    return lines("tasks.json", *(task(*each) for each in (requests | {"idle": "Hello."}).items()))


def output(project, script, *words):
    ran = project.python(BENCHMARKS / script, *words, env={"PYTHONPATH": str(project.folder / "lib")})
    assert ran.returncode == 0, ran.stderr
    return " ".join(ran.stdout.split())


def test_the_study_records_runs_its_arms_once_and_reports_them_paired(project):
    def script(request):
        if "response_format" in request.body:
            hints = [{"mistake": "", "calls": ["close_ticket"], "step": 0, "instruction": "Close it.", "arguments": ""}]
            is_review = shape_of(request) == "Review"
            return json.dumps({"rejected": [], "hints": hints} if is_review else {"advice": "Mind."})
        return CLOSE if request.body.get("tool_choice") else "Fine."

    def study(command, *words):
        return output(project, "repair_study.py", command, "study", "--part", "scored", *words)

    source = benchmark(project, {"a": "I am done with number 3."})
    project.server.script = script

    assert "Left out 1: its first two turns change no state" in study("record", "--bfcl", source)
    assert "Left for" not in study("arms")
    paid = len(project.server.requests)
    assert (study("arms"), len(project.server.requests)) == ("", paid)
    report = study("report")
    assert "1 failures, 1 with every arm finished" in report
    assert all(row in report for row in ("rerun 0 of 1", "same 1 of 1", "self-reflection 0 of 1"))
    assert "reruns do not mend same: 1 of 1" in report
    assert "80.78%" in report


def test_the_patcher_and_gepa_get_one_proposer_and_are_scored_on_the_held_out_tasks(project):
    def script(request):
        if "response_format" not in request.body:
            return CLOSE if "Be bold." in request.text and not request.tool_results else "Fine."
        if shape_of(request) == "Reflection":
            return json.dumps({"reply": "```\nBe kind.\n```"})
        edit = {"tool": "edit", "path": "assistant.txt", "text": "Do what", "new_text": "Be bold. Do what"}
        return json.dumps({"thought": "", "line": 0} | edit | ({"tool": "done"} if "Edited." in request.text else {}))

    source = benchmark(
        project, {f"t{number}": f"I am done with number 3, after {number} days." for number in range(40)}
    )
    project.server.script = script
    for part, tasks in {"development": 10, "scored": 3}.items():
        output(project, "repair_study.py", "record", "study", "--part", part, "--bfcl", source, "--tasks", tasks)
    words = "study", "--analyst", "same", "--", "--repairs", 0, "--trials", 1, "--test", ""
    report = output(project, "patch_study.py", *words)
    assert all(row in report for row in ("plain: 0 of 3", "patcher: 3 of 3", "gepa: 0 of 3"))
    patcher, gepa = map(int, re.findall(r"after (\d+) calls", report)[1:])
    assert patcher <= gepa <= patcher + 19  # GEPA ends the round that it is in.
    paid = len(project.server.requests)
    assert (output(project, "patch_study.py", *words), len(project.server.requests)) == (report, paid)


def test_each_kept_repair_is_a_passing_fork_of_its_failure_and_those_of_gsm8k_replay(project):
    root = BENCHMARKS.parent
    shutil.copytree(root / "datasets/plain", project.folder, dirs_exist_ok=True)
    shutil.copytree(root / "datasets/converters", project.folder / "converters")
    tasks = sorted(Path(shutil.copytree(root / "bundles/study", project.folder / "runs")).iterdir())
    assert len(tasks) == 6
    for task in tasks:
        failure, repair = map(symrepl.load, sorted(task.iterdir()))
        assert (failure.outcome, repair.outcome, repair.parent.id) == ("failed", "passed", failure.id)
        if task.name.startswith("gsm8k"):
            ran = project.cli("replay", task, "--check", "converters.gsm8k_check:passes", "--json", env=project.offline)
            assert sorted((each["status"], each["outcome"]) for each in ran.objects) == [
                ("reproduced", "failed"),
                ("reproduced", "passed"),
            ]
