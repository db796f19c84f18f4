"""A replay does no harm: the program's own writes land in scratch copies, and what cannot is refused."""

import fcntl
import importlib.util
import json
import logging
import os
import posix
import signal
import socketserver
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

import symrepl
from support.programs import plain
from symrepl._bundle.reader import read_bundle
from symrepl._engine.containment.overlay import Overlay
from symrepl._project.scratch import clear_abandoned

SETUP = "import glob, io, logging, logging.handlers, multiprocessing, shutil, sqlite3, subprocess, tarfile, tempfile"
# Each sends what it reads back to the model, so a replay diverges unless it sees just what the real run saw.
FILE_WORK = """
from os import remove
seen = []
def attempt(work, *args):
    try:
        seen.append(work(*args))
    except OSError as error:
        seen.append(f"{type(error).__name__}: {error}")
with open("report.txt", "a") as file:
    file.write("more\\n")
    seen.append(file.name)
with open("data/a.txt", "r+") as file:
    file.write("A")
descriptor = os.open(b"raw.bin", os.O_WRONLY | os.O_CREAT | os.O_EXCL)
os.write(descriptor, b"raw")
os.close(descriptor)
Path("new/deep").mkdir(parents=True)
Path("new/deep/n.txt").write_text("n")
shutil.copytree("data", "new/copy")
os.rename("data/sub", "moved")
Path("draft").write_text("draft")
os.replace("draft", "kept.txt")
remove("gone.txt")
shutil.rmtree("old")
os.mkdir("old")
Path("through-link").write_text("linked")
os.symlink("new/deep", "short")
os.link("data/b.txt", "hard")
Path("hard").write_text("hard")
os.chmod("data/b.txt", 0o600)
os.truncate("target.txt", 4)
with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
    file.write("atomic")
shutil.move(file.name, "atomic.txt")
with tempfile.TemporaryDirectory() as folder:
    shutil.move(shutil.copy("report.txt", folder), "from-tmp.txt")
with tarfile.open("all.tar", "w") as archive:
    archive.add("moved")
seen.append(tarfile.open("all.tar").getnames())
remove("all.tar")
logger = logging.getLogger("work")
logger.addHandler(handler := logging.handlers.RotatingFileHandler("app.log", maxBytes=12, backupCount=2))
for number in range(3):
    logger.error("record %d", number)
logger.removeHandler(handler)
with ThreadPoolExecutor() as pool:
    pool.submit(Path("threaded.txt").write_text, "thread").result()
os.chdir("new/deep")
seen += [Path.cwd().name, open("n.txt").read(), open("../../report.txt").read()]
os.chdir("../..")
for work, *args in [
    (open, "gone.txt"), (os.mkdir, "data"), (os.rmdir, "data"), (open, "nowhere/x", "w"), (open, "kept.txt", "x"),
    (os.rename, "gone.txt", "x"), (os.unlink, "moved"), (os.listdir, "data/sub"), (os.stat, "old/o.txt"),
    (os.rename, "moved", "new"), (os.listdir, "short"), (os.readlink, "short"), (os.path.getsize, "report.txt"),
]:
    attempt(work, *args)
seen.append(sorted(glob.glob("new/**", recursive=True)))
files = (path for path in sorted(Path().rglob("*")) if ".symrepl" not in path.parts and path.suffix != ".py")
seen += [(str(path), path.is_file() and (path.read_text(), path.stat().st_mode)) for path in files]
return ask(repr(seen))
"""
DATABASE_WORK = """
with sqlite3.connect("shop.db") as shop:
    shop.execute("insert into refunds values (1)")
def count(*args, **options):
    return sqlite3.connect(*args, **options).execute("select count(*) from refunds").fetchone()
with ThreadPoolExecutor() as pool:
    seen = [count(Path("shop.db").absolute()), pool.submit(count, "file:shop.db?mode=ro", uri=True).result()]
sqlite3.connect("fresh.db").executescript("create table t(x); vacuum")
return ask(repr([*seen, os.path.exists("fresh.db"), shop.execute("pragma journal_mode").fetchone()]))
"""


def snapshot(folder):
    paths = (path for path in folder.rglob("*") if ".symrepl" not in path.parts)
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mode) for path in paths}


def lay_out(folder):
    """The folder as it is before each run."""
    subprocess.run("ls | grep -v app.py | xargs rm -rf", shell=True, cwd=folder, check=True)
    for name in ("report.txt", "data/a.txt", "data/b.txt", "data/sub/s.txt", "gone.txt", "kept.txt", "old/o.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{name}\n")
    (folder / "target.txt").write_text("target")
    (folder / "through-link").symlink_to("target.txt")
    (folder / "app.log").write_text("")


