"""Running whole processes in turn, and the rows that their medians give."""

import compileall
import contextlib
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from instant_server import serve

BUNDLES = Path(".symrepl/bundles")
_PROGRAMS = ("conversation.py", "conversation_service.py", "instant_server.py")


@dataclass(frozen=True)
class Plan:
    rounds: int
    scale: int
    """1 for the usual size, or 10."""
    vcrpy: bool


class Row(NamedTuple):
    work: str
    measured: str
    beside: str = ""
    ratio: float | None = None
    at_most: float | None = None
    at_least: float | None = None

    def as_markdown(self) -> str:
        aim = ""
        if self.ratio is not None and (bound := self.at_most or self.at_least):
            met = self.ratio <= bound if self.at_most else self.ratio >= bound
            aim = f"at {'most' if self.at_most else 'least'} {bound:g}: {'met' if met else '**missed**'}"
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}"
        return f"| {self.work} | {self.measured} | {self.beside} | {ratio} | {aim} |"


class Times(list[float]):
    @property
    def median(self) -> float:
        return statistics.median(self)

    def over(self, other: "Times") -> float:
        """Round by round where the two took turns, which cancels a machine's drift."""
        if len(self) != len(other):
            return self.median / other.median
        return statistics.median(ours / theirs for ours, theirs in zip(self, other, strict=True))

    def __str__(self) -> str:
        unit, factor = ("s", 1) if self.median >= 1 else ("ms", 1000)
        spread = f"{min(self) * factor:.3g} to {max(self) * factor:.3g}, " if len(self) > 1 else ""
        return f"{self.median * factor:.3g} {unit} ({spread}n={len(self)})"


def compile_symrepl() -> None:
    """As pip does. Under PYTHONDONTWRITEBYTECODE, each process would compile a checkout anew, and not the SDK."""
    for package in ("symrepl", "symrepl_adapters"):
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=2)


@contextlib.contextmanager
def workplace() -> Iterator[None]:
    """A temporary working folder with the programs that are timed, default settings, and a server for them."""
    for name in [name for name in os.environ if name.startswith("SYMREPL_")]:
        del os.environ[name]
    os.environ.update(OPENAI_BASE_URL=serve(), OPENAI_API_KEY="none")
    compile_symrepl()
    here = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for program in _PROGRAMS:
            shutil.copy(here / program, folder)
        yield


def _started(arguments: Sequence[object], recorder: str, variables: Mapping[str, str]) -> subprocess.Popen[str]:
    env, pipe = {**os.environ, "RECORDER": recorder, **variables}, subprocess.PIPE
    command = [variables.get("PYTHON", sys.executable), *map(str, arguments)]
    return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def _output(process: subprocess.Popen[str]) -> str:
    output, errors = process.communicate()
    if process.returncode or "RecordingWarning: recording stopped" in errors or "is not recorded" in errors:
        raise SystemExit(f"{process.args} failed:\n{output}{errors}")
    return output


def python(*arguments: object, recorder: str = "symrepl", **variables: str) -> str:
    return _output(_started(arguments, recorder, variables))


def call_by_call(calls: int, sides: Sequence[Mapping[str, str]], *arguments: object) -> list[Times]:
    """A process for each side's variables. They take turns, so that all meet the machine in the same state."""
    processes = [_started(arguments, "symrepl", variables) for variables in sides]
    results = [Times() for _ in processes]
    for call in range(calls):
        for times, process in zip(results, processes, strict=True):
            print(f"question {call}", file=process.stdin, flush=True)
            times.append(float(process.stdout.readline() or _output(process)))
    for process in processes:
        _output(process)
    return [Times(times[1:]) for times in results]  # The SDK imports more at its first call.


def timed(*arguments: object, recorder: str = "symrepl", **variables: str) -> float:
    start = time.perf_counter()
    python(*arguments, recorder=recorder, **variables)
    return time.perf_counter() - start


def in_turn(rounds: int, *works: Callable[[], float]) -> list[Times]:
    """Each round begins with no bundles."""
    results = [Times() for _ in works]
    for _ in range(rounds):
        shutil.rmtree(BUNDLES, ignore_errors=True)
        for times, work in zip(results, works, strict=True):
            times.append(work())
    return results


def compared(work: str, ours: Times, other: str, theirs: Times, at_most: float | None = None) -> Row:
    return Row(work, str(ours), f"{other}: {theirs}", ours.over(theirs), at_most)


Benchmarks = Mapping[str, Callable[[Plan], list[Row]]]
