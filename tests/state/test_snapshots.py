"""Snapshots against real SQLite files and folders."""

import os
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from support.desk import execute
from support.waiting import wait_until
from symrepl._state import tracker as tracking
from symrepl._state.changes import changes
from symrepl._state.objects import Content, Entry, Objects, StateError
from symrepl._state.restore import restore
from symrepl._state.tracker import Tracker

LARGE = """
CREATE TABLE notes (id INTEGER PRIMARY KEY, body); CREATE INDEX by_start ON notes (substr(body, 1, 4));
CREATE TABLE refunds (amount); CREATE TABLE tags (name PRIMARY KEY) WITHOUT ROWID;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {})
INSERT INTO notes SELECT i, randomblob(900) FROM n;
"""


@pytest.fixture
def objects(tmp_path):
    (tmp_path / "store/.state").mkdir(parents=True)
    return Objects(tmp_path / "store/.state")


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read = [], tracking._read
    monkeypatch.setattr(tracking, "_read", lambda *given: sizes.append(given[2]) or read(*given))
    return sizes


def large(tmp_path, objects, mode, rows=3000):
    execute(f"PRAGMA journal_mode = {mode};" + LARGE.format(rows), file := tmp_path / "desk.db")
    return file, Tracker(str(file), objects)


def rows_of(file):
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [database.execute(f"SELECT * FROM {table}").fetchall() for table in ("notes", "refunds", "tags")]


@pytest.mark.parametrize("mode", ["delete", "wal", "truncate", "memory"])
def test_each_snapshot_of_random_writes_restores_to_what_the_database_held(tmp_path, objects, mode):
    file, tracker = large(tmp_path, objects, mode, rows=1500)
    copy, draw = Tracker(str(tmp_path / "copy.db"), objects), random.Random(mode)
    statements = [
        "INSERT INTO notes (body) VALUES (randomblob({n} * 40))",
        "DELETE FROM notes WHERE id BETWEEN {n} AND {n} + 40",
        "UPDATE notes SET body = randomblob(900) WHERE id % 300 = {n} % 300",
        "INSERT OR IGNORE INTO tags VALUES ({n})",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "PRAGMA wal_checkpoint(RESTART)",
        "BEGIN; DELETE FROM notes WHERE id < {n}; ROLLBACK",
    ]
    with closing(sqlite3.connect(file)) as lasting:
        for turn in range(40):
            for _ in range(draw.randrange(4)):
                script = f"PRAGMA journal_mode = {mode}; PRAGMA secure_delete = 0; {draw.choice(statements)}"
                script = "VACUUM" if turn == 30 else script.format(n=draw.randrange(1500))
                lasting.executescript(script) if turn > 20 and draw.random() < 0.5 else execute(script, file)
            restore(copy, tracker.snapshot())
            assert rows_of(copy.path) == rows_of(file), turn


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("writer", ["here", "another process"])
def test_a_small_change_reads_and_stores_little_and_is_told_by_table(tmp_path, objects, bytes_read, mode, writer):
    file, tracker = large(tmp_path, objects, mode, rows=9000)
    before, stored = tracker.snapshot(), len(list(objects.folder.iterdir()))
    bytes_read.clear()
    (writes,) = tracker._writes.values()

    def watcher_has_the_journal():
        """One that is deleted before the watcher's thread gets to run is missed, and all is read."""
        with writes._watcher.lock:
            return any(side.is_sure for side in writes._sides.values())

    script = "BEGIN; INSERT INTO refunds VALUES (1); UPDATE notes SET body = randomblob(900) WHERE id = 4000"
    if writer == "here":
        with closing(sqlite3.connect(file)) as database, database:
            database.executescript(script)
            wait_until(watcher_has_the_journal)
    else:
        code = f"import sqlite3, sys; c = sqlite3.connect({str(file)!r}); c.executescript({script!r})"
        code += "; sys.stdin.read(); c.commit(); c.close()"
        with subprocess.Popen([sys.executable, "-S", "-c", code], stdin=subprocess.PIPE):
            wait_until(watcher_has_the_journal)
    after = tracker.snapshot()
    assert sum(bytes_read) < file.stat().st_size / 10
    assert changes(objects, {"db": before}, {"db": after}) == ("notes: 1 row changed", "refunds: 1 row added")
    assert len(list(objects.folder.iterdir())) - stored < 12


