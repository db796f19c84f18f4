"""The public conformance kit on the tests' warm processes and scripted server, and one test of repair beside it."""

import pytest

import symrepl
from symrepl._repair.anchors import takes_hint
from symrepl._repair.candidates import candidates, general
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import confirm_sequentially
from symrepl.adapter import conformance


class Conformance(conformance.Conformance):
    """The program's check passes on a result with `MENDED`."""

    def script(self, request):
        """The model. It must depend on the request alone, and answer `Done.` at the end."""
        raise NotImplementedError

    @pytest.fixture
    def bench(self, project):
        return project

    @pytest.fixture
    def model(self, project):
        project.server.script = self.script
        return project.server.requests

    def test_repair_verifies_a_hint_that_helps(self, project, bundle):
        trace = symrepl.load(bundle)
        hinted = [each for each in candidates(trace) if each.kind == "hint"]
        hinted += [general(trace, step.index) for step in reversed(trace.steps) if takes_hint(step)]

        def mended_by_any_hint(request):
            answer, words = self.script(request), [each.intervention.hint for each in hinted]
            return self.mend(answer) if any(text in request.text for text in (*words, "MENDED")) else answer

        project.server.script = mended_by_any_hint
        # One at a time, without the screening, which is the same on every framework.
        forks = project.forks(bundle)
        pairs = (tuple(map(forks.arm, each.pair)) for each in hinted)
        proofs = (confirm_sequentially(Trials(forks, pair[0].key), pair, 4) for pair in pairs)
        repair = next(proof for proof in proofs if proof.treated.passed)
        assert (repair.verdict, repair.treated.passed, repair.control.passed) == ("verified", 3, 0)

    def mend(self, answer):
        return answer.replace("Done.", "Done. MENDED") if isinstance(answer, str) else answer
