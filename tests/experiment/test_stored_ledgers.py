"""Work that an earlier release left unfinished is taken up. The samples in `stored/` are never written again."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from symrepl._analyst import Model
from symrepl._base.errors import SymreplError
from symrepl._batch.batch import open_batch
from symrepl._bundle.reader import read_bundle
from symrepl._engine.record.setting import BASE_URL_VARIABLES
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task
from symrepl._repair.strategies import Guide
from symrepl._trials.trials import Trials

STORED = Path(__file__).parent / "stored"
FAILURE = Path(__file__).parents[2] / "bundles/demo/failure.symrepl"
APP = "import symrepl\n\n@symrepl.record\ndef main(question):\n    return question\n"
TASKS = [Task("a", "good", "good"), Task("b", "bad", "good"), Task("c", "good", "good")]
HINT = Intervention(step=2, hint="Call track_parcel.")
GUIDE = Guide(model=Model("openai", "small"))


@pytest.fixture(autouse=True)
def bundles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in (*BASE_URL_VARIABLES, "SYMREPL_DIR"):
        monkeypatch.delenv(variable, raising=False)
    return shutil.copytree(STORED, tmp_path / ".symrepl/bundles")


@pytest.fixture
def ledger(bundles):
    Path("app.py").write_text(APP)
    (ledger,) = bundles.glob("runs/*/.batch")
    for line in ledger.read_text().strip().splitlines():
        ledger.with_name(json.loads(line)["run"]["bundle"]).touch()
    return ledger


def test_a_batch_goes_on_from_its_stored_runs(ledger):
    with open_batch("app:main", TASKS, 1, Limits(), out=None) as batch:
        summary = batch.summary()
    assert (summary.dir, summary.resumed, summary.not_run) == (ledger.parent, 2, 1)
    assert [(run.task_id, run.outcome) for run in summary.results] == [("a", "passed"), ("b", "failed")]


def test_a_batch_of_a_newer_release_is_left_alone(ledger):
    ledger.write_text(ledger.read_text().replace('"version": 1', '"version": 3'))
    with pytest.raises(SymreplError, match="A newer symrepl"), open_batch("app:main", TASKS, 1, Limits(), out=None):
        pass


def test_a_search_goes_on_from_its_stored_trials_and_advice():
    forks = Forks(read_bundle(FAILURE), SimpleNamespace(workers=1), Limits(), for_verdict=True)
    trials = Trials(forks, (4, [HINT]))
    trials.run("confirming", [HINT, HINT.as_resample()], 1)
    assert [trial.outcome for trial in trials.of("confirming", HINT)] == ["passed"]
    assert (trials.resumed, trials.fresh, trials.cost.calls) == (2, 0, 5)
    assert [candidate.intervention for candidate in GUIDE.shortlist(forks).candidates] == [HINT]
