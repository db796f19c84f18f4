"""What a release stored on its users' disks must open whole in every later one.

`stored/` has a folder for each release that changed what is stored. Add samples, and never change one. The reports come
from toy programs on a scripted model. `unfinished-patch.zip` holds a repository and the state of a patch that was
interrupted before its last scoring; `patch.json` is the report with which that release finished it.
"""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support.scaffolds import git
from symrepl._engine.record.setting import BASE_URL_VARIABLES
from symrepl._fork.limits import Limits
from symrepl._insights import insights
from symrepl._patcher import bench, brief
from symrepl._patcher import patch as patching
from symrepl._patcher.proposers import CommandProposer
from symrepl._patcher.results import Options
from symrepl._patcher.round import Proposal
from symrepl._repair.reports import read_report
from symrepl._store.reports import jsonable
from symrepl._trials.ledger import Ledger
from symrepl._viewer.documents import open_documents

STORED = Path(__file__).with_name("stored")
FIRST = STORED / "0.1.0"
MADE_IN = Path("/tmp/shop")
PROPOSER = "if grep -q 'Rejected so far'; then sed -i 's/ + 1//' app.py; else sed -i 's/+ 1/+ 3/' app.py; fi"


def as_then(now, then):
    """`now`, less the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_then(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def moved_here(file):
    return file.read_text().replace(str(MADE_IN), str(Path.cwd()))


@pytest.fixture
def state(project, tmp_path):
    """The folder of the unfinished patch, in its repository, as if both had been made in the project's folder."""
    shutil.unpack_archive(FIRST / "unfinished-patch.zip", tmp_path)
    git(project.folder, "clone", "-q", tmp_path / "repository.bundle", ".")
    (folder,) = shutil.copytree(tmp_path / "patches", project.folder / ".symrepl/bundles/analyses/patches").iterdir()
    for file in (folder / "unfinished.jsonl", folder / "evidence/analyses/corpus-1/index.json"):
        file.write_text(moved_here(file))
    return folder


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*.json")), ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_the_viewer_is_given_all_of_a_kept_report(project, file):
    kept = json.loads(file.read_text())
    with open_documents([file], pytest.fail) as documents:
        (shown,) = documents.reports.about(documents.catalog)
    assert (shown["kind"], kept.pop("report_version")) == (kept.pop("report"), 1)
    assert as_then(shown["body"], kept) == kept


@pytest.mark.parametrize(("kind", "field"), [("insights", "findings"), ("context", "recommendations")])
def test_repair_takes_its_leads_from_a_kept_report(kind, field):
    (found,) = json.loads((FIRST / f"{kind}.json").read_text())[field]
    leads = read_report(FIRST / f"{kind}.json").leads
    assert {run: (leads[run][0].step, leads[run][0].hint) for run in found["steps"]} == {
        run: (step, found["hint"]) for run, step in found["steps"].items()
    }


def test_an_unfinished_patch_goes_on_and_repeats_no_run(state, monkeypatch):
    design, tasks = patching._design, "tasks.jsonl"
    monkeypatch.setattr(
        patching, "_design", lambda given, *rest: design(replace(given, repo=MADE_IN, tasks=MADE_IN / tasks), *rest)
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for name in BASE_URL_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    options = Options(
        repo=Path(), target="app:double", tasks=Path(tasks), limits=Limits(), trials=1, repairs=0, test="true"
    )
    runs = []

    result = patching.patch(options, CommandProposer(PROPOSER, 60), patching.Progress(on_run=runs.append))

    then = json.loads(moved_here(FIRST / "patch.json"))
    then = {name: then[name] for name in ("branch", "accepted", "rejected", "split", "summary", "finished")}
    assert as_then(jsonable(result), then) == then
    assert len(runs) == result.held_out.tasks
    assert (result.held_out.before, result.held_out.after, len(result.regressions)) == (0, 1, 10)
    assert "+ 1" not in git(Path(), "show", f"{result.branch}:app.py")


def test_what_only_an_unfinished_round_would_read_is_still_read_whole(state):
    kinds = {"evidence": brief.Evidence, "proposal": Proposal, "replay": bench.Replayed}
    lines = map(json.loads, (state / "unfinished.jsonl").read_text().split("\n")[1:])
    entries = {key: value for line in lines for key, value in line.items() if key.partition("/")[0] in kinds}
    ledger = Ledger(state / "unfinished.jsonl")
    now = {key: jsonable(ledger.get(key, kinds[key.partition("/")[0]])) for key in entries}
    assert len(entries) == 14
    assert as_then(now, entries) == entries


def test_insights_works_on_from_a_stored_corpus(state, monkeypatch):
    monkeypatch.setenv("SYMREPL_DIR", str(state / "evidence"))
    report = insights([state / "runs/start-shown", state / "runs/round-2-treated"])
    assert (report.failed, report.passed) == (3, 5)
