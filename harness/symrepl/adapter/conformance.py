"""What every framework's adapter must do, as pytest tests: derive a `Test…` class from `Conformance`."""

import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import pytest

import symrepl

_FILES = ("files",)
"""Allowed, or a tool that an adapter failed to freeze would write its line to a scratch copy."""


class Bench:
    """A folder in which the kit records, replays and forks one program."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.replay = functools.partial(symrepl.replay, timeout=90)

    def record(self, source: str, stdin: str) -> Path:
        (self.folder / "app.py").write_text(textwrap.dedent(source))
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        ran = subprocess.run([sys.executable, "app.py"], input=stdin, capture_output=True, text=True, env=environment)
        bundles = list(self.folder.rglob("*.symrepl/bundles/*.symrepl"))
        assert len(bundles) == 1, ran.stderr
        return bundles[0]

    def fork(self, bundle: Path, at: int, **options: Any) -> list[Any]:
        return list(symrepl.fork(bundle, at, **options).trials)


class Conformance:
    """The tests. Set the attributes, and define a fixture named `model`.

    That fixture starts a stand-in for the model, and sets the environment so that the program reaches it. Its answers
    must depend on the request alone. It gives a list, to which the stand-in adds each request's body.
    """

    program: str
    """A script that calls its recorded function once, and fails that function's check.

    Each of its tools appends one line to `effects.log`, and declares no effect.
    """
    steps: tuple[tuple[str, str | None], ...]
    """The (kind, agent) of each step, in order. With `concurrent`, in any order."""
    prompt: str
    """Words of `program` that reach a model."""
    tool_runs = 1
    concurrent = False
    stdin = ""
    repeats: int | None = None
    """Of the replay. By default 20 where steps race, and 3 where they cannot."""

    @pytest.fixture
    def bench(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bench:
        monkeypatch.chdir(tmp_path)
        return Bench(tmp_path)

    @pytest.fixture
    def bundle(self, bench: Bench, model: list[Any]) -> Path:
        return bench.record(self.program, stdin=self.stdin)

    def test_each_request_and_tool_run_is_one_step_of_the_right_agent(self, model: list[Any], bundle: Path) -> None:
        trace = symrepl.load(bundle)
        steps = [(step.kind, step.agent) for step in trace.steps]
        _same((trace.outcome, trace.error, trace.notes), ("failed", None, ()))
        _same(*(sorted(each, key=str) if self.concurrent else list(each) for each in (steps, self.steps)))
        _same((len(model), _tool_runs()), (sum(kind == "model" for kind, _ in steps), self.tool_runs))

    def test_the_failure_replays_every_time_with_no_call_and_no_tool_run(
        self, bench: Bench, model: list[Any], bundle: Path
    ) -> None:
        requests, recorded = len(model), symrepl.load(bundle)
        for _ in range(self.repeats or (20 if self.concurrent else 3)):
            replay = bench.replay(bundle, allow=_FILES)
            _same((replay.divergence, replay.outcome, replay.result), (None, "failed", recorded.result))
            _same((replay.replayed, replay.live), (len(self.steps), 0))
        _same((len(model), _tool_runs()), (requests, self.tool_runs))

    def test_a_fork_works_at_every_step_and_replays_on_its_own(
        self, bench: Bench, model: list[Any], bundle: Path
    ) -> None:
        recorded = symrepl.load(bundle)
        for step in recorded.steps:
            model.clear()
            (trial,) = bench.fork(bundle, at=step.index, allow=_FILES)
            _same((trial.divergence, trial.problem, trial.result), (None, None, recorded.result))
            _same((trial.replayed, trial.live), (step.index, len(self.steps) - step.index))
            _same(len(model), sum(later.kind == "model" for later in recorded.steps[step.index :]))
            if step.index == len(self.steps) // 2:
                _same(bench.replay(trial.bundle).divergence, None)
        _same(_tool_runs(), self.tool_runs)

    def test_a_changed_prompt_diverges_and_nothing_goes_live(
        self, bench: Bench, model: list[Any], bundle: Path
    ) -> None:
        model.clear()
        program = Path("app.py")
        program.write_text(program.read_text().replace(self.prompt, f"{self.prompt} Be quick."))
        divergence = bench.replay(bundle, allow=_FILES).divergence
        assert "Be quick." in str(divergence and divergence.diff), divergence
        _same((model, _tool_runs()), ([], self.tool_runs))

    def test_a_hint_reaches_the_model(self, bench: Bench, model: list[Any], bundle: Path) -> None:
        model.clear()
        last = [step.index for step in symrepl.load(bundle).steps if step.kind == "model"][-1]
        bench.fork(bundle, at=last, hint="Mind the gap.")
        assert "Mind the gap." in str(model), model


def _tool_runs() -> int:
    log = Path("effects.log")
    return len(log.read_text().splitlines()) if log.exists() else 0


def _same(actual: object, expected: object) -> None:
    """pytest explains a failed `assert` only in test files."""
    assert actual == expected, f"expected {expected!r}, got {actual!r}"
