"""The converters, the plain scaffold and the study, on a scripted model and a toy copy of BFCL's layout."""

import json
from pathlib import Path

from converters import gsm8k, gsm8k_check

from support.model_server import Call
from support.scripted_judge import shape_of
from support.shared_data import shared_data

STUDY = Path(__file__).parents[2] / "benchmarks/repair_study.py"
TOKEN = "abc123xyz456"
"""Recording hides it, and forks need it back: in their arguments, and in the expected calls."""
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


def test_the_study_records_runs_its_arms_once_and_reports_them_paired(project):
    def lines(name, *records):
        return project.write("\n".join(map(json.dumps, records)), f"lib/data/{name}")

    def script(request):
        if "response_format" in request.body:
            hints = [{"mistake": "", "calls": ["close_ticket"], "step": 0, "instruction": "Close it.", "arguments": ""}]
            return json.dumps(
                {"rejected": [], "hints": hints} if shape_of(request) == "Review" else {"advice": "Mind."}
            )
        return Call("close_ticket", ticket_id=3, access_token=TOKEN) if request.body.get("tool_choice") else "Fine."

    def study(*words):
        ran = project.python(STUDY, words[0], "study", "--part", "scored", *words[1:], env={"PYTHONPATH": str(lib)})
        assert ran.returncode == 0, ran.stderr
        return " ".join(ran.stdout.split())

    lib = project.folder / "lib"
    project.write(SERVICE, "lib/bfcl_eval/eval_checker/multi_turn_eval/func_source_code/ticket_api.py")
    turns = [[{"role": "user", "content": text}] for text in ("I am done with number 3.", "Thanks.", "Never said.")]
    task = {
        "question": turns,
        "initial_config": {"TicketAPI": {"closed": [], "access_token": TOKEN}},
        "involved_classes": ["TicketAPI"],
    }
    source = lines("tasks.json", task | {"id": "a"}, task | {"id": "idle"})
    answers = {"a": [[f"close_ticket(3, {TOKEN!r})"], []], "idle": [[], [], ["close_ticket(3)"]]}
    lines("possible_answer/tasks.json", *({"id": name, "ground_truth": calls} for name, calls in answers.items()))
    schema = {"type": "dict", "properties": {"ticket_id": {"type": "integer"}}}
    lines(
        "multi_turn_func_doc/ticket_api.json", {"name": "close_ticket", "description": "Close.", "parameters": schema}
    )
    project.server.script = script

    assert "Left out 1: its first two turns change no state" in study("record", "--bfcl", source)
    assert "Left for" not in study("arms")
    paid = len(project.server.requests)
    assert (study("arms"), len(project.server.requests)) == ("", paid)
    report = study("report")
    assert "1 failures, 1 with every arm finished" in report
    assert all(report.count(row) == 2 for row in ("rerun 0 of 1", "same 1 of 1", "self-reflection 0 of 1"))
    assert "80.78%" in report
