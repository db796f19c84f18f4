"""The far end of a pool, on a Ray node or in a container: it takes a job's files, and gives back its results."""

import tempfile
from dataclasses import replace
from pathlib import Path

from symrepl._runner.remote.transfer import Files, results_of, unpack_project, write_files
from symrepl._runner.worker.launchers import Processes, Recipe


class Outpost:
    """`project` is packed, or a folder on this machine. Safe for threads."""

    def __init__(self, project: bytes | Path) -> None:
        self._copy = tempfile.TemporaryDirectory(prefix="symrepl-project-", ignore_cleanup_errors=True)
        self._project = project if isinstance(project, Path) else Path(self._copy.name).resolve()
        if isinstance(project, bytes):
            unpack_project(project, self._project)
        self._processes = Processes()

    def run(self, recipe: Recipe, files: Files, timeout: float) -> tuple[Files, bool]:
        """The results, and whether the job passed its time limit."""
        with tempfile.TemporaryDirectory(prefix="symrepl-") as name:
            write_files(files, Path(name))
            try:
                self._processes.run(replace(recipe, project=self._project), Path(name), timeout)
            except TimeoutError:
                return results_of(Path(name)), True
            return results_of(Path(name)), False

    def close(self) -> None:
        self._processes.close()
        self._copy.cleanup()
