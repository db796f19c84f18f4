"""`compare` as a user meets it, on twenty recorded runs of a program in git."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import symrepl
from support.model_server import Reply
from support.orders import DESK, HARD, desk_model, record_desk
from support.programs import plain
from support.scaffolds import git

RUNS = ".symrepl/bundles"


def named(found, change):
    return sorted(int(run["task_id"]) for run in found["runs"] if run["change"] == change)


def compared(project, *words, runs=(RUNS,)):
    project.server.requests.clear()
    ran = project.cli("compare", *runs, "--jobs", 2, "--json", *words)
    assert ran.objects, ran.stderr
    return ran.returncode, ran.objects[0]


def test_each_kind_of_change_is_named_with_its_runs(project):
    record_desk(project, 20)
    status, found = compared(project)
    assert (status, found["verdict"], found["after"], project.server.requests) == (0, "untouched", 0.8, [])

    project.write("Be careful.", "prompt.txt")
    status, found = compared(project)
    assert (status, found["verdict"], found["before"], found["after"]) == (0, "better", 0.8, 1)
    assert (named(found, "fixed"), {run["step"] for run in found["runs"]}) == (HARD, {1})
    # Nobody pays for the first step, and only the four runs that differ get more trials.
    assert found["cost"]["calls"] == len(project.server.requests) == 2 * 20 + 2 * 3 * 4

    project.write("Be brief, Ltd.", "prompt.txt")
    status, found = compared(project, runs=project.bundles[3:5])
    assert (status, found["verdict"], found["cost"]["calls"]) == (0, "not-shown", 4)
    assert found["difference"]["interval"][0] < -0.5

    project.write("Be brief.", "prompt.txt")
    project.write(
        "[tool.symrepl.prices]\nsmall = {input = 10, output = 10}\ntiny = {input = 1, output = 1}", "pyproject.toml"
    )
    found = symrepl.compare(project.bundles[4:8], use_model="tiny", jobs=2, trials=2)
    assert (found.verdict, sorted(run.task_id for run in found.runs[:3])) == ("worse", ["5", "6", "7"])
    assert [run.change for run in found.runs[2:4]] == ["broken", "same"]
    assert found.per_run_after.dollars == pytest.approx(found.per_run_before.dollars / 10, rel=0.2)


def test_the_documented_job_fails_a_worse_prompt_and_says_why(project, tmp_path):
    page = (Path(__file__).parents[2] / "docs/compare.md").read_text()
    steps = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])["jobs"]["compare"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == "Compare")
    record_desk(project, 20)
    (project.folder / "tests").mkdir()
    (project.folder / RUNS).rename(project.folder / "tests/runs")
    project.write("[tool.symrepl.prices]\nsmall = {input = 1, output = 1}", "pyproject.toml")
    base = git(project.folder, "rev-parse", "HEAD").strip()
    project.write("Be hasty.", "prompt.txt")
    git(project.folder, "commit", "-qam", "Hurry")
    summary = tmp_path / "summary.md"
    env = {
        "BASE": base,
        "GITHUB_STEP_SUMMARY": str(summary),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    ran = subprocess.run(["bash", "-e", "-c", script], env=os.environ | env, capture_output=True, text=True)
    assert ran.returncode == 1, ran.stderr
    assert ran.stderr.index("Estimate for one trial of each version on 20") < ran.stderr.index("Trial 1,")
    assert re.match(r"worse .* from 80% to 65%: -15 points", ran.stdout)
    assert re.search(
        r"Broken \(3\)\n  [567]  passed 4 of 4 before and 0 of 4 after, from step 1: it said <b>", ran.stdout
    )
    assert "it said <b>@nobody</b> `" in summary.read_text()
    suite = ElementTree.parse("compare.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("21", "4")
    first = re.search(r"symrepl (diff .*)", ran.stdout)[1]
    assert "hasty" in project.cli(*first.split()).stdout


def test_a_budget_an_outage_and_ctrl_c_lose_no_trial_and_give_no_verdict(project):
    record_desk(project, 6)
    for bundle in project.bundles[:4]:
        bundle.unlink()
    project.write("Be hasty.", "prompt.txt")
    status, found = compared(project, "--max-calls", 2)
    assert (status, found["verdict"], found["difference"], found["cost"]["calls"]) == (2, "not-shown", None, 2)

    project.server.script = lambda request: (
        desk_model(request) if len(project.server.requests) < 5 else Reply(status=503)
    )
    status, found = compared(project, "--jobs", 1)
    assert (status, found["verdict"], named(found, "broken")) == (2, "not-shown", [])
    assert "HTTP 503" in found["stopped_because"]

    def interrupt(request):
        if len(project.server.requests) == 2:
            process.send_signal(signal.SIGINT)
            return Reply(delay=30)
        return desk_model(request)

    project.server.requests.clear()
    project.server.script = interrupt
    process = subprocess.Popen([sys.executable, "-m", "symrepl", "compare", RUNS], stdout=subprocess.PIPE)
    assert (process.communicate()[0], process.returncode) == (b"", 130)

    project.server.script = desk_model
    status, found = compared(project)
    assert (status, named(found, "broken")) == (1, [5])
    assert len(project.server.requests) == (2 * 2 + 2 * 3) - 2 - 4 - 1


def test_runs_with_no_check_are_listed_by_their_result_and_their_writes(project):
    tool = '@symrepl.tool(effect="irreversible")\ndef pay(sum):\n    log(sum)'
    body = 'pay(5 if what != "write" else 6 - 1)\nreturn ask(what + ("" if what != "result" else ""))'
    project.write(plain(body, tool, parameters="what", arguments='[main("write"), main("result")] and "none"'))
    git(project.folder, "init", "-q")
    git(project.folder, "add", "app.py")
    git(project.folder, "commit", "-qm", "Start")
    project.run()
    project.edit("6 - 1", "6")
    project.edit('else ""', 'else "?"')
    status, found = compared(project)
    changes = {run["task"]: (run["change"], run["result_changed"], run["writes_changed"]) for run in found["runs"]}
    assert changes == {
        "write": ("unsure", False, True),
        "result": ("unsure", True, False),
        "none": ("untouched", None, None),
    }
    assert (status, found["verdict"], found["before"], project.effects) == (0, "not-shown", None, ["5"] * 3)


def test_a_run_is_not_called_the_same_once_its_wrong_write_was_left_out(project):
    tool = '@symrepl.tool(effect="irreversible")\ndef pay(sum):\n    log(sum)'
    record = "check=lambda result, what: True"
    project.write(
        plain('pay(ask(what + ""))\nreturn "paid"', tool, record=record, parameters="what", arguments='"Pay"')
    )
    git(project.folder, "init", "-q")
    git(project.folder, "add", "app.py")
    git(project.folder, "commit", "-qm", "Start")
    project.server.script = lambda request: "500" if len(project.server.requests) == 3 else "5"
    project.run()
    project.edit('what + ""', 'what + "!"')
    found = symrepl.compare(RUNS)
    (run,) = found.runs
    assert (run.change, found.difference.interval, len(project.server.requests)) == ("unsure", (-1, 1), 4)
    assert "made-up answer from pay" in run.reason


def test_old_code_that_cannot_be_had_is_refused_before_anything_is_spent(project):
    project.server.script = desk_model
    project.write("Be brief.", "prompt.txt")
    project.write(DESK)
    project.run("1")
    project.write("Be hasty.", "prompt.txt")
    project.server.requests.clear()
    with pytest.raises(symrepl.SymreplError, match=r"names no commit.*--against"):
        symrepl.compare(RUNS)
    with pytest.raises(symrepl.SymreplError, match="no commit here"):
        symrepl.compare(RUNS, against="--help")
    project.bundles[0].unlink()
    git(project.folder, "init", "-q")
    git(project.folder, "add", "app.py")
    git(project.folder, "commit", "-qm", "Without the prompt")
    project.run("1")
    project.write("Be careful.", "prompt.txt")
    project.server.requests.clear()
    with pytest.raises(symrepl.SymreplError, match="does not repeat it"):
        symrepl.compare(project.bundles)
    assert project.server.requests == []


def test_a_change_that_is_refused_on_most_runs_does_not_pass_the_gate(project):
    record_desk(project, 3)
    project.write("Be wordy.", "prompt.txt")
    answered = iter([True])
    project.server.script = lambda request: (
        Reply("too long", status=400) if "wordy" in str(request.body) and not next(answered, 0) else desk_model(request)
    )
    status, found = compared(project)
    assert (status, "in 2 of 3 touched runs" in found["stopped_because"]) == (2, True)


@pytest.mark.parametrize(
    ("check", "file", "strict", "loose"),
    [
        ("lambda result, order: result in ['Porto']", "app.py", "['Porto']", "['Porto', 'Oslo', result]"),
        ("all_of(is_right)", "cities.txt", "Porto", "Porto Oslo <b>@nobody</b>"),
    ],
    ids=["its code", "its data"],
)
def test_a_looser_check_is_no_gain_and_hides_no_loss(project, check, file, strict, loose):
    tools = (
        "from symrepl.checks import all_of\ndef is_right(city, order): return city in Path('cities.txt').read_text()"
    )
    record_orders(project, check, tools)
    project.write((project.folder / file).read_text().replace(strict, loose), file)
    project.write("Be hasty.", "prompt.txt")
    found = symrepl.compare(RUNS, trials=1, jobs=2)
    assert {run.task_id: run.change for run in found.runs} == {"0": "same", "5": "broken"}
    assert (found.check_changed, found.before, found.after) == (True, 0.5, 0)


def test_a_check_on_the_run_s_memory_is_judged_in_the_run_or_not_at_all(project):
    record_orders(project, "lambda result, order: SAID == ['Porto']")
    project.edit("SAID = []", "# What the model said.\nSAID = []")
    project.write("Be careful.", "prompt.txt")
    found = symrepl.compare(RUNS, trials=1, jobs=2)
    assert (found.check_changed, found.before, found.after) == (False, 0.5, 1)
    project.edit("SAID == ['Porto']", "bool(SAID)")
    found = symrepl.compare(RUNS, trials=1, jobs=2)
    assert (found.verdict, found.after) == ("not-shown", None)
    assert "Commit the check's change by itself" in found.stopped_because


def record_orders(project, check, tools=""):
    """Order 0 fails, and order 5 passes."""
    body = """
    symrepl.current_run().describe(task_id=str(order))
    SAID[:] = [ask(Path("prompt.txt").read_text() + f" Where is order {order}?")]
    return SAID[0]
    """
    project.server.script = desk_model
    project.write("Be brief.", "prompt.txt")
    project.write("Porto", "cities.txt")
    project.write(
        plain(body, f"SAID = []\n{tools}", record=f"check={check}", parameters="order", arguments="main(0) and 5")
    )
    git(project.folder, "init", "-q")
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", "Start")
    assert project.run().returncode == 0