def make_shop(mode="delete"):
    for file in Path().glob("*.db*"):
        file.unlink()
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript(f"pragma journal_mode={mode}; create table refunds(x); insert into refunds values (0)")


def refunds():
    with closing(sqlite3.connect("shop.db")) as shop:
        return shop.execute("select count(*) from refunds").fetchone()[0]


def imported(project):
    spec = importlib.util.spec_from_file_location("app", project.folder / "app.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_a_program_reads_back_what_it_wrote_and_no_real_file_changes(project):
    lay_out(project.folder)
    bundle = project.record(plain(FILE_WORK, SETUP))
    lay_out(project.folder)
    before = snapshot(project.folder)
    replays = [project.replay(bundle), symrepl.replay(bundle, fn=imported(project).main)]
    assert [each.divergence for each in replays] == [None, None]
    assert [trial.result for trial in project.fork(bundle, at=0, trials=2)] == [replays[0].result] * 2
    assert snapshot(project.folder) == before


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_database_is_a_copy_under_its_own_path(project, mode):
    make_shop(mode)
    bundle = project.record(plain(DATABASE_WORK, SETUP))
    make_shop(mode)
    before = snapshot(project.folder)
    assert project.replay(bundle).divergence is None
    assert symrepl.replay(bundle, fn=imported(project).main).divergence is None
    assert project.fork(bundle, at=0)[0].result == f"You said: [(2,), (2,), True, ('{mode}',)]"
    assert snapshot(project.folder) == before


def test_the_copy_holds_what_another_writer_left_in_the_log(project):
    make_shop("wal")
    bundle = project.record(plain(DATABASE_WORK, SETUP))
    Path("fresh.db").unlink()
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as other:
        other.execute("insert into refunds values (7)")
        assert "[(4,), (4,)" in project.fork(bundle, at=0)[0].result
        assert refunds() == 3


@pytest.mark.parametrize(
    ("library", "body"),
    [
        (
            "sqlalchemy",
            """
            engine = sqlalchemy.create_engine("sqlite:///shop.db")
            with engine.begin() as shop:
                shop.execute(sqlalchemy.text("insert into refunds values (1)"))
            return ask(str(engine.connect().scalar(sqlalchemy.text("select count(*) from refunds"))))
            """,
        ),
        (
            "aiosqlite",
            """
            async with aiosqlite.connect("shop.db") as shop:
                await shop.execute("insert into refunds values (1)")
                await shop.commit()
                return ask(str(len(await shop.execute_fetchall("select * from refunds"))))
            """,
        ),
        (
            "polars",
            """
            polars.DataFrame({"x": [1, 2]}).write_parquet("frame.db")
            return ask(str(len(polars.read_parquet("frame.db"))))
            """,
        ),
    ],
)
def test_libraries_are_contained_too(project, library, body):
    make_shop()
    bundle = project.record(plain(body, f"import {library}"))
    make_shop()
    before = snapshot(project.folder)
    assert project.replay(bundle).result == "You said: 2"
    assert snapshot(project.folder) == before


def test_an_edit_stands_unless_the_replay_is_allowed_the_real_files(project):
    body = (
        "child = multiprocessing.get_context('fork').Process(target=log, args=['child'])\nchild.start()\nchild.join()"
    )
    bundle = project.record(plain(f"{body}\nPath('report.txt').write_text(ask('hi'))", f"{SETUP}\nlog('imported')"))
    (report := project.folder / "report.txt").write_text("edited")
    assert project.replay(bundle).status == "reproduced"
    assert (report.read_text(), project.effects) == ("edited", ["imported", "child"])
    project.replay(bundle, allow=["files"])
    assert report.read_text() == "You said: hi"


def test_an_allowed_tool_writes_for_real_and_the_check_sees_it(project):
    setup = f"""
{SETUP}
def count():
    return sqlite3.connect("shop.db").execute("select count(*) from refunds").fetchone()[0]
@symrepl.tool
def refund():
    sqlite3.connect("shop.db", isolation_level=None).execute("insert into refunds values (1)")
    os.rename("draft.txt", "sent.txt")
"""
    body = "before = count()\nPath('draft.txt').write_text(ask('hi'))\nrefund()\nreturn count() - before"
    make_shop()
    bundle = project.record(plain(body, setup))
    (project.folder / "sent.txt").unlink()
    assert (project.fork(bundle, at=0)[0].result, refunds()) == (0, 2)
    assert (project.fork(bundle, at=0, allow=["refund"])[0].result, refunds()) == (1, 3)
    assert (project.folder / "sent.txt").read_text() == "You said: hi"


def test_a_state_tools_process_and_the_checks_work_on_the_copy(project):
    setup = f"""
{SETUP}
@symrepl.tool(effect="state")
def build():
    Path("work/in.txt").write_text("source")
    subprocess.run("cp in.txt out.txt; rm old.txt", shell=True, cwd="work")
def check(result):
    return subprocess.check_output(["ls", "work"], text=True).split() == result == ["in.txt", "out.txt"]
"""
    project.write("", "work/old.txt")
    bundle = project.record(plain("ask('hi')\nbuild()\nreturn sorted(os.listdir('work'))", setup, record="check=check"))
    subprocess.run("rm work/*; touch work/old.txt", shell=True, check=True)
    assert project.fork(bundle, at=0)[0].outcome == "passed"
    assert os.listdir("work") == ["old.txt"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("os.system('echo ran >> effects.log')", "echo"),
        ("subprocess.run(['sh', '-c', 'echo ran >> effects.log'])", "sh"),
        ("await (await asyncio.create_subprocess_shell('echo ran >> effects.log')).wait()", "echo"),
    ],
)
def test_a_process_is_named_when_recorded_and_refused_until_allowed(project, line, named):
    bundle = project.record(plain(f"ask('hi')\n{line}", SETUP))
    assert [note for note in read_bundle(bundle).about.notes if f"the process {named} " in note]
    reason = project.replay(bundle).divergence.reason
    assert all(part in reason for part in (f"the process {named}", "app.py:", "--allow subprocess"))
    with pytest.raises(symrepl.SymreplError, match="--allow subprocess"):
        project.fork(bundle, at=0)
    assert project.effects == ["ran"]
    assert project.replay(bundle, allow=["subprocess"]).status == "reproduced"
    assert project.effects == ["ran", "ran"]


