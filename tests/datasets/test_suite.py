import shutil

import pytest
from suite.families import FAMILIES, WRITER
from suite.python import run_python
from suite.records import get_order
from suite.web import open_page

import symrepl
from support.task_suite import DATASETS, SOLUTIONS, TASKS, assert_team_works, json_lines, solver
from symrepl._engine.record.expected import gives


def test_every_answer_is_reached_by_following_the_question_and_the_results():
    assert len(TASKS) >= 60
    assert len({task.input["question"] for task in TASKS.values()}) == len(TASKS)
    for task in TASKS.values():
        family = FAMILIES[task.input["family"]]
        tools = {tool.__name__: tool for tool in family.tools}
        known = " ".join(
            [task.input["question"], family.instructions, WRITER, *(tool.__doc__ for tool in family.tools)]
        )
        assert 1 <= len(SOLUTIONS[task.id]) <= 3
        for call in SOLUTIONS[task.id]:
            assert not gives(known, task.expected), f"{task.id} gives its answer away"
            assert all(value in known for name, value in call["arguments"].items() if name != "code"), task.id
            result = tools[call["tool"]](**call["arguments"])
            known += f" {result}"
        assert gives(result, task.expected), task.id


def test_every_fourth_task_of_a_family_is_for_tuning():
    for task in json_lines("suite/tasks.jsonl"):
        assert task["split"] == ("report" if int(task["id"].rpartition("-")[2]) % 4 else "tune")


@pytest.mark.parametrize(
    ("tool", "argument", "told"),
    [
        (get_order, "1", "Error: there is no order 1."),
        (open_page, "/no such", "Error 404: there is no page /no such."),
        (run_python, "1 / 0", "Error: ZeroDivisionError"),
        (run_python, "x = 1", "Error: the code printed nothing."),
        (run_python, "print(6 * 7)", "42"),
    ],
)
def test_a_tool_tells_the_model_what_happened(tool, argument, told):
    assert tool(argument).startswith(told)


def test_the_ag2_team_solves_tasks_and_its_recorded_failure_replays(project):
    assert_team_works(project, "ag2")


def test_a_fork_of_a_recorded_failure_fetches_pages_and_is_judged_by_the_task(project):
    shutil.copytree(DATASETS / "suite", project.folder / "suite")
    project.server.script = solver
    (trial,) = project.fork(min((DATASETS / "failures/report/ag2").glob("web-*.symrepl")), at=0)
    assert trial.outcome == "passed"
    assert "open_page" in [step.name for step in symrepl.load(trial.bundle).steps]
