"""Running jobs in local worker processes."""

import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self

from symrepl._bundle.reader import Bundle
from symrepl._engine.decorators import stop_import
from symrepl._engine.results import Cost
from symrepl._errors import SymreplError
from symrepl._runner.jobs import COST_FILE, JOB_FILE, OUTPUT_FILE, REPORT_FILE, Job, Report, Rerun, dump, load
from symrepl._runner.launchers import CAN_FORK, Cold, Launcher, Warm


class Pool:
    """`warm` pays for importing the frameworks once, which is worth it from the second job on."""

    def __init__(self, workers: int = 1, warm: bool = True) -> None:
        stop_import("starts a replay")
        if workers < 1:
            raise SymreplError(f"--jobs must be 1 or more, not {workers}.")
        self.workers = workers
        self._warm = warm and CAN_FORK
        self._threads = ThreadPoolExecutor(workers)
        self._launchers: dict[tuple[int, tuple[str, ...]], Launcher] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            for launcher in self._launchers.values():
                launcher.close()
        self._threads.shutdown()

    def map(self, jobs: Iterable[tuple[Bundle, Job]]) -> Iterator[Report]:
        """In order. A job is drawn from `jobs` only when a worker is free, so it can depend on earlier reports."""
        running: deque[Future[Report]] = deque()
        for bundle, job in jobs:
            running.append(self._threads.submit(_run, self._launcher(bundle), job))
            if len(running) == self.workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _launcher(self, bundle: Bundle) -> Launcher:
        seed = bundle.header.setting.hash_seed or 0
        wires = (call.begin.request.name for call in bundle.calls if call.begin.request.kind == "model")
        names = tuple(sorted(filter(str.isprintable, {*bundle.about.packages, *bundle.about.adapters, *wires})))
        with self._lock:
            if (seed, names) not in self._launchers:
                self._launchers[seed, names] = Warm(seed, names) if self._warm else Cold(seed)
            return self._launchers[seed, names]


def _run(launcher: Launcher, job: Job) -> Report:
    with tempfile.TemporaryDirectory(prefix="symrepl-") as name:
        folder = Path(name)
        (folder / JOB_FILE).write_text(dump(replace(job, import_path=tuple(map(str, sys.path)))))
        try:
            launcher.run(folder, job.timeout)
        except TimeoutError:
            problem = f"it ran for over {job.timeout:g} s, the limit that --timeout sets"
            return Report(rerun=Rerun(problem=problem, cost=_spent(folder)), timed_out=True)
        if (folder / REPORT_FILE).exists():
            return load(Report, (folder / REPORT_FILE).read_text())
        output = (folder / OUTPUT_FILE).read_text(errors="replace") if (folder / OUTPUT_FILE).exists() else ""
        last_words = "".join(f": {line}" for line in output.strip().splitlines()[-1:])
        return Report(rerun=Rerun(problem=f"its process crashed{last_words}", cost=_spent(folder)))


def _spent(folder: Path) -> Cost:
    """What a job that left no report had spent."""
    try:
        return load(Cost, (folder / COST_FILE).read_text())
    except (FileNotFoundError, ValueError):
        return Cost()
