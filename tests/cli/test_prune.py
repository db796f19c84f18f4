import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import symrepl
from symrepl._cli.prune import prune as prune_command
from symrepl._store.prune import prune

DEMO = Path(__file__).parents[2] / "bundles" / "demo"
DAY = 86_400


def aged(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


def recorded(days):
    return aged(symrepl.record(lambda: str(symrepl.current_run().path))(), days)


@pytest.fixture
def folder(project):
    (folder := project.folder / ".symrepl/bundles").joinpath("forks").mkdir(parents=True)
    return folder


def test_a_run_stays_for_as_long_as_a_fork_of_it_does(folder):
    parent = aged(Path(shutil.copy(DEMO / "failure.symrepl", folder)), 90)
    fork = aged(Path(shutil.copy(next((DEMO / "treated").iterdir()), folder / "forks")), 5)
    old = Path(recorded(40))
    assert prune(folder, None, time.time() - 30 * DAY, dry_run=False).removed == (old,)
    assert set(prune(folder, None, time.time() - DAY, dry_run=False).removed) == {parent, fork}
    assert list(folder.rglob("*.symrepl")) == []


def test_the_turns_of_a_conversation_go_or_stay_together(folder):
    @symrepl.record
    def turn(conversation):
        symrepl.current_run().describe(conversation_id=conversation)
        return str(symrepl.current_run().path)

    first, last, other = (aged(Path(turn(name)), days) for name, days in [("c", 90), ("c", 5), ("d", 40)])
    assert prune(folder, None, time.time() - 30 * DAY, dry_run=False).removed == (other,)
    assert set(prune(folder, last.stat().st_size, None, dry_run=False).removed) == {first, last}


def test_the_oldest_go_first_until_the_folder_fits_and_other_files_are_left(project, folder):
    oldest, middle, newest = (Path(recorded(days)) for days in (3, 2, 1))
    notes = aged(project.write("mine", ".symrepl/bundles/notes.json"), 99)
    room = f"{middle.stat().st_size + newest.stat().st_size}B"
    (planned,) = project.cli("prune", "--max-size", room, "--dry-run", "--json").objects
    assert ([Path(name).name for name in planned["removed"]], oldest.exists()) == ([oldest.name], True)
    assert prune_command(None, room, None, dry_run=False, as_json=False) == 0
    assert [path.exists() for path in (oldest, middle, newest, notes)] == [False, True, True, True]


def test_what_a_test_names_git_tracks_or_a_run_is_writing_is_kept(project, folder):
    named, tracked, other = (Path(recorded(9)) for _ in range(3))
    project.write(f"replay({symrepl.load(named).id[-8:]!r})", "tests/test_it.py")
    subprocess.run(f"git init -q . && git add -f {tracked}", shell=True, check=True)
    pruned = []
    running = symrepl.record(lambda: pruned.append(prune(folder, 0, None, False)) or str(symrepl.current_run().path))()
    assert (pruned[0].removed, set(pruned[0].protected)) == ((other,), {named, tracked, Path(running)})


@pytest.mark.parametrize(("file", "value"), [("pyproject.toml", '[\n  "my runs",\n]'), ("pytest.ini", '"my runs" b')])
def test_tests_are_found_from_any_working_folder_and_so_are_the_bundles_they_collect(project, monkeypatch, file, value):
    named, collected, other = (Path(recorded(9)).absolute() for _ in range(3))
    project.write("", "pyproject.toml")
    project.write(f"[pytest]\nsymrepl_bundles = {value}\n", file)
    project.write(f"replay({named.name!r})", "tests/test_it.py")
    (project.folder / "my runs").mkdir()
    collected.rename(project.folder / "my runs" / collected.name)
    (elsewhere := project.folder.with_name("elsewhere")).mkdir(exist_ok=True)
    monkeypatch.chdir(elsewhere)
    assert [path.name for path in prune(project.folder, 0, None, dry_run=False).removed] == [other.name]


def test_a_patchs_runs_are_spared_while_reports_and_saved_answers_and_trials_age(project, folder):
    names = ("patches/1/runs/a.symrepl", "patches/1/report.json", "reports/a.json", "answers/a.answers")
    names += ("../unfinished/a.trials",)
    files = [project.write("x", f".symrepl/bundles/analyses/{name}") for name in names]
    prune(folder, 0, None, dry_run=False)
    assert [file.exists() for file in files] == [True, True, False, False, False]


KILLED_WHILE_PACKING = """
import os, signal, symrepl

@symrepl.tool
def count(number):
    return number

@symrepl.record
def main():
    os.replace = lambda *names: os.kill(os.getpid(), signal.SIGKILL)
    return sum(map(count, range(200)))

main()
"""


def test_the_draft_that_a_kill_leaves_ages_and_one_that_may_be_in_use_stays(project, folder):
    bundle = project.record(KILLED_WHILE_PACKING)
    (draft,) = folder.glob(".symrepl-*.tmp")
    mine = aged(project.write("mine", ".symrepl/bundles/.symrepl-notes.tmp"), 99)
    planned = prune(folder, 0, None, dry_run=True)
    assert (planned.removed, planned.protected) == ((bundle,), (draft,))
    aged(draft, 40)
    assert prune(folder, None, time.time() - 30 * DAY, dry_run=False).removed == (draft,)
    assert [path.exists() for path in (draft, bundle, mine)] == [False, True, True]


@pytest.mark.parametrize(
    ("size", "age"), [(None, None), ("500", None), ("1,5GB", None), (None, "30"), (None, "-1d"), (None, "6m")]
)
def test_a_limit_that_could_be_misread_removes_nothing(folder, size, age):
    bundle = Path(recorded(9))
    with pytest.raises(symrepl.SymreplError, match="--max-"):
        prune_command(None, size, age, dry_run=False, as_json=False)
    assert bundle.exists()
