"""What every adapter must do. To test one, derive a `Test…` class from `Conformance` and set its attributes."""

import pytest

import symrepl
from symrepl._repair.hints import candidates
from symrepl._repair.search import prove
from symrepl._trials.trials import Trials


class Conformance:
    program: str
    """A script that calls its recorded function once. The function's check passes on a result with `MENDED`.

    Each of its tools appends one line to `effects.log`, and declares no effect.
    """
    steps: tuple
    """The (kind, agent) of each step, in order. With `concurrent`, in any order."""
    prompt: str
    """Words of `program` that reach a model."""
    tool_runs = 1
    concurrent = False
    stdin = ""
    repeats = None
    """By default 20 where steps race, and 3 where they cannot."""

    def script(self, request):
        """The model. It must depend on the request alone, and answer `Done.` at the end."""
        raise NotImplementedError

    @pytest.fixture
    def bundle(self, project):
        project.server.script = self.script
        return project.record(self.program, stdin=self.stdin)

    def test_each_request_and_tool_run_is_one_step_of_the_right_agent(self, project, bundle):
        trace = symrepl.load(bundle)
        steps = [(step.kind, step.agent) for step in trace.steps]
        assert (trace.outcome, trace.error, trace.notes) == ("failed", None, ())
        assert sorted(steps, key=str) == sorted(self.steps, key=str) if self.concurrent else steps == list(self.steps)
        assert sum(kind == "model" for kind, _ in steps) == len(project.server.requests)
        assert len(project.effects) == self.tool_runs

    def test_the_failure_replays_every_time_with_no_call_and_no_tool_run(self, project, bundle):
        requests, recorded = len(project.server.requests), symrepl.load(bundle)
        for _ in range(self.repeats or (20 if self.concurrent else 3)):
            replay = project.replay(bundle)
            assert (replay.divergence, replay.outcome, replay.result) == (None, "failed", recorded.result)
            assert (replay.replayed, replay.live) == (len(self.steps), 0)
        assert len(project.server.requests) == requests
        assert len(project.effects) == self.tool_runs

    def test_a_fork_works_at_every_step_and_replays_on_its_own(self, project, bundle):
        recorded = symrepl.load(bundle)
        for step in recorded.steps:
            project.server.requests.clear()
            (trial,) = project.fork(bundle, at=step.index)
            assert (trial.divergence, trial.problem, trial.result) == (None, None, recorded.result)
            assert (trial.replayed, trial.live) == (step.index, len(self.steps) - step.index)
            assert len(project.server.requests) == sum(later.kind == "model" for later in recorded.steps[step.index :])
            if step.index == len(self.steps) // 2:
                assert project.replay(trial.bundle).divergence is None
        assert len(project.effects) == self.tool_runs

    def test_a_changed_prompt_diverges_and_nothing_goes_live(self, project, bundle):
        project.server.requests.clear()
        project.edit(self.prompt, f"{self.prompt} Be quick.")
        divergence = project.replay(bundle, timeout=60).divergence
        assert "Be quick." in divergence.diff
        assert project.server.requests == []
        assert len(project.effects) == self.tool_runs

    def test_repair_verifies_a_hint_that_helps(self, project, bundle):
        hinted = [each for each in candidates(symrepl.load(bundle)) if each.intervention.hint]

        def mended_by_any_hint(request):
            answer, words = self.script(request), [each.intervention.hint for each in hinted]
            return self.mend(answer) if any(text in request.text for text in (*words, "MENDED")) else answer

        project.server.script = mended_by_any_hint
        # One at a time, without the screening, which is the same on every framework.
        proofs = (prove([each], Trials(project.forks(bundle), each.intervention), 4)[1] for each in hinted)
        repair = next(proof for proof in proofs if proof.treated.passed)
        assert (repair.verdict, repair.treated.passed, repair.control.passed) == ("verified", 4, 0)

    def mend(self, answer):
        return answer.replace("Done.", "Done. MENDED") if isinstance(answer, str) else answer