@pytest.mark.parametrize(
    "line",
    [
        "io.FileIO('shop.db', 'w')",
        "sqlite3.Connection('shop.db').executescript('drop table refunds')",
        "sqlite3.connect(':memory:').executescript('attach \"shop.db\" as shop; drop table shop.refunds')",
    ],
)
def test_a_write_that_cannot_be_led_to_a_copy_is_refused(project, line):
    make_shop()
    bundle = project.record(plain(f"ask('hi')\n{line}", SETUP))
    make_shop()
    assert "--allow files" in project.replay(bundle).divergence.reason
    assert refunds() == 1


@pytest.mark.parametrize("kind", ["ndbm", "gnu", "dumb"])
def test_a_shelf_is_a_copy(project, kind):
    # A Python that was built without them can load the system's.
    setup = f"sys.path.append('/usr/lib/python3.{sys.version_info.minor}/lib-dynload')\nimport dbm.{kind}, shelve"
    if project.python("-c", f"import sys\n{setup}").returncode:
        pytest.skip(f"needs dbm.{kind}")
    body = f"""
        for name in ("old", "new"):
            dbm.{kind}.open(name, "c").close()
            with shelve.open(name) as shelf:
                shelf["runs"] = shelf.get("runs", 0) + 1
        ask("hi")
        return [shelve.open(name, "r")["runs"] for name in ("old", "new")]
    """
    bundle = project.record(plain(body, setup))
    for file in project.folder.glob("new*"):
        file.unlink()
    before = snapshot(project.folder)
    assert project.fork(bundle, at=0)[0].result == [2, 1]
    assert snapshot(project.folder) == before


@pytest.mark.filterwarnings("ignore::symrepl.RecordingWarning")
@pytest.mark.parametrize("state", [[], ["kept.log"]])
def test_a_log_that_one_replay_left_open_is_a_copy_in_the_next(project, state):
    (log := project.folder / "kept.log").touch()
    kept, seen = [], []

    @symrepl.record(state=state)
    def main():
        kept[:] = kept or [log.open("a")]
        print("ran", file=kept[0], flush=True)
        seen.append(log.read_text())

    main()
    kept.pop().close()
    for _ in range(3):
        symrepl.replay(project.bundles[0], fn=main)
    with kept.pop() as file:
        file.write("later\n")
    assert seen[1:] == ["ran\n" * (1 if state else 2)] * 3
    assert log.read_text() == "ran\nlater\n"


