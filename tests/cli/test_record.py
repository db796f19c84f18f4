"""Recording a program that has never heard of symrepl."""

import pytest

import symrepl
from support.programs import HTTPX

SCRIPT = f"""
import os, sys, time, uuid
{HTTPX}
words = " ".join({{f"word{{n}}" for n in range(20)}})
print("log line", os.getpid())
print(ask(f"{{sys.argv[1:]}} {{words}} {{uuid.uuid4()}} {{time.time()}}"))
if "--fail" in sys.argv:
    sys.exit(3)
"""


def test_a_script_is_recorded_with_its_arguments_and_replays_and_forks(project):
    project.write(SCRIPT)
    ran = project.cli("record", "app.py", "Oslo", "--check", "its own")
    (bundle,) = project.bundles
    assert (ran.returncode, "['Oslo', '--check', 'its own']" in ran.stdout) == (0, True)
    assert (symrepl.load(bundle).outcome, symrepl.load(bundle).result) == ("passed", ran.stdout)
    assert (project.replay(bundle).status, len(project.server.requests)) == ("reproduced", 1)
    assert project.fork(bundle, at=0, output="other")[0].result.endswith("other\n")


def test_the_exit_status_gives_the_outcome_of_a_module(project):
    project.write("", "tools/__init__.py")
    project.write(SCRIPT, "tools/__main__.py")
    ran = project.cli("record", "--json", "-m", "tools", "--fail")
    (recorded,) = ran.objects
    assert (ran.returncode, recorded["outcome"], recorded["exit_status"]) == (1, "failed", 3)
    replay = project.replay(project.bundles[0])
    assert (replay.status, replay.outcome) == ("reproduced", "failed")


def test_a_check_judges_what_was_printed_and_stays_with_the_bundle(project):
    project.write(SCRIPT)
    project.write("def mentions(printed, city): return printed.endswith(city + '\\n')", "checks.py")
    project.cli("record", "--check", "checks:mentions", "app.py", "Oslo")
    (bundle,) = project.bundles
    assert (symrepl.load(bundle).outcome, project.fork(bundle, at=0, output="Oslo")[0].outcome) == ("failed", "passed")


def test_an_exception_is_printed_from_the_scripts_own_frame(project):
    project.write("import symrepl\n@symrepl.record\ndef inner(): raise KeyError('lost')\ninner()")
    ran = project.python("-m", "symrepl", "record", "app.py")
    assert "app.py" in ran.stderr.splitlines()[1]
    assert [symrepl.load(bundle).error for bundle in project.bundles] == ["KeyError: 'lost'"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Name what to record"),
        (["gone.py"], "not a file"),
        (["-m", "gone"], "no module gone"),
        (["--check", "x", "app.py"], "MODULE:FUNCTION"),
    ],
)
def test_bad_usage_runs_nothing(project, words, cause):
    project.write(SCRIPT)
    ran = project.cli("record", *words)
    assert (ran.returncode, cause in ran.stderr, project.server.requests) == (2, True, [])


def test_a_thread_that_outlives_the_scripts_last_line_is_part_of_the_run(project):
    late = "threading.Thread(target=lambda: time.sleep(0.2) or ask('late')).start()"
    project.write(f"import os, threading, time\n{HTTPX}\n{late}")
    assert project.cli("record", "--json", "app.py").objects[0]["step_count"] == 1
