"""Recording a script that has no decorator, in a process whose hash seed is fixed."""

import json
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.records import Entry
from symrepl._engine.hooks import installer
from symrepl._engine.record.run import Execution
from symrepl._engine.state.declared import listed
from symrepl._project.scratch import scratch_folder
from symrepl._runner.jobs import JOB_FILE, REPORT_FILE, Report, dump, load
from symrepl._runner.program.entry import locate
from symrepl._runner.program.loader import load_program

_STATE_FILE = "state.json"


@dataclass(frozen=True)
class Recorded:
    """A script's finished recording."""

    bundle: Path
    status: int
    """The script's exit status."""


def script_entry(target: str, as_module: bool, check: str | None) -> Entry:
    if as_module:
        entry = Entry(module=target, as_module=True, check=check)
        try:
            locate(entry)
        except SymreplError:
            raise SymreplError(
                f"There is no module {target} in {Path.cwd()}. A replay starts only what lies in the project, "
                "so run this from the folder that holds the module."
            ) from None
        return entry
    file = Path(target).resolve()
    if not file.is_file():
        raise SymreplError(f"{target} is not a file. Name a Python script, or a module with -m.")
    if not file.is_relative_to(Path.cwd()):
        raise SymreplError(f"A replay starts only what lies in the project. Run this from {file.parent}, or above it.")
    return Entry(module=file.stem, file=file.relative_to(Path.cwd()).as_posix(), check=check)


def record_script(entry: Entry, argv: Sequence[str], stdout: int | None = None, state: Sequence[str] = ()) -> Recorded:
    """`stdout` is a file descriptor for what the script prints."""
    load_settings()  # Mistakes in them are for this process to report.
    seed = os.environ.get("PYTHONHASHSEED", "")
    with scratch_folder() as folder:
        Path(folder, JOB_FILE).write_text(dump(entry))
        Path(folder, _STATE_FILE).write_text(json.dumps(list(state)))
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder, *argv],
            env=os.environ | {"PYTHONHASHSEED": seed if seed.isdigit() else "0"},
            stdout=stdout,
        ) as process:
            # Ctrl-C reaches the script by itself, and is the script's to handle.
            interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
            terminate = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
            try:
                status = process.wait()
            finally:
                signal.signal(signal.SIGINT, interrupt)
                signal.signal(signal.SIGTERM, terminate)
        file = Path(folder, REPORT_FILE)
        report = load(Report, file.read_text()) if file.exists() else Report(refusal="Python did not start the script.")
    if report.bundle is None or not report.bundle.exists():
        raise SymreplError(report.refusal or "No bundle was written. Set SYMREPL_DIR to a folder that can be written.")
    return Recorded(report.bundle, status if status >= 0 else 128 - status)


def _main(folder: Path, argv: Sequence[str]) -> None:
    entry, settings = load(Entry, (folder / JOB_FILE).read_text()), load_settings()
    installer.install()
    try:
        state = listed([*json.loads((folder / _STATE_FILE).read_text()), *settings.state])
        execution = Execution(replace(load_program(entry, None), state=state), settings.dir, settings.effects)
    except SymreplError as error:
        (folder / REPORT_FILE).write_text(dump(Report(refusal=str(error))))
        return
    (folder / REPORT_FILE).write_text(dump(Report(bundle=execution.gate.recorder.path)))
    try:
        execution.call(argv, {})
    except Exception as error:
        # From the script's own first frame, as Python would print it.
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_name != "<module>":
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2:])