def test_another_process_reads_nothing_of_an_unchanged_database(tmp_path, objects, bytes_read):
    file, tracker = large(tmp_path, objects, "delete")
    first = tracker.snapshot()
    tracker.remember()
    bytes_read.clear()
    (later := Tracker(str(file), objects)).recall()
    assert later.snapshot() == first
    assert sum(bytes_read) < 100


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_snapshots_beside_a_busy_writer_are_whole_and_never_lock_it_out(tmp_path, objects, mode):
    file, tracker = large(tmp_path, objects, mode)
    written, done = threading.Event(), threading.Event()
    errors, copy = [], Tracker(str(tmp_path / "copy.db"), objects)

    def write():
        with closing(sqlite3.connect(file, timeout=0)) as database:
            database.execute("PRAGMA wal_autocheckpoint = 20")
            while not done.wait(0.005):
                try:
                    database.executescript(
                        "BEGIN; INSERT INTO refunds VALUES (1); INSERT INTO tags VALUES (last_insert_rowid()); COMMIT"
                    )
                except sqlite3.Error as error:
                    errors.append(error)
                written.set()

    (writer := threading.Thread(target=write)).start()
    try:
        assert written.wait(60)
        for _ in range(15):
            restore(copy, tracker.snapshot())
            _, refunds, tags = rows_of(copy.path)
            assert len(refunds) == len(tags)
    finally:
        done.set()
        writer.join()
    assert refunds
    assert not errors


def test_a_snapshot_leaves_the_programs_lock_and_its_open_transaction_out(tmp_path, objects):
    file, tracker = large(tmp_path, objects, "delete", rows=5)
    with closing(sqlite3.connect(file)) as database:
        database.execute("INSERT INTO refunds VALUES (1)")
        restore(copy := Tracker(str(tmp_path / "copy.db"), objects), tracker.snapshot())
        code = f"import sqlite3; sqlite3.connect({str(file)!r}, 0).execute('BEGIN IMMEDIATE')"
        assert "locked" in subprocess.run([sys.executable, "-S", "-c", code], capture_output=True, text=True).stderr
    assert rows_of(copy.path)[1] == []


def test_changes_name_the_schema_and_tables_without_rowids(tmp_path, objects):
    file, tracker = large(tmp_path, objects, "wal")
    before = tracker.snapshot()
    execute("CREATE TABLE log (a); INSERT INTO tags VALUES (1), (2); DELETE FROM notes WHERE id <= 700", file)
    told = changes(objects, {"db": before}, {"db": tracker.snapshot()})
    assert told == ("notes: 700 rows removed", "tags: 2 rows added", "the schema: log added")


def test_a_folder_comes_back_with_modes_and_links_and_without_its_keys_or_packages(tmp_path, objects):
    work = tmp_path / "work"
    for name in ("src/a.py", "run.sh", ".env", "node_modules/x.js"):
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text("one")
    (work / "run.sh").chmod(0o755)
    (work / "link").symlink_to("run.sh")
    tracker, copy = Tracker(str(work), objects), Tracker(str(tmp_path / "copy"), objects)
    before = tracker.snapshot()
    (work / "src/a.py").write_text("two")
    (work / "run.sh").rename(work / "go.sh")
    after = tracker.snapshot()
    told = changes(objects, {"work": before}, {"work": after})
    assert told == ("work/go.sh: added", "work/run.sh: removed", "work/src/a.py: changed")
    restore(copy, after)
    restore(copy, before)
    assert sorted(each.name for each in (tmp_path / "copy").iterdir()) == ["link", "run.sh", "src"]
    assert (tmp_path / "copy/src/a.py").read_text() == "one"
    assert os.access(tmp_path / "copy/link", os.X_OK)


@pytest.mark.parametrize("name", ["../escaped", "link/escaped"])
def test_a_snapshot_from_elsewhere_writes_nothing_outside_its_copy(tmp_path, objects, name):
    file = Entry("file", 0o600, Content(1, (objects.put(b"x"),)))
    tree = objects.put_tree({"": Entry("folder"), "link": Entry("link", target=str(tmp_path)), name: file})
    with pytest.raises(StateError, match="outside its folder"):
        restore(Tracker(str(tmp_path / "copy"), objects), tree)
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("later_write", [False, True])
def test_a_log_that_was_folded_in_between_two_processes_still_tells_its_pages(
    tmp_path, objects, bytes_read, later_write
):
    file, tracker = large(tmp_path, objects, "wal")
    with closing(sqlite3.connect(file)) as pooled:
        pooled.executescript("INSERT INTO refunds VALUES (1)")
        tracker.snapshot()
        tracker.remember()
        pooled.executescript("UPDATE notes SET body = randomblob(900) WHERE id = 1500")
    if later_write:
        execute("UPDATE notes SET body = randomblob(900) WHERE id = 2500", file)
    bytes_read.clear()
    (later := Tracker(str(file), objects)).recall()
    snapshot = later.snapshot()
    assert (sum(bytes_read) < file.stat().st_size / 10) != later_write
    restore(copy := Tracker(str(tmp_path / "copy.db"), objects), snapshot)
    assert rows_of(copy.path) == rows_of(file)
