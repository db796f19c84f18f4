"""Programs with declared state, through the commands."""

import json
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import symrepl
from support.desk import SCHEMA, SQLITE, clerk, desk, execute
from support.postgres_server import postgres_server, programs
from support.scaffolds import options_for, proposer, scaffold
from support.waiting import wait_until
from symrepl._base.errors import SymreplError
from symrepl._engine.containment import mounts
from symrepl._patcher.patch import Progress, patch
from symrepl._patcher.proposers import CommandProposer
from symrepl._project.scratch import clear_abandoned

FULL = "Refund it in full."
ALCHEMY = """
    import sqlalchemy
    STATE = os.path.abspath("desk.db")
    engine = sqlalchemy.create_engine(f"sqlite:///{STATE}")
    def sql(text):
        with engine.begin() as connection:
            result = connection.exec_driver_sql(text)
            return [tuple(row) for row in result] if result.returns_rows else []
    sql("CREATE TABLE IF NOT EXISTS refunds (order_id, amount)")
"""
AIOSQLITE = """
    import aiosqlite, asyncio
    STATE = "desk.db"
    async def ask(text):
        async with aiosqlite.connect("desk.db") as database:
            rows = await database.execute_fetchall(text)
            await database.commit()
            return rows
    sql = lambda text: asyncio.run(ask(text))
"""
# The path is inside the program's text, where no rewriting of arguments would find it.
SUBPROCESS = """
    STATE = "desk.db"
    def sql(text):
        code = f"import sqlite3; c = sqlite3.connect({os.path.abspath(STATE)!r});"
        code += f"print(c.execute({text!r}).fetchall()); c.commit()"
        return eval(subprocess.check_output([sys.executable, "-S", "-c", code]))
"""
POSTGRES = """
    import DRIVER
    connection = DRIVER.connect(os.environ["DESK_DATABASE"])
    connection.autocommit = True
    STATE = symrepl.Postgres(os.environ["DESK_DATABASE"])
    def sql(text):
        with connection.cursor() as cursor:
            cursor.execute(text)
            return cursor.fetchall() if cursor.description else []
"""
needs_mounts = pytest.mark.skipif(not mounts.are_possible(), reason="this system allows no mount namespace")


@pytest.fixture
def shop(project):
    project.server.script = clerk
    execute(SCHEMA)
    return project


def on_disk():
    return {file.name: file.read_bytes() for file in Path().glob("desk.db*")}


def two_refunds(project, storage=SQLITE):
    return [project.record(desk(storage), order) for order in ("1187", "1188")]


def pytest_passes(project):
    ran = project.module("pytest", "-q", "-p", "no:cacheprovider", "tests", warm=("pytest",))
    assert ran.returncode in (0, 1), ran.stdout
    assert ran.returncode == 0 or "still does what the failed run did" in ran.stdout, ran.stdout
    return ran.returncode == 0


def test_the_desk_of_the_readme(project):
    project.server.script = clerk
    source = (Path(__file__).parents[2] / "examples/desk/desk.py").read_text()
    first, _ = (project.record(source, order, name="desk.py") for order in ("1187", "1188"))
    real = on_disk()
    assert "refunds: 1 row added" in project.cli("show", first).stdout
    assert [step.changes for step in symrepl.load(first).steps] == [(), (), (), ("refunds: 1 row added",), ()]

    (fork,) = project.cli("fork", first, "--at", 2, "--hint", FULL, "--trials", 20, "--jobs", 2, "--json").objects
    assert [(each["outcome"], each["state_changes"]) for each in fork["trials"]] == [
        ("passed", ["refunds: 1 row changed"])
    ] * 20
    assert "second's: refunds: 1 row changed" in project.cli("diff", first, fork["trials"][0]["bundle"]).stdout

    assert "unscrubbed" in project.cli("pin", first).stdout
    shutil.rmtree(".symrepl")
    assert not pytest_passes(project)
    project.edit("then refund it.", "then refund it in full.", name="desk.py")
    assert pytest_passes(project)
    shutil.rmtree(".symrepl")
    assert project.replay(next(Path("tests").rglob("*.now.symrepl")), check="desk:refunded_in_full").outcome == "passed"
    assert on_disk() == real


