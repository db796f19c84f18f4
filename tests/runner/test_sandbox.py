"""A real Docker daemon. Its image is BusyBox, with this machine's Python mounted into it."""

import json
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from support import docker_daemon
from support.desk import assert_state_travels
from support.programs import plain
from support.project import run_tasks
from support.scaffolds import FIX, TASKS, UNCHECKED, last_word, options_for, proposer, scaffold
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._fork.limits import Limits
from symrepl._fork.replay import replay_all
from symrepl._formats.tasks import Task
from symrepl._patcher.patch import Progress, patch
from symrepl._patcher.proposers import CommandProposer
from symrepl._runner.pool import Pool
from symrepl._runner.remote.containers import Sandbox, run_command

pytestmark = pytest.mark.timeout(900)
IMAGE = "symrepl-test:python"
PROGRAM = """
    if what == "memory":
        return len(b"x" * 2**29)
    if what == "limits":
        threads, done = 0, threading.Event()
        try:
            while threads < 200:
                threading.Thread(target=done.wait, daemon=True).start()
                threads += 1
        except RuntimeError:
            done.set()
        return {
            "threads": threads,
            "user": os.getuid(),
            "interfaces": [name for _, name in socket.if_nameindex()],
            "key": os.environ["OPENAI_API_KEY"],
            "files": sorted(os.listdir()),
        }
    if what == "upload":
        return client.post(os.environ["OPENAI_BASE_URL"] + "/files", json={}).status_code
    log("ran")
    body = {"model": "small", "messages": [{"role": "user", "content": what}]}
    key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, headers=key)
    return reply.json()["choices"][0]["message"]["content"]
"""


@pytest.fixture(scope="module")
def daemon():
    if reason := docker_daemon.missing():
        pytest.skip(reason)
    with docker_daemon.DockerDaemon() as daemon, pytest.MonkeyPatch.context() as variables:
        path = f"ENV PATH={Path(sys.executable).parent}:/bin"
        daemon.docker("import", "--change", path, "-", IMAGE, input=docker_daemon._root_filesystem())
        variables.setenv("DOCKER_HOST", daemon.host)
        yield daemon


@pytest.fixture
def sandbox(daemon):
    places = {"/bin", "/lib", "/lib64", "/usr/lib", sys.prefix, sys.base_prefix, *sys.path[1:]}
    mounts = {Path(place) for place in places if Path(place).is_absolute() and Path(place).is_dir()}
    outermost = (place for place in mounts if not mounts & set(place.parents))
    yield Sandbox(image=IMAGE, memory=384 * 2**20, processes=64, mounts=tuple(outermost))
    assert not daemon.docker("ps", "--all", "--quiet")


def test_a_run_is_confined_and_reaches_only_its_model(project, sandbox):
    project.write(plain(PROGRAM, "import socket", parameters="what"))
    project.write("OTHER_TOKEN=stays-at-home", ".env")
    tasks = [Task(what, what, "lima") for what in ("lima", "limits", "upload", "memory")]
    with Pool(sandbox=sandbox) as pool:
        asked, limits, upload, memory = run_tasks("app:main", tasks, pool, Limits(match="contains"), Path(".out"))
        (replay,) = replay_all([read_bundle(asked.bundle)], "stop", Limits(), pool)
    assert (asked.outcome, asked.bundle.parent, replay.status) == ("passed", project.folder / ".out", "reproduced")
    (request,) = project.server.requests
    assert request.headers["authorization"] == f"Bearer {project.server.env['OPENAI_API_KEY']}"
    assert "sk-" not in json.dumps(limits.result)
    assert 0 < limits.result["threads"] < 64
    assert (limits.result["user"], limits.result["interfaces"], limits.result["files"]) == (65534, ["lo"], ["app.py"])
    assert (upload.result, project.server.other, project.effects) == (403, [], [])
    assert memory.problem == "its process crashed: it needed over 384 MiB of memory"
    assert project.replay(asked.bundle).status == "reproduced"


def test_state_goes_into_a_container_and_the_trials_own_comes_back(project, sandbox):
    assert_state_travels(project, sandbox=sandbox)


def test_patches_that_do_not_import_change_nothing_or_break_the_tests_stall(project, tmp_path, sandbox):
    project.server.script = last_word
    mail = "@symrepl.tool(stand_in=lambda text: None)\ndef mail(text):\n    raise SystemExit\n\nPROMPT ="
    agent = UNCHECKED.replace("PROMPT =", mail).replace("    return tidy(p", "    mail(question)\n    return tidy(p")
    tests = "test $USER = nobody && ! grep -q name.title app.py"
    options = options_for(scaffold(project.folder, {"app.py": agent}), test=tests, sandbox=sandbox)
    only_confined = ("app.py", "name.title()", "name.title() if os.getuid() == 65534 else name")
    command = proposer(tmp_path, [("app.py", "PROMPT =", "import missing\nPROMPT =")], [], [FIX, only_confined])
    result = patch(options, CommandProposer(command, 60), Progress())
    assert [each.reason.partition(". ")[0] for each in result.rejected] == [
        "it does not import: Importing app.py raised ModuleNotFoundError: No module named 'missing'",
        "the proposer changed nothing",
        "it breaks the repository's tests: the test command fails with exit status 1",
    ]
    assert result.rejected[2].screening.mended == 2
    assert "stalled" in result.stopped_because
    assert (result.branch, result.held_out.after) == (None, result.held_out.before)
    assert len(project.server.requests) == len(TASKS)
    assert (result.simulated, [held.name for held in result.held_back]) == (False, ["mail"])


def test_a_command_runs_on_a_copy_until_its_time_is_up(project, sandbox):
    project.write("hello", "file")
    ran = run_command(sandbox, project.folder, "cat file; echo changed > file; while :; do busybox sleep 9; done", 5)
    assert (ran.status, ran.output, Path("file").read_text()) == (None, "hello", "hello")


def test_no_container_outlives_a_killed_command(project, sandbox, daemon):
    asked = threading.Event()
    project.server.script = lambda request: asked.set() or "ok"
    body = '{"model":"m","messages":[{"role":"user","content":"x"}]}'
    call = f"busybox wget -q -O- --post-data '{body}' $OPENAI_BASE_URL/chat/completions; busybox sleep 60"
    imports = "from pathlib import *; from symrepl._runner.remote.containers import Sandbox, run_command"
    with subprocess.Popen([sys.executable, "-c", f"{imports}; run_command({sandbox!r}, Path(), {call!r}, 60)"]) as host:
        assert asked.wait(300)
        host.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 120
    while daemon.docker("ps", "--all", "--quiet") and time.monotonic() < deadline:
        time.sleep(0.3)
    assert not daemon.docker("ps", "--all", "--quiet")


def test_a_missing_image_python_or_daemon_is_named(project, sandbox, monkeypatch):
    with pytest.raises(SymreplError, match=r"Docker has no image absent\. Build one"):
        Pool(sandbox=replace(sandbox, image="absent"))
    with pytest.raises(SymreplError, match="Docker cannot run `python` in the image symrepl-test:busybox"):
        run_command(Sandbox(image=docker_daemon.IMAGE), project.folder, "ls", 5)
    with monkeypatch.context() as variables:
        variables.setenv("DOCKER_HOST", f"unix://{project.folder}/none.sock")
        with pytest.raises(SymreplError, match=r"No Docker daemon answers at unix://.*none\.sock"):
            Pool(sandbox=sandbox)
