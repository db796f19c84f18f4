"""Outcomes from the original check, in a process of its own that no edited code ever enters."""

import contextlib
import inspect
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._batch.task_runs import entry_of
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._bundle.values import NotRebuildableError, decode
from symrepl._engine.record.checks import Grader, Judgement
from symrepl._engine.record.run import Program
from symrepl._formats.tasks import Task
from symrepl._runner.jobs import dump, load
from symrepl._runner.program.arguments import TaskArguments
from symrepl._runner.program.driver import Work, drive
from symrepl._runner.program.import_redirect import shadow
from symrepl._runner.program.loader import load_program
from symrepl._runner.program.parameters import Parameters


@dataclass(frozen=True)
class _Question:
    task: Task
    bundle: Path


@dataclass(frozen=True)
class Verdict:
    passed: bool
    problem: str | None = None
    """Why the check could not tell."""


class Judge:
    """`folder` holds the original code, and stands in for the checkout `instead_of`."""

    def __init__(
        self, target: str, check: str | None, folder: Path, instead_of: Path, env: Mapping[str, str], timeout: float
    ) -> None:
        self._command = [sys.executable, "-B", "-P", "-m", __name__, target, check or "", str(instead_of)]
        self._folder = folder
        self._env = {**os.environ, **env, "SYMREPL_DISABLE": "1"}
        self._timeout = max(timeout, 120)
        self._process: subprocess.Popen[str] | None = None

    def verdict(self, task: Task, bundle: Path) -> Verdict:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                self._command, cwd=self._folder, env=self._env, stdin=pipe, stdout=pipe, text=True, process_group=0
            )
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        alarm = threading.Timer(self._timeout, process.kill)
        alarm.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                print(dump(_Question(task, bundle)), file=process.stdin, flush=True)
            answer = process.stdout.readline()
        finally:
            alarm.cancel()
        if answer:
            return load(Verdict, answer)
        self.close()
        return Verdict(False, "the check hung, or its process ended")

    def close(self) -> None:
        if self._process is not None:
            with contextlib.suppress(BrokenPipeError), self._process:
                self._process.kill()
            self._process = None


def _verdict(program: Program, question: _Question) -> Verdict:
    try:
        said = drive(_checked(program, question))
    except NotRebuildableError as error:
        return Verdict(False, f"the result cannot be rebuilt: {error}")
    return Verdict(bool(said), said.reason if said.outcome == "unknown" else None)


def _checked(program: Program, question: _Question) -> Work[Judgement]:
    bundle, task = read_bundle(question.bundle), question.task
    assert bundle.finish is not None
    grader = Grader(check=program.check, function=program.function, expected=task.expected, match="contains")
    arguments = TaskArguments(program, *Parameters(program.function, program.supply).bind(task))
    try:
        args, kwargs = yield from arguments.make()
        said = grader.judge(decode(bundle.finish.result), args, kwargs, lambda: to_trace(bundle))
        return (yield said) if inspect.isawaitable(said) else said
    finally:
        yield from arguments.close()


def _serve(target: str, check: str, instead_of: str) -> None:
    questions, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    shadow(Path(instead_of), ())
    program: Program | SymreplError
    try:
        program = load_program(entry_of(target), check or None)
    except SymreplError as error:
        program = error
    for line in questions:
        question = load(_Question, line)
        verdict = _verdict(program, question) if isinstance(program, Program) else Verdict(False, str(program))
        print(dump(verdict), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