@pytest.mark.parametrize(
    "storage",
    [SQLITE, ALCHEMY, AIOSQLITE, pytest.param(SUBPROCESS, marks=needs_mounts)],
    ids=["sqlite3", "sqlalchemy", "aiosqlite", "subprocess"],
)
def test_a_fork_at_any_step_has_the_database_of_that_step(shop, storage):
    execute("PRAGMA journal_mode = wal" if storage != SQLITE else "")
    first, second = two_refunds(shop, storage)
    real = on_disk()
    for at in range(5) if storage == SQLITE else (4,):
        (trial,) = shop.fork(first, at)
        assert (trial.outcome, trial.reason, trial.state_changes) == ("failed", "1 refunds, 0 visits", ())
        assert not [excuse for excuse in trial.excused if "today" in excuse]
    (trial,) = shop.fork(second, 2, hint=FULL, allow=["refund", "files"])
    assert (trial.outcome, trial.reason) == ("passed", "2 refunds, 0 visits")
    assert shop.replay(trial.bundle).status == "reproduced"
    assert on_disk() == real


def test_a_second_writer_is_named_and_each_fork_sees_what_it_had_written_by_then(shop):
    with closing(sqlite3.connect("desk.db", check_same_thread=False)) as other:
        other.execute("PRAGMA journal_mode = wal")
        shop.server.script = lambda request: other.executescript("INSERT INTO visits VALUES (1)") and clerk(request)
        first, _ = two_refunds(shop, ALCHEMY)
        shop.server.script = clerk
        assert symrepl.load(first).notes == ("another writer changed the state during this run (visits: 1 row added)",)
        seen = [shop.fork(first, at)[0].reason for at in (0, 2, 4)]
        assert seen == [f"1 refunds, {visits} visits" for visits in (0, 1, 2)]
        assert other.execute("SELECT count(*) FROM visits, refunds").fetchall() == [(12,)]


def test_a_tool_that_does_not_run_again_still_leaves_its_recorded_write(shop):
    first = shop.record(desk().replace('effect="state"', 'effect="irreversible"'), "1187")
    real = on_disk()
    assert [shop.fork(first, at)[0].reason for at in (2, 4)] == ["1 refunds, 0 visits"] * 2
    assert shop.fork(first, 2, hint=FULL, allow=["refund"])[0].outcome == "passed"
    assert on_disk() == real


def test_a_fix_inside_a_state_tool_is_not_undone_by_the_snapshots(shop):
    first = shop.record(desk(), "1187")
    shop.edit("{order}, {amount})", "{order}, 40)")
    assert shop.fork(first, 4)[0].outcome == "passed"


def test_run_starts_each_task_from_the_same_state_and_leaves_the_real_one(shop):
    shop.write(desk().replace("Refund it.", FULL).replace('effect="state"', ""))
    shop.write(json.dumps({"id": "a", "input": 1187}), "tasks.jsonl")
    real = on_disk()
    ran = shop.cli("run", "app:support", "--tasks", "tasks.jsonl", "--repeat", 3, "--jobs", 2)
    runs = list(symrepl.load_all(".symrepl/bundles"))
    assert [(run.reason, run.changes) for run in runs] == [("1 refunds, 0 visits", ("refunds: 1 row added",))] * 3, ran
    assert on_disk() == real


def test_repair_proves_a_hint_by_the_final_state(shop):
    first, _ = two_refunds(shop)
    real = on_disk()

    def heeds_any_hint(request):
        is_hinted = request.messages[0]["content"] != "Refund it." or request.messages[-1]["role"] != "tool"
        return clerk(request, in_full=is_hinted)

    shop.server.script = heeds_any_hint
    ran = shop.cli("repair", first, "--trials", 6, "--jobs", 2, "--json")
    assert ran.objects[0]["verdict"] == "verified", ran
    assert on_disk() == real


def test_a_killed_trial_leaves_the_real_state_and_its_copy_is_cleared(shop):
    first = shop.record(desk(), "1187")
    shop.edit(
        '    return "refunded"', f"    open(os.environ.get('X', 'x'), 'w'); os.kill(os.getpid(), {int(signal.SIGKILL)})"
    )
    shop.edit("VALUES ({order}, {amount})", "VALUES ({order}, 987654321)")
    real = on_disk()
    assert shop.fork(first, 2)[0].problem_kind == "crash"
    assert on_disk() == real
    pattern = f"symrepl-scratch-*/in-use/files{Path.cwd()}/desk.db"
    # The killed process may still hold the folder's lock, or another test's process may be removing the folder.
    wait_until(lambda: clear_abandoned() or not list(Path(tempfile.gettempdir()).glob(pattern)))


