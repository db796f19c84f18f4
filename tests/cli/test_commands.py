"""The commands, as a user or a script sees them."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import symrepl
from support.programs import plain
from symrepl._bundle.frames import MAGIC

DESK = plain(
    'with symrepl.agent("clerk"):\n    print("working")\n    return ask(pay(ask(question)))',
    '@symrepl.tool\ndef pay(order):\n    log(order)\n    return "paid"',
    record='check=lambda result, question: "A-17" in result',
    parameters="question",
    arguments='"Which [bold]order[/bold]?\\x1b[2J"',
)


@pytest.fixture
def bundle(project):
    return project.record(DESK)


def test_show_gives_the_contracts_fields(project, bundle):
    (trace,) = project.cli("show", bundle, "--json").objects
    assert (trace["source"], trace["outcome"], trace["result"]) == (str(bundle), "failed", "You said: paid")
    model, tool, last = trace["steps"]
    assert (model["input"][0]["content"], model["name"], model["error"]) == (trace["task"], "small", None)
    assert (tool["index"], tool["kind"], tool["agent"], tool["name"], tool["output"]) == (
        1,
        "tool",
        "clerk",
        "pay",
        "paid",
    )
    assert (tool["consumed"], last["after"]) == ([0], [1])


def test_show_marks_anchors_lists_a_folder_and_keeps_text_as_text(project, bundle):
    project.fork(bundle, at=0)
    run_id = symrepl.load(bundle).id
    one, folder = project.cli("show", run_id[-8:]).stdout, project.cli("show").stdout
    assert all(f"* {index}  clerk" in one for index in range(3))
    assert ("Which [bold]order[/bold]?\\x1b[2J" in one, "\x1b" in one + folder) == (True, False)
    assert (run_id in folder, "1 run: 1 failed" in folder) == (True, True)
    assert "You said: paid" in project.cli("show", bundle, "--step", 2).stdout


def test_replay_exits_with_0_on_a_failure_that_fails_again_and_with_1_on_a_divergence(project, bundle):
    ran = project.cli("replay", bundle, bundle.parent, "--json", env=project.offline)
    assert (ran.returncode, ran.stderr.count("working")) == (0, 2)
    assert [
        (each["status"], each["outcome"], each["replayed"], each["live"], each["divergence"]) for each in ran.objects
    ] == [("reproduced", "failed", 3, 0, None)] * 2
    project.edit("ask(question)", 'ask("Which parcel?")')
    ran = project.cli("replay", bundle)
    assert ran.returncode == 1
    assert all(text in ran.stdout for text in ("step 0 (clerk", "+ Which parcel?", "--on-divergence live"))


def test_fork_diff_and_label(project, bundle):
    ran = project.cli("fork", bundle, "--at", 1, "--output", "A-17", "--trials", 2, "--jobs", 2, "--json")
    trials = ran.objects[0]["trials"]
    assert [(each["outcome"], each["result"], each["replayed"], each["live"]) for each in trials] == [
        ("passed", "You said: A-17", 1, 2)
    ] * 2
    (diff,) = project.cli("diff", bundle, trials[0]["bundle"], "--json").objects
    assert (diff["first_difference"], [step["status"] for step in diff["steps"]]) == (1, ["same", "changed", "changed"])
    assert "  - paid\n  + A-17" in project.cli("diff", bundle, trials[0]["bundle"]).stdout
    assert symrepl.diff(*(trial["bundle"] for trial in trials)).first_difference is None
    assert project.cli("label", bundle, "--passed", "--json").objects[0]["outcome"] == "passed"


def test_a_fork_names_what_it_held_back_and_the_option_that_allows_it(project, bundle):
    ran = project.cli("fork", bundle, "--at", 0, "--hint", "Say more.")
    assert (ran.returncode, "--allow pay" in ran.stdout, "simulated" in ran.stdout) == (0, True, True)


def test_a_fork_with_no_key_names_the_variable(project):
    bundle = project.record(
        DESK.replace("json=body", 'json=body, headers={"Authorization": os.environ["OPENAI_API_KEY"]}')
    )
    ran = project.cli("fork", bundle, "--at", 0, env={"OPENAI_API_KEY": None})
    assert (ran.returncode, "OPENAI_API_KEY" in ran.stderr, len(project.server.requests)) == (2, True, 2)


def test_on_a_terminal_a_fork_asks_about_each_undeclared_tool_and_saves_the_answer(project, bundle):
    settings = project.write('# kept\n[project]\nname = "shop"\n', "pyproject.toml")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"read\ny\n")
    command = [sys.executable, "-m", "symrepl", "fork", bundle, "--at", "0"]
    ran = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    assert ("What does pay do?" in ran.stderr, len(project.effects)) == (True, 2)
    assert settings.read_text() == '# kept\n[project]\nname = "shop"\n\n[tool.symrepl.effects]\npay = "read"\n'


def test_repair_exits_with_0_only_where_something_is_verified(project, bundle):
    ran = project.cli("repair", bundle, "--trials", 4, "--json")
    assert (ran.returncode, ran.objects[0]["verdict"], ran.objects[0]["control"]["passed"]) == (1, "inconclusive", 0)
    assert "stand_in=" in ran.objects[0]["stopped_because"]  # A hint before `pay` could not be judged.
    project.server.script = lambda request: "A-17" if "again" in request.text else "no"
    ran = project.cli("repair", bundle, "--trials", 4, "--allow", "pay")
    assert (ran.returncode, "verified" in ran.stdout, "3 of 3 passed" in ran.stdout) == (0, True, True)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: None, "does not exist"),
        (lambda content: b"", "is empty"),
        (lambda content: b"PK\x03\x04 something else", "not a symrepl bundle"),
        (lambda content: content[:40] + b"\0\0\0" + content[43:], "is corrupt"),
        (lambda content: MAGIC + b"\x07" + content[len(MAGIC) + 1 :], "newer symrepl"),
    ],
)
def test_a_bad_bundle_gives_exit_2_with_the_cause_and_the_rest_are_still_read(project, bundle, spoil, cause):
    bad = Path("bad.symrepl")
    if (content := spoil(bundle.read_bytes())) is not None:
        bad.write_bytes(content)
    ran = project.cli("show", bad, bundle, "--json")
    assert (ran.returncode, cause in ran.stderr, len(ran.objects)) == (2, True, 1)
    for use in (
        symrepl.replay,
        symrepl.repair,
        lambda path: symrepl.fork(path, 0),
        lambda path: symrepl.label(path, passed=True),
    ):
        with pytest.raises(symrepl.SymreplError, match=cause):
            use(bad)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--at", 3], "its steps are 0 to 2"),
        (["--at", -1], "its steps are 0 to 2"),
        (["--at", 1, "--hint", "x"], "only a model takes a hint"),
        (["--at", 0, "--hint", "x", "--output", "y"], "not both"),
        (["--at", 0, "--check", "nowhere:right"], "No module named 'nowhere'"),
    ],
)
def test_a_fork_that_cannot_be_gives_exit_2(project, bundle, options, cause):
    ran = project.cli("fork", bundle, *options, "--json")
    assert (ran.returncode, cause in ran.stderr, ran.stdout) == (2, True, "")


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        (lambda project: project.edit("main(", "start("), "no function of that name"),
        (lambda project: project.edit("@symrepl.record", "# "), "no function of that name"),
        (lambda project: Path("app.py").rename("moved.py"), "there is no app.py"),
    ],
)
def test_a_function_that_has_moved_gives_exit_2(project, bundle, move, cause):
    move(project)
    ran = project.cli("replay", bundle)
    assert (ran.returncode, cause in ran.stderr, "app:main" in ran.stderr) == (2, True, True)


def test_recording_and_help_load_nothing_heavy(project):
    heavy = '{"scipy", "numpy", "jinja2", "pydantic"}'
    unneeded = f'{heavy} | {{"rich", "typer", "symrepl._trace"}}'
    recording = f"import symrepl, sys; symrepl.record(len)(''); print(({unneeded}) & {{*sys.modules}})"
    assert project.python("-c", recording).stdout == "set()\n"
    assert project.python("-c", f"import symrepl._cli.app, sys; print({heavy} & {{*sys.modules}})").stdout == "set()\n"


def test_python_takes_a_run_by_id_or_as_loaded_and_an_output_as_data(project):
    bundle = project.record(plain("return stock()", '@symrepl.tool\ndef stock(): return {"left": 0}'))
    trace = symrepl.load(bundle.stem[-8:])
    (trial,) = symrepl.fork(trace, at=0, output={"left": 3}).trials
    assert (trial.result, symrepl.diff(trace, trial.bundle).first_difference) == ({"left": 3}, 0)
    with pytest.raises(symrepl.SymreplError, match="not valid JSON"):
        symrepl.fork(trace, at=0, output="{'left': 3}")


def test_one_run_of_a_log_is_named_by_its_id_and_rotated_logs_are_read(project):
    lines = (json.dumps({"id": name, "messages": [{"role": "user", "content": name}]}) for name in ("c1", "c2"))
    project.write("\n".join(lines), "logs/app.jsonl.1")
    project.write("{", "logs/broken.json")
    errors = []
    assert [trace.id for trace in symrepl.load_all("logs", on_error=errors.append)] == ["c1", "c2"]
    assert "broken.json" in str(errors[0])
    assert project.cli("show", "logs/app.jsonl.1#c2", "--step", 0, "--json").objects[0]["output"] == "c2"
    with pytest.raises(symrepl.SymreplError, match="no run with the id c3"):
        symrepl.load("logs/app.jsonl.1#c3")


def test_a_trace_with_no_text_gets_no_suspect_and_no_model_call(project):
    project.write(json.dumps({"success": False, "messages": [{"role": "assistant", "content": ""}]}), "empty.json")
    diagnosis = symrepl.diagnose("empty.json", "all-at-once", model="openai:m")
    assert (diagnosis.suspects, diagnosis.outcome, project.server.requests) == ((), "failed", [])
