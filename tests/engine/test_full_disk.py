"""A disk that really fills: a small tmpfs, which only the test's own processes see.

Where the system allows no such mount, a limit on the size of files stands in for it.
"""

import shutil
import subprocess
import sys

import symrepl

PROGRAM = """
import os, pathlib, resource, shutil, signal
import symrepl

DISK = pathlib.Path("disk")

def leave_room(size):
    if os.path.ismount(DISK):
        (DISK / "ballast").write_bytes(bytes(shutil.disk_usage(DISK).free - size))
    else:
        size += symrepl.current_run().path.stat().st_size if symrepl.current_run() else 0
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

@symrepl.tool(effect="read")
def noise(number):
    return os.urandom(200).hex()

@symrepl.tool(effect="read")
def count(steps):
    return steps

@symrepl.record(check=lambda *_, **__: True)
def run(steps, room_at_the_end=0):
    said = [noise(number) for number in range(int(count(steps)))]
    if room_at_the_end:
        leave_room(room_at_the_end)
    return len(said)

if __name__ == "__main__":
"""


def on_a_small_disk(project, script):
    """Runs the script, and leaves a copy of the disk's bundles in `kept`."""
    (project.folder / "app.py").write_text(f"{PROGRAM}    {script}\n")
    (project.folder / "disk").mkdir()
    private, mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"], "mount -t tmpfs -o size=256k tmpfs disk"
    can_mount = shutil.which("unshare") and subprocess.run([*private, mount], capture_output=True).returncode == 0
    command = 'SYMREPL_DIR=disk/bundles "$0" app.py; cp -a disk/bundles kept'
    shell = [*private, f"{mount} && {command}"] if can_mount else ["sh", "-c", command]
    return subprocess.run([*shell, sys.executable], capture_output=True, text=True)


def test_the_run_goes_on_with_one_warning_and_its_bundle_keeps_the_steps_so_far(project):
    ran = on_a_small_disk(project, "leave_room(16384); print(run(100))")
    assert (ran.stdout, ran.stderr.count("recording stopped")) == ("100\n", 1)
    (trace,) = symrepl.load_all("kept")
    assert trace.outcome == "incomplete"
    assert 10 < sum(step.finished for step in trace.steps) < 100


def test_a_bundle_with_no_room_to_be_packed_again_stays_whole(project):
    ran = on_a_small_disk(project, "print(run(120, room_at_the_end=4096))")
    assert (ran.stdout, ran.stderr) == ("120\n", "")
    (trace,) = symrepl.load_all("kept")
    assert (trace.outcome, len(trace.steps)) == ("passed", 121)
    assert len(list((project.folder / "kept").iterdir())) == 2  # With its .gitignore.


def test_a_fork_whose_bundle_is_cut_short_is_reported(project):
    fork = "symrepl.fork(next(DISK.glob('bundles/*.symrepl')), at=0, output='100', trials=1)"
    ran = on_a_small_disk(project, f"run(1); leave_room(16384); {fork}")
    assert "bundle could not be written whole" in ran.stderr


def test_a_store_that_was_made_on_a_full_disk_is_hidden_from_git_once_there_is_room(project):
    ran = on_a_small_disk(
        project, "os.path.ismount(DISK) and (leave_room(0), run(1), os.remove('disk/ballast')); run(1)"
    )
    assert "Traceback" not in ran.stderr
    assert "*" in (project.folder / "kept/.gitignore").read_text().split()