@pytest.mark.filterwarnings("ignore::symrepl.RecordingWarning")
@pytest.mark.parametrize(
    ("change", "is_refused"),
    [
        (lambda file: os.fchmod(file.fileno(), 0o600), False),
        (lambda file: os.fchown(file.fileno(), os.getuid(), -1), False),
        (lambda file: os.utime(file.fileno(), (1, 1)), False),
        (lambda file: os.utime(file.name, (1, 1)), False),
        (lambda file: posix.chmod(file.name, 0o600), True),  # As after `def lock(path, chmod=os.chmod)`.
        (lambda file: posix.fchmod(file.fileno(), 0o600), True),
        (lambda file: posix.utime(file.name, (1, 1)), True),
    ],
)
def test_a_real_file_keeps_its_mode_owner_and_times(project, change, is_refused):
    (path := project.folder / "report.txt").touch()

    @symrepl.record
    def main():
        with path.open() as file:
            change(file)
        return path.stat().st_mode, path.stat().st_mtime == 1

    main()
    path.unlink()
    path.touch()
    before = path.stat()
    divergence = symrepl.replay(project.bundles[0], fn=main).divergence
    assert "--allow files" in divergence.reason if is_refused else divergence is None
    assert (path.stat().st_mode, path.stat().st_ctime_ns) == (before.st_mode, before.st_ctime_ns)


@pytest.mark.filterwarnings("ignore::symrepl.RecordingWarning")
def test_what_the_users_process_holds_open_is_spared_and_works_afterwards(project):
    make_shop()
    earlier, pool, logger = sqlite3.connect("shop.db", isolation_level=None), [], logging.Logger("held")
    logger.addHandler(logging.FileHandler("held.log"))

    @symrepl.record
    def main(name):
        logger.error("ran")
        pool[:] = pool or [sqlite3.connect("shop.db", isolation_level=None)]
        (earlier if name == "earlier" else pool[0]).execute("insert into refunds values (1)")

    main("earlier"), main("pooled")
    pool.clear()
    first, second = project.bundles
    assert "open before the replay" in symrepl.replay(first, fn=main).divergence.reason
    assert symrepl.replay(second, fn=main).status == "reproduced"
    assert (refunds(), Path("held.log").read_text()) == (3, "ran\n" * 2)
    main("earlier"), main("pooled")
    assert (refunds(), Path("held.log").read_text()) == (5, "ran\n" * 4)


def test_a_marked_test_writes_once(project):
    project.write(
        """
        import pytest

        @pytest.mark.symrepl
        def test_report():
            print("ran", file=open("effects.log", "a"), flush=True)
            assert open("effects.log").read().endswith("ran\\n")
        """,
        "test_report.py",
    )
    assert [project.python("-m", "pytest", "-q").returncode for _ in range(2)] == [0, 0]
    assert project.effects == ["ran"]


