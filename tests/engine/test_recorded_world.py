"""A fork's reads see the world as it was at that point of the recorded run."""

import pytest

import symrepl
from support.programs import plain

SHOP = """
import json, sqlite3
from labels import tidy

PROMPT = "Help."
UNIT = "EUR"

def database():
    connection = sqlite3.connect("shop.db", isolation_level=None)
    connection.execute("create table if not exists refunds (id)")
    return connection

@symrepl.tool(effect="read")
def refunds():
    '''List them.'''
    in_file = json.loads(Path("refunds.json").read_text())
    rows = database().execute("select * from refunds").fetchall()
    return [tidy(UNIT), open("pages/" + "note.txt").read(), len(in_file), len(rows)]

@symrepl.tool(effect="irreversible")
def refund(order):
    Path("refunds.json").write_text(json.dumps([order]))
    database().execute("insert into refunds values (?)", [order])
    return "done"
"""
BODY = """
    plan = ask(PROMPT)
    before = refunds()
    if "twice" in plan:
        before = refunds()
    if "skip" not in plan:
        refund(8 if "other" in plan else 7)
    return [before[-2:], refunds()[-2:]]
"""
NONE, ONE = [0, 0], [1, 1]


@pytest.fixture
def bundle(project):
    project.write("[]", "refunds.json")
    project.write("Open daily.", "pages/note.txt")
    project.write("def tidy(text):\n    return text.lower()\n\ndef unused():\n    return 1\n", "labels.py")
    return project.record(plain(BODY, SHOP))


def saw_today(trial):
    return any("today's world" in excuse for excuse in trial.excused)


@pytest.mark.parametrize(
    ("plan", "result", "ran"),
    [
        ("same", [NONE, ONE], False),
        ("twice", [NONE, ONE], False),
        ("skip", [NONE, NONE], False),
        ("other", [NONE, ONE], True),
    ],
)
def test_a_read_gets_the_answer_recorded_after_the_same_writes(project, bundle, plan, result, ran):
    (trial,) = project.fork(bundle, 0, output=plan)
    assert (trial.result, saw_today(trial), trial.replayed) == (result, ran, 0)
    assert project.replay(trial.bundle).status == "reproduced"
    assert project.fork(trial.bundle, 0, output=plan)[0].result[0] == NONE


def test_a_retry_and_an_allowed_read_run(project, bundle):
    assert project.fork(bundle, 1)[0].result[0] == ONE
    assert project.fork(bundle, 0, allow=["refunds"])[0].result[0] == ONE


@pytest.mark.parametrize(
    ("edit", "runs"),
    [
        (("len(in_file)", "len(in_file) + 0"), True),
        (('"EUR"', '"USD"'), True),
        (("lower", "upper", "labels.py"), True),
        (("daily", "weekly", "pages/note.txt"), True),
        (('"Help."', '"Help well."'), False),
        (("List them.", "List the refunds."), False),
        (("return 1", "return 22", "labels.py"), False),
    ],
)
def test_a_read_runs_once_its_code_or_a_file_that_it_read_has_changed(project, bundle, edit, runs):
    project.edit(*edit)
    (trial,) = project.fork(bundle, 0)
    assert trial.result[0] == (ONE if runs else NONE)
    assert symrepl.load(trial.bundle).steps[1].origin == ("live" if runs else "replayed")


def test_asking_again_after_a_recorded_failure_runs_the_read(project):
    tool = "@symrepl.tool(effect='read')\ndef status():\n    return os.environ['STATUS']"
    body = """
        for attempt in range(len(ask("Go")) % 3):
            try:
                return status()
            except KeyError:
                pass
    """
    project.server.script = lambda request: "1"
    bundle = project.record(plain(body, tool))
    (trial,) = project.fork(bundle, 0, output="22")
    assert [step.origin for step in symrepl.load(trial.bundle).steps[1:]] == ["replayed", "live"]
