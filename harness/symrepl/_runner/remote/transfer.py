"""A worker that does not see this machine's disk, and what travels to it: the project, a job's files and variables."""

import contextlib
import io
import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from dotenv import dotenv_values

from symrepl._base.errors import SymreplError
from symrepl._base.settings import STATE_FOLDER
from symrepl._bundle.frames import SUFFIX
from symrepl._project.files import project_files
from symrepl._project.git import git_files
from symrepl._project.scratch import clear_abandoned, scratch_folder
from symrepl._runner.jobs import COST_FILE, OUTPUT_FILE, REPORT_FILE, SNAPSHOTS_FOLDER, WRITTEN_FOLDER
from symrepl._runner.worker.launchers import Processes, Recipe
from symrepl._state.objects import NAME

MAX_PROJECT_BYTES = 100 * 2**20
_MODEL_PREFIXES = ("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_", "GEMINI_", "GOOGLE_API_KEY", "GOOGLE_GEMINI_", "OLLAMA_")
_LEFT_BEHIND = (".git", ".symrepl", ".env", "__pycache__", "node_modules")
_OUTPUT_BYTES = 8192
Files = dict[str, bytes]


def model_variables(project: Path) -> dict[str, str]:
    """The model SDKs' settings and keys, from the environment or else the project's `.env`."""
    known = {**dotenv_values(project / ".env"), **os.environ}
    return {name: value for name, value in known.items() if name.startswith(_MODEL_PREFIXES) and value}


def pack_project(project: Path) -> bytes:
    """A zip of the files that git does not ignore. A link that leads out of the project stays behind."""
    packed, size = io.BytesIO(), 0
    not_ignored = git_files(project, "--cached", "--others", "--exclude-standard")
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for file in sorted(set(not_ignored or project_files(project))):
            name = file.relative_to(project).as_posix()
            if _travels(name) and file.is_file() and file.resolve().is_relative_to(project):
                if (size := size + file.stat().st_size) > MAX_PROJECT_BYTES:
                    raise SymreplError(
                        f"{project} holds over {MAX_PROJECT_BYTES // 2**20} MiB, the most that is sent to workers. "
                        "Have git ignore the large files, and put those that runs need on the nodes or in the image."
                    )
                archive.write(file, name)
    return packed.getvalue()


def unpack_project(packed: bytes, project: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for member in archive.infolist():
            Path(archive.extract(member, project)).chmod(member.external_attr >> 16 & 0o777 | 0o600)


def files_of(folder: Path) -> Files:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _results_of(folder: Path) -> Files:
    results = {name: content for name, content in files_of(folder).items() if _is_result(name)}
    return results | {OUTPUT_FILE: results.get(OUTPUT_FILE, b"")[-_OUTPUT_BYTES:]}


def _write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch(0o600)
        (folder / name).write_bytes(content)


def write_results(files: Mapping[str, bytes], folder: Path) -> None:
    """The other side chose the names, so only those of a job's results are written."""
    _write_files({name: content for name, content in files.items() if _is_result(name)}, folder)


def _is_result(name: str) -> bool:
    parent, _, bundle = name.partition("/")
    is_bundle = parent == WRITTEN_FOLDER and bundle.endswith(SUFFIX) and not set(bundle) & set("/\\:\0")
    is_state = parent == SNAPSHOTS_FOLDER and bool(NAME.fullmatch(bundle))
    return is_bundle or is_state or name in (REPORT_FILE, COST_FILE, OUTPUT_FILE)


def _travels(name: str) -> bool:
    parts = PurePosixPath(name).parts
    is_snapshot = parts[-2:-1] == (STATE_FOLDER,) and NAME.fullmatch(parts[-1])
    return not (is_snapshot or set(parts) & set(_LEFT_BEHIND) or parts[-1].startswith(".env.") or name.endswith(SUFFIX))


class RemoteWorker:
    """The far end of a pool, on a Ray node or in a container. `project` is packed, or a folder. Safe for threads."""

    def __init__(self, project: bytes | Path) -> None:
        self._stack = contextlib.ExitStack()
        self._project = project if isinstance(project, Path) else self._stack.enter_context(scratch_folder())
        if isinstance(project, bytes):
            unpack_project(project, self._project)
        self._processes = self._stack.enter_context(contextlib.closing(Processes()))

    def run(self, recipe: Recipe, files: Files, timeout: float) -> tuple[Files, bool]:
        """The results, and whether the job passed its time limit."""
        with scratch_folder() as folder:
            _write_files(files, folder)
            timed_out = False
            try:
                self._processes.run(replace(recipe, project=self._project), folder, timeout)
            except TimeoutError:
                timed_out = True
            return {name: content for name, content in _results_of(folder).items() if name not in files}, timed_out

    def close(self) -> None:
        self._stack.close()
        clear_abandoned()
