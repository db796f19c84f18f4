import subprocess
import sys
from pathlib import Path

import symrepl
from support.model_server import Call


def test_the_demo_verifies_the_repair_offline_and_its_next_command_works(project):
    missing = project.folder / "missing"
    missing.mkdir()
    for package in ("ag2", "openai"):
        (missing / f"{package}.py").write_text("raise ImportError")
    ran = project.cli("demo", "--out", "copy", env=project.offline | {"PYTHONPATH": str(missing)})
    assert ran.returncode == 0
    for text in ("SmolLM2-360M-Instruct", "reproduced", "plan-action-mismatch", "9 of 20", "0 of 20", "verified"):
        assert text in ran.stdout
    next_command = ran.stdout.splitlines()[-1].replace("symrepl fork", f"{sys.executable} -m symrepl fork")
    forked = subprocess.run(f"unset OPENAI_API_KEY; {next_command}", shell=True, capture_output=True, text=True)
    assert ("1 of 1 passed" in forked.stdout, project.server.requests) == (True, [])


def test_the_live_demo_runs_fresh_trials_on_the_named_model(project):
    def script(request):
        if "Porto" in request.text:
            return "Porto"
        return Call("track_parcel", parcel_id="PX-204") if "Call the tool" in request.last else "Lost."

    project.server.script = script
    (result,) = project.cli("demo", "--live", "--model", "openai:mine", "--trials", 4, "--json").objects
    assert (result["verdict"], result["treated"]["trials"]) == ("verified", 3)
    assert {request.body["model"] for request in project.server.requests} == {"mine"}
    assert symrepl.load(result["treated"]["passing"][0]).steps[2].name == "mine"


def test_the_live_demo_with_no_model_says_how_to_give_one(project):
    ran = project.cli("demo", "--live", env=project.offline)
    assert (ran.returncode, "--model openai:NAME" in ran.stderr) == (2, True)


def test_the_recorded_failure_also_replays_through_the_ag2_team_that_made_it(project):
    root = Path(__file__).parents[2]
    ran = project.cli(
        "replay", root / "bundles/demo/failure.symrepl", cwd=root / "examples/ag2_team", env=project.offline
    )
    assert (ran.returncode, "4 steps replayed" in ran.stdout) == (0, True)
