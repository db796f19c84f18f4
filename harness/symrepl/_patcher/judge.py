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
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.records import Match
from symrepl._bundle.secrets import Secrets, map_text
from symrepl._bundle.tracing import to_trace
from symrepl._bundle.values import NotRebuildableError, decode, plain
from symrepl._engine.gate import no_run
from symrepl._engine.record.checks import Grader, Judgement
from symrepl._engine.record.run import Program
from symrepl._engine.scope import entered
from symrepl._formats.tasks import Task
from symrepl._patcher.results import Options
from symrepl._patcher.workspace import Workspace
from symrepl._runner.jobs import dump, load
from symrepl._runner.program.checkouts import shadow
from symrepl._runner.program.driver import Work, drive
from symrepl._runner.program.loader import load_program
from symrepl._runner.program.parameters import TaskArguments
from symrepl._runner.state import as_it_ended, declared_by
from symrepl._trace import Json
from symrepl._trials.tasks import entry_of


@dataclass(frozen=True)
class _Question:
    """A run for the judge's process to look at."""

    task: Task
    bundle: Path
    match: Match | None


class Judge(contextlib.ExitStack):
    """The starting commit's check. Its process starts when first needed, and again after it has hung or ended."""

    def __init__(self, workspace: Workspace, options: Options, env: Mapping[str, str]) -> None:
        super().__init__()
        self._workspace, self._options = workspace, options
        self._env = {**os.environ, **env, "SYMREPL_DISABLE": "1"}
        self._process: subprocess.Popen[str] | None = None

    def judge(self, task: Task, bundle: Bundle) -> Judgement:
        limits = self._options.limits
        if not self._workspace.code.may_have_check and task.expected is not None and bundle.finish:
            return Grader(check=None, expected=task.expected, match=limits.match).compare(plain(_result(task, bundle)))
        process = self._process = self._process or self._start()
        assert process.stdout is not None
        alarm = threading.Timer(max(limits.timeout, 120), process.kill)
        alarm.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                print(dump(_Question(task, bundle.path, limits.match)), file=process.stdin, flush=True)
            answer = process.stdout.readline()
        finally:
            alarm.cancel()
        if not answer or bundle.has_state:  # The program may hold connections to one run's copy.
            self.close()
            self._process = None
        if answer:
            return load(Judgement, answer)
        return Judgement(outcome="unknown", reason="the check hung, or its process ended")

    def _start(self) -> subprocess.Popen[str]:
        options, pipe = self._options, subprocess.PIPE
        folder = self.enter_context(self._workspace.copy(self._workspace.base))
        command = [
            sys.executable,
            "-B",
            "-P",
            "-m",
            __name__,
            options.target,
            options.limits.check or "",
            str(options.repo),
        ]
        process = subprocess.Popen(
            command, cwd=folder, env=self._env, stdin=pipe, stdout=pipe, text=True, process_group=0
        )
        self.callback(_end, process)
        return process


def _end(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()


def _result(task: Task, bundle: Bundle) -> Json:
    """As the run returned it: with the secrets of the task and the environment, which the bundle hides."""
    assert bundle.finish is not None
    (secrets := Secrets()).redact([task.input, task.expected])
    return map_text(bundle.finish.result, lambda text: secrets.fill(text, bundle.about.redacted))


def _judged(program: Program, question: _Question) -> Work[Judgement]:
    bundle, task = read_bundle(question.bundle), question.task
    grader = Grader(check=program.check, function=program.function, expected=task.expected, match=question.match)
    arguments = TaskArguments(program, task)
    try:
        args, kwargs = yield from arguments.make()
        said = grader.judge(decode(_result(task, bundle)), args, kwargs, lambda: to_trace(bundle))
        return (yield said) if inspect.isawaitable(said) else said
    finally:
        yield from arguments.close()


def _serve(target: str, check: str, instead_of: str) -> None:
    questions, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    shadow(Path(instead_of), ())
    program = None
    for line in questions:
        try:
            question = load(_Question, line)
            with as_it_ended(read_bundle(question.bundle)) as copies:
                program = program or load_program(entry_of(target), check or None)
                if copies is not None:
                    copies.declare(declared_by(program))
                with entered(no_run()):  # As in the run's own process, a check may call a tool.
                    said = drive(_judged(program, question))
        except NotRebuildableError as error:
            said = Judgement(outcome="unknown", reason=f"the result cannot be rebuilt: {error}")
        except SymreplError as error:
            said = Judgement(outcome="unknown", reason=str(error))
        print(dump(said), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