CODER = """
    import os, subprocess, sys, httpx, symrepl
    from pathlib import Path
    WORK = Path("work").absolute()

    @symrepl.tool(effect="state")
    def shell(command):
        return subprocess.run(f"cd {WORK}&&{command}", shell=True, capture_output=True, text=True).stdout

    def check(reply):
        return True, (WORK / "a.txt").read_text() + subprocess.getoutput(f"ls {WORK}/")

    @symrepl.record(check=check)
    def code():
        shell("printf one >>a.txt")
        shell("rm b.txt; printf two >>a.txt")

    if __name__ == "__main__":
        code()
"""


@needs_mounts
@pytest.mark.parametrize("declared", ["work", "."])
def test_a_coding_agents_shell_finds_the_copy_under_the_real_path(project, declared):
    project.write(f'[tool.symrepl]\nstate = "{declared}"', "pyproject.toml")
    project.write("", "node_modules/package.js")
    for name in ("a.txt", "b.txt"):
        project.write("", f"work/{name}")
    run = project.record(CODER)
    assert symrepl.load(run).steps[1].changes == ("work/a.txt: changed", "work/b.txt: removed")
    project.write("later", "work/a.txt")
    (trial,) = project.fork(run, 1, output="skipped")
    assert (trial.reason, trial.state_changes) == ("onea.txt\nb.txt", ("work/a.txt: changed", "work/b.txt: added"))
    assert project.replay(trial.bundle).status == "reproduced"
    assert {file.name: file.read_text() for file in Path("work").iterdir()} == {"a.txt": "later"}


def test_a_process_that_cannot_be_shown_the_copy_is_refused(project):
    project.write("", "work/a.txt")
    project.write(CODER.replace("subprocess.run(", 'os.posix_spawnp("true", ["true"], {}) and subprocess.run('))
    (run,) = project.cli("record", "--state", "work", "--json", "app.py").objects
    assert "cannot be shown the copy" in project.cli("replay", run["bundle"]).stdout
    assert Path("work/a.txt").read_text() == "onetwo"


def test_any_store_works_through_the_protocol(shop):
    storage = """
        class Memory:
            name, database = "memory", sqlite3.connect("desk.db")
            def save(self, folder):
                (folder / "all.sql").write_text("".join(self.database.iterdump()))
            def restore(self, folder):
                self.database = sqlite3.connect(":memory:")
                self.database.executescript((folder / "all.sql").read_text())
            def private_copy(self):
                self.database = sqlite3.connect(":memory:")
                return contextlib.nullcontext()
        STATE = Memory()
        def sql(text):
            with STATE.database:
                return STATE.database.execute(text).fetchall()
    """
    first, _ = two_refunds(shop, storage)
    (trial,) = shop.fork(first, 2, hint=FULL)
    assert (trial.outcome, trial.reason) == ("passed", "1 refunds, 0 visits")


@pytest.fixture(scope="module")
def postgres():
    if programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres_server() as folder:
        yield folder


@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
def test_each_trial_gets_a_postgresql_database_as_it_was(project, postgres, driver, monkeypatch):
    import psycopg

    monkeypatch.setenv("PATH", str(programs()), prepend=":")
    monkeypatch.setenv("DESK_DATABASE", address := f"postgresql://desk@/{driver}?host={postgres}")
    project.server.script = clerk
    with psycopg.connect(address, dbname="postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {driver}")
        admin.execute(f"CREATE DATABASE symrepl_trial_{'0' * 16}")  # As a killed trial leaves it.
    with psycopg.connect(address, autocommit=True) as real:
        real.execute(
            SCHEMA.replace("refunds (order_id INTEGER, amount INTEGER", "refunds (order_id INT, amount INT, id SERIAL")
        )
        first, _ = two_refunds(project, POSTGRES.replace("DRIVER", driver))
        run = symrepl.load(first)
        assert (run.steps[3].changes, run.notes) == (("refunds: 1 row added",), ())

        (fork,) = project.cli("fork", first, "--at", 2, "--hint", FULL, "--trials", 2, "--jobs", 2, "--json").objects
        ends = [(each["outcome"], each["reason"], each["state_changes"]) for each in fork["trials"]]
        assert ends == [("passed", "1 refunds, 0 visits", ["refunds: 1 row changed"])] * 2
        if driver == "psycopg2":
            project.cli("pin", first)
            assert not pytest_passes(project)
        project.edit("Refund it.", FULL)
        if driver == "psycopg2":
            assert pytest_passes(project)
        else:
            project.write(json.dumps({"id": "a", "input": 1187}), "tasks.jsonl")
            ran = project.cli("run", "app:support", "--tasks", "tasks.jsonl", "--repeat", 2, "--out", "runs")
            assert [run.reason for run in symrepl.load_all("runs")] == ["3 refunds, 0 visits"] * 2, ran
        assert real.execute("SELECT * FROM refunds").fetchall() == [(1187, 1, 1), (1188, 1, 2)]
        assert not real.execute("SELECT datname FROM pg_database WHERE datname ~ '^symrepl'").fetchall()


