"""The offline suite, its recorded failures, and a scripted model that knows the way to each answer."""

import json
import shutil
from pathlib import Path

import symrepl
from support.model_server import Call
from symrepl._engine.record.expected import gives
from symrepl._formats.tasks import read_tasks

DATASETS = Path(__file__).parents[2] / "datasets"
LIBRARIES = {"ag2": "ag2", "crewai": "crewai", "magentic_one": "autogen_agentchat"}


def json_lines(name):
    return [json.loads(line) for line in (DATASETS / name).read_text(encoding="utf-8").splitlines()]


TASKS = {task.id: task for task in read_tasks(DATASETS / "suite/tasks.jsonl")}
SOLUTIONS = {solution["id"]: solution["calls"] for solution in json_lines("suite/solutions.jsonl")}


def solver(request):
    """Makes the solution's calls and passes on what it is told. It knows no answer."""
    if "response_format" in request.body:
        return _ledger(satisfied=any(message.get("name") == "specialist" for message in request.messages))
    if not request.tools:
        return request.text
    (calls,) = (SOLUTIONS[task.id] for task in TASKS.values() if task.input["question"] in request.text)
    if len(request.tool_results) == len(calls):
        return request.tool_results[-1]
    call = calls[len(request.tool_results)]
    return Call(call["tool"], **call["arguments"])


def _ledger(satisfied):
    answers = {
        "is_request_satisfied": satisfied,
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": "specialist",
        "instruction_or_question": "Find it.",
    }
    return json.dumps({name: {"reason": "", "answer": answer} for name, answer in answers.items()})


def assert_team_works(project, framework):
    """It reaches the answer with each kind of tool, all of which a fork may run; and a real model's failure replays."""
    shutil.copytree(DATASETS / "suite", project.folder / "suite")
    project.server.script = solver
    tasks = [TASKS["orders-03"], TASKS["shop-02"], TASKS["web-05"]]
    project.write(f"""
        import asyncio, inspect
        import {LIBRARIES[framework]}
        from suite.{framework}_team import solve

        for arguments in {[task.input for task in tasks]}:
            if inspect.iscoroutine(answer := solve(**arguments)):
                asyncio.run(answer)
    """)
    ran = project.run()
    assert ran.returncode == 0, ran.stderr
    for task, trace in zip(tasks, map(symrepl.load, project.bundles), strict=True):
        assert gives(trace.result, task.expected), trace.result
        tools = [(step.name, step.effect) for step in trace.steps if step.kind == "tool"]
        assert tools == [(call["tool"], "read") for call in SOLUTIONS[task.id]]

    project.server.requests.clear()
    replay = project.replay(min((DATASETS / "failures/report" / framework).glob("*.symrepl")))
    assert (replay.status, replay.outcome, project.server.requests) == ("reproduced", "failed", [])