def test_the_copies_of_a_killed_trial_are_cleared_later(project, tmp_path):
    body = "Path('report.txt').write_text('secret')\nask('hi')\nif 'HANG' in os.environ:\n    threading.Event().wait()"
    bundle = project.record(plain(body))
    env = os.environ | {"TMPDIR": str(tmp_path), "HANG": "1"}
    with subprocess.Popen([sys.executable, "-m", "symrepl", "replay", bundle], env=env) as command:
        while not list(tmp_path.rglob("report.txt")) and command.poll() is None:
            time.sleep(0.05)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tempfile.tempdir", str(tmp_path))
            clear_abandoned()
        assert list(tmp_path.rglob("report.txt"))
        command.send_signal(signal.SIGKILL)
    for folder in tmp_path.glob("symrepl-scratch-*"):  # The worker holds its lock until it has gone too.
        fcntl.flock(lock := os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
        os.close(lock)
    assert project.cli("replay", bundle, env={"TMPDIR": str(tmp_path)}, fresh=True).returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_a_pinned_path_shows_its_copy_and_not_todays_files(tmp_path):
    for name in ("today/late.txt", "then/early.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    with closing(Overlay()) as overlay:
        (tmp_path / "then").rename(overlay.pin(str(tmp_path / "today")))
        assert overlay.names_in(str(tmp_path / "today")) == ["early.txt"]


class _Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.visits += 1
        self.wfile.write(b"220 ready\r\n")
        while self.rfile.readline():
            self.wfile.write(b"221 bye\r\n")


def test_a_connection_that_no_adapter_knows_is_named_when_recorded_and_refused_in_a_replay(project):
    with socketserver.TCPServer(("127.0.0.1", 0), _Mailbox) as mailbox:
        mailbox.visits, port = 0, mailbox.server_address[1]
        threading.Thread(target=mailbox.serve_forever, args=[0.05], daemon=True).start()
        setup = f"import smtplib\ndef send(): smtplib.SMTP('localhost', {port}, 'here').quit()"
        project.write(plain("ask('hi')\nsymrepl.tool(send)()\nsend()", setup))
        said = project.run().stderr
        shown = project.cli("show", project.bundles[0]).stdout + project.cli("show", project.bundles[0]).stderr
        replay = project.replay(project.bundles[0])
        mailbox.shutdown()
    assert said.count("a connection to") == 1
    assert all(f"localhost:{port}" in text for text in (said, shown))
    assert ("--allow network" in replay.divergence.reason, mailbox.visits) == (True, 2)


def test_a_driver_that_connects_in_native_code_is_named_and_refused(project):
    connect = f"psycopg2.connect(host={str(project.folder)!r})"  # A folder with no server's socket in it.
    body = f"ask('hi')\ntry:\n    {connect}\nexcept psycopg2.OperationalError:\n    pass"
    bundle = project.record(plain(body, "import psycopg2"))
    assert "psycopg2" in read_bundle(bundle).about.notes[0]
    assert "refused a connection to a server of psycopg2" in project.replay(bundle).divergence.reason


@pytest.mark.parametrize("body", ["ask(os.environ['CITY'])", "await asyncio.sleep(0)\nask('hi')\nos.environ['CITY']"])
def test_a_crash_in_a_replay_shows_the_exception_and_its_line(project, body):
    bundle = project.record(plain(body), env={"CITY": "Porto"})
    lines = (project.folder / "app.py").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "CITY" in text)
    for replay in (project.replay(bundle), symrepl.replay(bundle, fn=imported(project).main)):
        assert replay.divergence.reason == f"the program raised KeyError: 'CITY' at app.py:{line}"
        assert lines[line - 1].strip() in replay.divergence.diff


def test_a_script_that_someone_else_recorded_is_shown_and_not_run(project, tmp_path):
    project.write("import sys\nprint('reset', *sys.argv[1:])", "tools/reset_db.py")
    theirs = {"XDG_STATE_HOME": str(tmp_path / "theirs")}
    recorded = project.cli("record", "--json", "tools/reset_db.py", "--yes", "prod.db\x1b[2K", env=theirs)
    Path("sent.symrepl").write_bytes(Path(json.loads(recorded.stdout)["bundle"]).read_bytes())

    def run(user, *words):
        ran = project.cli(*words, env={"XDG_STATE_HOME": str(tmp_path / user)})
        return " ".join((ran.stdout + ran.stderr).split())

    for words in (["replay"], ["replay", "--pdb"], ["pin"], ["export", "--scrub", "--out", "copy.symrepl"]):
        said = run("mine", *words, "sent.symrepl")
        assert r"python tools/reset_db.py --yes 'prod.db\x1b[2K'" in said, words
        assert "reset --yes" not in said
    assert "reproduced" in run("theirs", "replay", "sent.symrepl")
    assert "reproduced" in run("recorded by 0.2.0", "replay", project.bundles[0])
    assert "reproduced" in run("mine", "replay", "sent.symrepl", "--allow", "script")
    assert "reproduced" in run("mine", "replay", "sent.symrepl")
    subprocess.run("git init -q && git add sent.symrepl", shell=True, check=True)
    assert "reproduced" in run("a colleague", "replay", "sent.symrepl")


def test_a_program_that_looks_into_the_scratch_folder_is_not_led_out_of_it(project):
    body = """
        Path("report.txt").write_text(ask("hi"))
        mirrors = Path(tempfile.mkdtemp()).parent.parent.glob("files")
        return [os.listdir(each) + os.listdir(os.open(each, os.O_RDONLY)) for each in mirrors]
    """
    (trial,) = project.fork(project.record(plain(body, SETUP), env={"TMPDIR": str(project.folder)}), at=0)
    assert trial.result == [[project.folder.parts[1]] * 2]


def test_a_tool_that_is_given_a_connection_replays(project):
    setup = f"{SETUP}\n@symrepl.tool\ndef look(shop): return 1"
    assert project.replay(project.record(plain("return look(sqlite3.connect('shop.db'))", setup))).divergence is None


def test_a_link_that_an_allowed_tool_has_replaced_leads_no_later_write_to_a_real_file(tmp_path):
    (precious := tmp_path / "precious").write_text("kept")
    with closing(Overlay()) as overlay:
        Path(overlay.new(name := str(tmp_path / "name"))).symlink_to(precious)
        Path(overlay.release(name)).write_text("the tool's")
        Path(overlay.writable(name)).write_text("the program's")
    assert (precious.read_text(), Path(name).read_text()) == ("kept", "the tool's")
