"""The runs of a batch, noted beside their bundles as they end, so that none is paid for twice."""

import contextlib
import functools
import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from symrepl._base.errors import SymreplError
from symrepl._base.folders import make_private
from symrepl._batch.task_runs import TaskRun
from symrepl._engine.record.sources import digest
from symrepl._formats.tasks import Task
from symrepl._runner.json_lines import append_line, read_lines

VERSION = 1
EARLIER_FOLDER = ".earlier"
_FILE = ".batch"
Slot = tuple[str, int]
"""A task's id, and the number of the repeat."""


@dataclass(frozen=True, kw_only=True)
class _Line:
    version: int = VERSION
    design: str
    task: str
    run: TaskRun


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Ledger:
    """`design` stands for the function and the options, and `tasks` are those that the file holds now."""

    def __init__(self, folder: Path, design: str, tasks: Iterable[Task]) -> None:
        self.folder = folder
        self._design = design
        self._tasks = {task.id: fingerprint(task.input, task.expected) for task in tasks}
        lines = list(read_lines(_Line, folder / _FILE))
        if any(line.version > VERSION for line in lines):
            raise SymreplError(f"A newer symrepl began the batch in {folder}. Upgrade, or name another --out.")
        self._lines = {(line.run.task_id, line.run.repeat): line for line in lines}

    @property
    def runs(self) -> dict[Slot, TaskRun]:
        """Those of the tasks as they are now, whose bundles are still there."""
        current = (line.run for line in self._lines.values() if line.task == self._tasks.get(line.run.task_id))
        runs = (replace(run, bundle=run.bundle and self.folder / run.bundle) for run in current)
        return {(run.task_id, run.repeat): run for run in runs if run.bundle is None or run.bundle.exists()}

    @property
    def edited(self) -> set[str]:
        """The ids of the tasks that have changed since their runs."""
        return {name for (name, _), line in self._lines.items() if self._tasks.get(name, line.task) != line.task}

    def change(self) -> str | None:
        """What has changed since the runs here were made, so that new ones must not be counted with them."""
        if any(line.design != self._design for line in self._lines.values()):
            return "the function, the options or the model's address"
        now = functools.cache(lambda name: digest(Path(name)))
        sources = (source for line in self._lines.values() for source in line.run.sources.items())
        return next((name for name, then in sources if now(name) != then), None)

    def set_aside(self) -> Path:
        """Move the runs to a folder that the commands pass over, and return it."""
        (self.folder / EARLIER_FOLDER).mkdir(exist_ok=True)
        place = Path(tempfile.mkdtemp(prefix="", dir=self.folder / EARLIER_FOLDER))
        for line in self._lines.values():
            self._move(line, place)
        (self.folder / _FILE).rename(place / _FILE)
        self._lines.clear()
        return place

    def keep(self, run: TaskRun) -> None:
        stored = replace(run, bundle=run.bundle and Path(run.bundle.name), result=None)
        line = _Line(design=self._design, task=self._tasks[run.task_id], run=stored)
        append_line(self.folder / _FILE, line)
        if superseded := self._lines.get((run.task_id, run.repeat)):
            self._move(superseded, self.folder / EARLIER_FOLDER)
        self._lines[run.task_id, run.repeat] = line

    def _move(self, line: _Line, place: Path) -> None:
        if line.run.bundle is not None and (bundle := self.folder / line.run.bundle.name).exists():
            place.mkdir(exist_ok=True)
            bundle.rename(place / bundle.name)


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other batches out of it."""
    try:
        make_private(folder)
        lock = FileLock(folder / f"{_FILE}.lock", mode=0o600).acquire(blocking=False)
    except Timeout:
        raise SymreplError(f"Another batch is running in {folder}. Wait for it, or name another --out.") from None
    except OSError as error:
        raise SymreplError(f"Cannot keep bundles in {folder}: {error.strerror}. Name another --out.") from None
    with lock:
        yield
