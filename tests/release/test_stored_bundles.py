"""Each kind of bundle that 0.2.0 wrote opens whole and replays. `traces.jsonl` is what that release read in them."""

import json
import shutil
from pathlib import Path

import pytest

import symrepl
from support.stored import text_of
from symrepl._bundle.reader import read_bundle
from symrepl._cli.export import export
from symrepl._export.scrub import Rules, scrub
from symrepl._fork.code import Code
from symrepl._runner.trust import trust

STORED = Path(__file__).with_name("stored") / "0.2.0"
TRACES = [json.loads(line) for line in (STORED / "traces.jsonl").read_text().splitlines()]
PLANTED = "Pl4nted"


@pytest.fixture
def shop(project, monkeypatch):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"http://127.0.0.1:8765/services/T1/{PLANTED}0hook")
    for bundle in project.folder.glob("*.symrepl"):
        trust(read_bundle(bundle))
    return project


@pytest.mark.parametrize("then", TRACES, ids=lambda then: then["file"])
def test_a_bundle_reads_as_it_did(then):
    now = symrepl.load(STORED / then["file"])
    steps = [[step.kind, step.name, step.origin, step.hint, step.input, step.text] for step in now.steps]
    assert (now.id, now.outcome, now.reason, list(now.tags), now.result, now.parent and now.parent.id, steps) == tuple(
        then[name] for name in ("id", "outcome", "reason", "tags", "result", "parent", "steps")
    )


def test_an_export_reads_back_less_its_secrets():
    back, run = (symrepl.load(STORED / name).steps for name in ("chat.jsonl", "run.symrepl"))
    assert [(step.name, step.usage) for step in back] == [(step.name, step.usage) for step in run]
    assert (back[-1].text, PLANTED in back[0].text) == (run[-1].text, False)


def test_bundles_with_secrets_in_clear_and_values_without_their_classes_replay(shop):
    assert all(PLANTED in text_of(shop.folder / then["file"]) for then in TRACES)
    replays = shop.cli("replay", *(then["file"] for then in TRACES), "--json").objects
    assert [(each["status"], each["divergence"]) for each in replays] == [("reproduced", None)] * len(TRACES)


def test_their_scrubbed_copies_hold_no_secret_and_replay_without_the_variable(shop):
    bundles = [read_bundle(shop.folder / name) for name in ("run.symrepl", "script.symrepl")]
    for copy in scrub(bundles, shop.folder / "copies", Rules(), Code()):
        assert (copy.replays, copy.divergence, copy.removed["secrets"] > 5) == (True, None, True)
        assert PLANTED not in text_of(copy.out)
        assert "A17" in text_of(copy.out)
    assert shop.cli("replay", "copies", env={"SLACK_WEBHOOK_URL": None}).returncode == 0


@pytest.mark.parametrize("form", ["otlp", "chat", "atif", "csv"])
def test_their_exports_hold_no_secret(tmp_path, form):
    assert export([STORED / "run.symrepl"], form, tmp_path / "out", None, as_object=False) == 0
    assert "host=db password=__redacted_" in text_of(tmp_path / "out")
    assert PLANTED not in text_of(tmp_path / "out")
