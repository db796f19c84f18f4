import os
from pathlib import Path

import pytest

from support.programs import plain, program
from support.project import run_tasks
from symrepl._base.errors import SymreplError
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task
from symrepl._runner.pool import Pool
from symrepl._store.runs import load
from symrepl._trials.tasks import Tasks

TOOLS = """
@symrepl.tool
def note(text):
    log("note")
    return "noted"

@symrepl.tool(effect="irreversible")
def pay():
    log("pay")
    return "paid"
"""
IMPORTS = """
    import lib
    try:
        import gone
    except ImportError:
        return [lib.WHERE, "no gone"]
"""


@pytest.fixture
def pool(project):
    return project._workers.pool


def run(tasks, pool, **options):
    return list(run_tasks("app:main", tasks, pool, Limits(match="contains"), Path("out"), **options))


def test_each_run_is_a_bundle_that_replays_and_whose_forks_are_judged_by_the_answer(project, pool):
    project.write(plain("return ask(question) + str(time.time())[:2]", parameters="question"))
    right, wrong = run([Task("a", {"question": "say lima now"}, "lima"), Task("b", "say oslo now", "lima")], pool)
    assert (right.outcome, wrong.outcome, right.cost.calls) == ("passed", "failed", 1)
    trace = load(wrong.bundle)
    assert (trace.task_id, trace.parent, trace.outcome, wrong.excused) == ("b", None, "failed", ())
    assert sorted(Path("out").absolute().glob("*.symrepl")) == sorted([right.bundle, wrong.bundle])
    assert project.replay(wrong.bundle).status == "reproduced"
    assert project.fork(wrong.bundle, 0, output="Lima ")[0].outcome == "passed"


@pytest.mark.parametrize(
    ("strict", "ran", "held"), [(False, ["note"], ["pay"]), (True, [], ["note", "pay"])], ids=["own", "strict"]
)
def test_tools_are_held_back_by_the_table_asked_for(project, pool, strict, ran, held):
    project.write(program("note('x'); pay(); return 'done'", TOOLS, client=""))
    (result,) = run([Task("a", {}, "done")], pool, strict=strict)
    assert (project.effects, [each.name for each in result.held_back], result.simulated) == (ran, held, True)
    assert project.replay(result.bundle).status == "reproduced"


def test_where_forking_is_unsafe_each_run_starts_an_interpreter(project, monkeypatch):
    monkeypatch.setattr("symrepl._runner.worker.launchers.CAN_FORK", False)
    project.write(program("return os.getppid()", client=""))
    with Pool() as pool:
        (result,) = run([Task("a", {}, os.getpid())], pool)
    assert result.outcome == "passed"


def test_a_copy_of_the_project_imports_nothing_from_the_original(project, monkeypatch):
    for folder in (".", "copy"):
        project.write(program(IMPORTS, client=""), f"{folder}/app.py")
        project.write(f"WHERE = {folder!r}", f"{folder}/src/lib.py")
    project.write("", "src/gone.py")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "src"))
    with Pool(folder=Path("copy")) as pool:
        (result,) = run([Task("a", {}, "copy")], pool)
    assert result.result == ["copy", "no gone"]


def test_tasks_that_do_not_fit_are_refused_by_line_before_anything_is_spent(project, pool):
    project.write(plain("return ask(question)", parameters="question: str, tries: int = 1"))
    tasks = [
        Task("fine", {"question": "q", "tries": "2"}, "x", line=1),
        Task("typo", {"questoin": "q"}, "x", line=2),
        Task("type", {"question": "q", "tries": "many"}, "x", line=3),
        Task("unjudged", "q", line=4),
    ]
    with pytest.raises(SymreplError) as refusal:
        Tasks("app:main", tasks, pool, Limits(), source="t.jsonl")
    typo, kind, unjudged = str(refusal.value).splitlines()
    assert typo.startswith("t.jsonl, line 2:")
    assert "Did you mean 'question'?" in typo
    assert kind.startswith("t.jsonl, line 3: the argument 'tries'")
    assert unjudged.startswith("t.jsonl, line 4: the task has no `expected`")
    assert not project.server.requests


def test_a_function_without_the_decorator_is_refused(project, pool):
    project.write("def main(question): return question")
    with pytest.raises(SymreplError, match=r"app:main has no @symrepl\.record"):
        run([Task("a", "q", "q")], pool)


def test_an_argument_that_has_a_factory_is_made_by_it_and_not_asked_of_the_task(project, pool):
    project.write(
        """
        import symrepl

        async def connect(city):
            yield {city: "late"}
            open("effects.log", "a").write("closed")

        @symrepl.record(supply={"db": connect})
        async def main(db, city):
            return db[city]
        """
    )
    (ran,) = run([Task("a", "lima", "late")], pool)
    assert (ran.outcome, project.effects) == ("passed", ["closed"])
    assert project.replay(ran.bundle).status == "reproduced"