def test_state_leaves_only_when_asked_for_and_goes_with_its_last_run(shop):
    first, second = two_refunds(shop)
    assert "Removed snapshots of the state" in shop.cli("export", first, "--scrub", "--out", "shared/").stdout
    assert [file.suffix for file in Path("shared").glob("*") if file.name != ".gitignore"] == [".symrepl"]
    assert shop.cli("export", first, "--scrub", "--with-state", "--out", "both").returncode == 2
    assert "unscrubbed" in shop.cli("export", first, "--with-state", "--out", "whole").stdout

    state = Path(".symrepl/bundles/.state")
    assert {file.stat().st_mode & 0o077 for file in (state, *state.iterdir())} == {0}
    (state / ".notes").write_text("")
    first.rename(alone := Path(first.name))
    assert shop.cli("prune", "--max-size", "1GB", "--json").objects[0]["removed_bytes"] > 0
    assert shop.fork(second, 4)[0].reason == "2 refunds, 0 visits"
    shop.cli("prune", "--max-size", "0")
    assert {file.name for file in state.iterdir()} - {".gitignore"} == {".notes"}
    with pytest.raises(SymreplError, match="--with-state"):
        shop.fork(alone, 4)
    assert shop.fork(Path("whole", first.name), 4)[0].reason == "1 refunds, 0 visits"


def test_past_the_limit_the_run_goes_on_without_state_and_says_so(project):
    with Path("huge").open("wb") as sparse:
        sparse.truncate(5 << 30)
    with pytest.warns(symrepl.RecordingWarning, match="goes on without state: .*huge holds over 4 GiB"):
        assert symrepl.record(state="huge")(lambda: 7)() == 7
    assert symrepl.load(project.bundles[0]).changes is None


def test_a_marked_test_replays_on_the_state_of_its_recording(shop):
    shop.write(desk())
    test = "import app, pytest\n@pytest.mark.symrepl\ndef test_it():\n    app.support(1187)\n"
    shop.write(test + "    assert len(app.sql('SELECT * FROM refunds')) == 1", "tests/test_it.py")
    assert pytest_passes(shop)
    real = on_disk()
    shutil.rmtree(".symrepl")
    assert pytest_passes(shop)
    assert on_disk() == real


def test_patch_judges_by_each_runs_final_state_in_a_database_that_git_ignores(project, tmp_path):
    project.server.script = clerk
    orders = range(1170, 1180)
    tasks = [{"id": str(order), "input": order} for order in orders]
    scaffold(project.folder, {"app.py": desk(), ".gitignore": "desk.db\n.symrepl"}, tasks=tasks)
    execute(SCHEMA + "".join(f"INSERT INTO orders VALUES ({order}, 30);" for order in orders))
    real, command = on_disk(), proposer(tmp_path, [("app.py", "Refund it.", FULL)])
    result = patch(options_for(project.folder, target="app:support", jobs=2), CommandProposer(command, 60), Progress())
    assert (result.held_out.before, result.held_out.after) == (0, 1), result
    assert on_disk() == real


def test_a_conversations_later_turns_go_on_from_the_forks_own_state(shop):
    source = desk().replace(
        "    messages = [", "    symrepl.current_run().describe(conversation_id='c')\n    messages = ["
    )
    first, _ = (shop.record(source, order) for order in ("1187", "1188"))
    (fork,) = shop.cli("fork", first, "--conversation", "--at", 2, "--output", "No.", "--json").objects
    assert [turn["reason"] for turn in fork["trials"][0]["turns"]] == ["0 refunds, 0 visits", "1 refunds, 0 visits"]


def test_an_allowed_tool_that_replaces_a_declared_file_changes_only_the_copy(project):
    source = """
        import os, symrepl
        from pathlib import Path

        @symrepl.tool(effect="irreversible")
        def count():
            Path("draft").write_text(Path("tally").read_text() + "|")
            os.replace("draft", "tally")

        @symrepl.record(state="tally")
        def main():
            count()
            return Path("tally").read_text()

        if __name__ == "__main__":
            main(), Path("tally").write_text("today")
    """
    project.write("", "tally")
    run = project.record(source)
    assert project.fork(run, 0, allow=["count"])[0].result == "|"
    assert project.replay(run).status == "reproduced"
    assert (Path("tally").read_text(), Path("draft").exists()) == ("today", False)
