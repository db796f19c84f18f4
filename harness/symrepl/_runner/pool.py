"""Running jobs in worker processes: on this machine, in a Ray cluster or in containers."""

import contextlib
import shutil
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import Bundle
from symrepl._engine.record.registry import stop_import
from symrepl._project.files import is_library
from symrepl._project.scratch import clear_abandoned, scratch_folder
from symrepl._runner.jobs import (
    GIVEN_FOLDER,
    JOB_FILE,
    REPORT_FILE,
    SNAPSHOTS_FOLDER,
    WRITTEN_FOLDER,
    Job,
    Report,
    TaskJob,
    dump,
    load,
    lost_report,
)
from symrepl._runner.state import folder_for, receive, send
from symrepl._runner.trust import refusal_of
from symrepl._runner.worker.launchers import LOCAL, Launcher, Processes, Recipe

if TYPE_CHECKING:
    from symrepl._runner.remote.containers import Sandbox

_GIVEN, _WRITTEN = Path(GIVEN_FOLDER), Path(WRITTEN_FOLDER)


class Pool:
    """Worker processes. `warm` pays for importing the frameworks once, which is worth it from the second job on.

    `folder` is the workers' project, where that is not the working folder. It stands in for the checkout
    `instead_of` (by default the working folder), from which the workers then import nothing.
    `env` adds to the workers' variables. `ray` is a cluster's address, or "local".
    """

    def __init__(
        self,
        workers: int = 1,
        warm: bool = True,
        *,
        folder: Path | None = None,
        instead_of: Path | None = None,
        env: Mapping[str, str] | None = None,
        ray: str | None = None,
        sandbox: "Sandbox | None" = None,
    ) -> None:
        stop_import("starts a replay")
        if workers < 1:
            raise SymreplError(f"--jobs must be 1 or more, not {workers}.")
        self.workers = workers
        self._warm = warm
        self._folder = folder and folder.resolve()
        self.instead_of = folder and (instead_of or Path.cwd()).resolve()
        # A copy is edited within the second in which it was run, which cached bytecode would miss.
        self._env = {**({"PYTHONDONTWRITEBYTECODE": "1"} if folder else {}), **(env or {})}
        self._launcher = self._launcher_for(ray, sandbox)
        self._sends_folders = not isinstance(self._launcher, Processes)
        """A job's folder goes to its worker and back, so it must hold the bundles."""
        self._sends_project = self._sends_folders and ray != LOCAL
        self._threads = ThreadPoolExecutor(workers)
        self._closed = False

    @property
    def folder(self) -> Path:
        return self._folder or Path.cwd()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._launcher.close()
        self._threads.shutdown()
        clear_abandoned()

    def map(self, jobs: Iterable[tuple[Bundle, Job]]) -> Iterator[Report]:
        """In order. A job is drawn from `jobs` only when a worker is free, so it can depend on earlier reports."""
        running: deque[Future[Report]] = deque()
        for bundle, job in jobs:
            running.append(self._start(bundle, job))
            if len(running) == self.workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def run_task(self, job: TaskJob, imports: tuple[str, ...]) -> Report:
        """It waits for a free worker. `imports` are from a survey."""
        return self._threads.submit(self._run, self._recipe(0, imports), job, job.start.values()).result()

    def _launcher_for(self, ray: str | None, sandbox: "Sandbox | None") -> Launcher:
        if ray is not None and sandbox is not None:
            raise SymreplError("Give --ray or --sandbox, not both. To confine a cluster, run its nodes in containers.")
        if ray is not None:
            from symrepl._runner.remote.cluster import Cluster

            return Cluster(ray, self.workers, self.folder)
        if sandbox is not None:
            from symrepl._runner.remote.containers import Containers

            return Containers(sandbox, self.folder, self._env)
        return Processes()

    def _recipe(self, hash_seed: int, imports: tuple[str, ...]) -> Recipe:
        return Recipe(project=self.folder, hash_seed=hash_seed, preload=imports if self._warm else None, env=self._env)

    def _start(self, bundle: Bundle, job: Job) -> Future[Report]:
        if refusal := refusal_of(bundle, job.plan):
            return self._threads.submit(Report, refusal=refusal)
        try:
            job = replace(job, state=folder_for(bundle, job.plan, job.folder))
        except SymreplError as error:
            return self._threads.submit(Report, refusal=str(error))
        wires = (call.begin.request.name for call in bundle.calls if call.begin.request.kind == "model")
        imports = sorted(filter(str.isprintable, {*bundle.about.packages, *bundle.about.adapters, *wires}))
        recipe = self._recipe(bundle.header.setting.hash_seed or 0, tuple(imports))
        return self._threads.submit(self._run, recipe, job, bundle.snapshots)

    def _run(self, recipe: Recipe, job: Job | TaskJob, snapshots: Iterable[str]) -> Report:
        with scratch_folder() as folder:
            if state := job.state if self._sends_project else None:
                send(snapshots, state, folder / SNAPSHOTS_FOLDER)
                job = replace(job, state=Path(SNAPSHOTS_FOLDER))
            (folder / JOB_FILE).write_text(dump(self._packed(job, folder)))
            report = _report(self._launcher, recipe, folder, job.timeout)
            if state:
                receive(folder / SNAPSHOTS_FOLDER, state)
            if self._sends_folders:  # The report names a file of another machine.
                report = replace(report, bundle=None)
            for bundle in () if self._closed else (folder / _WRITTEN).glob(f"*{SUFFIX}"):  # Closing cuts runs short.
                make_private(job.folder)
                report = replace(report, bundle=Path(shutil.move(bundle, job.folder.absolute() / bundle.name)))
            return report

    def _packed(self, job: Job | TaskJob, folder: Path) -> Job | TaskJob:
        """A task's bundle moves to its place when the run has ended, so that a killed batch leaves no half runs."""
        places = [Path(place).absolute() for place in sys.path]
        if not self._sends_project:
            job = replace(job, import_path=tuple(map(str, places)), instead_of=self.instead_of)
        else:
            root = self.instead_of or self.folder
            own = (place for place in places if place.is_relative_to(root) and not is_library(str(place)))
            job = replace(job, import_path=tuple(place.relative_to(root).as_posix() for place in own))
        if isinstance(job, TaskJob):
            return replace(job, folder=_WRITTEN)
        if not self._sends_folders:
            return replace(job, bundle=job.bundle.absolute(), folder=job.folder.absolute())
        (folder / _GIVEN).mkdir()
        shutil.copyfile(job.bundle, folder / _GIVEN / job.bundle.name)
        return replace(job, bundle=_GIVEN / job.bundle.name, folder=_WRITTEN)


def _report(launcher: Launcher, recipe: Recipe, folder: Path, timeout: float) -> Report:
    try:
        launcher.run(recipe, folder, timeout)
    except TimeoutError:
        return lost_report(folder, timeout)
    with contextlib.suppress(FileNotFoundError, ValueError):
        return load(Report, (folder / REPORT_FILE).read_text())
    return lost_report(folder)
