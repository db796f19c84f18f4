"""What declared state costs, beside one plain copy of the file: `python benchmarks/state.py 100 1000` (in MB).

Each run is a new process, in which a tool adds one row. It is timed inside that process, with and without `state=`.
"""

import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

from symrepl._bundle.reader import read_bundle
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._runner.pool import Pool

ROUNDS = 5
PROGRAM = """
import contextlib, os, sqlite3, time
import symrepl

@symrepl.tool(effect="state")
def refund():
    with contextlib.closing(sqlite3.connect(os.environ["DATABASE"])) as database, database:
        database.execute("INSERT INTO refunds VALUES (1)")

@symrepl.record(state=os.environ.get("STATE") or None)
def main():
    refund()

if __name__ == "__main__":
    for _ in range(2):
        began = time.perf_counter()
        main()
        print(time.perf_counter() - began)
"""
FILL = """
CREATE TABLE refunds (amount); CREATE TABLE notes (body);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows})
INSERT INTO notes SELECT hex(randomblob(490)) FROM n;
"""


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def runs(database, state):
    """The seconds of a process's first run, and of its second."""
    env = os.environ | {"DATABASE": database, "STATE": state}
    return [float(line) for line in subprocess.check_output([sys.executable, "app.py"], env=env).split()]


def trial(pool, bundle):
    forks = Forks(read_bundle(bundle), pool, Limits())
    return statistics.median(timed(lambda: list(forks.run([Intervention(step=0)]))) for _ in range(3))


def measure(megabytes, mode):
    Path("app.py").write_text(PROGRAM)
    for name, rows in (("desk.db", megabytes * 975), ("plain.db", 1)):
        with closing(sqlite3.connect(name)) as database:
            database.executescript(f"{FILL.format(rows=rows)} PRAGMA journal_mode = {mode}")
    copies = []
    for _ in range(3):
        copies.append(timed(lambda: shutil.copyfile("desk.db", "copy.db")))
        Path("copy.db").unlink()
    first = runs("desk.db", "desk.db")[0]
    os.sync()
    stored = sum(file.stat().st_size for file in Path(".symrepl/bundles/.state").iterdir())
    pairs = [(runs("plain.db", ""), runs("desk.db", "desk.db")) for _ in range(ROUNDS)]
    grown = sum(file.stat().st_size for file in Path(".symrepl/bundles/.state").iterdir()) - stored
    new, warm = (statistics.median(kept[at] - plain[at] for plain, kept in pairs) for at in (0, 1))
    bundles = {read_bundle(file).has_state: file for file in sorted(Path(".symrepl/bundles").glob("*.symrepl"))}
    os.environ.update(DATABASE="plain.db", STATE="")
    with Pool() as pool:
        bare = trial(pool, bundles[False])
    os.environ.update(DATABASE="desk.db", STATE="desk.db")
    with Pool() as pool:
        start = trial(pool, bundles[True]) - bare
    copy = statistics.median(copies)
    costs = " | ".join(f"{each * 1000:,.0f} ms ({each / copy:.2f})" for each in (first, new, warm, start))
    print(f"| {megabytes:,} MB, {mode} | {copy * 1000:.0f} ms | {costs} | {grown / ROUNDS / 2000:.0f} kB |", flush=True)


if __name__ == "__main__":
    print("| Database | Plain copy | First run | New process | Same process | Trial's start | Stored a run |")
    for size in map(int, sys.argv[1:] or (100, 1000)):
        for journal in ("delete", "wal"):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                measure(size, journal)
