import gzip
import json

import pytest

from support.planted import Planted, planted
from support.stored import everything_stored
from symrepl import SymreplError, load_all
from symrepl._formats import blocks
from symrepl._insights import insights, store
from symrepl._insights.corpus import Corpus
from symrepl._insights.store import Reading


def read(*paths):
    counts, errors = [], []
    return Corpus(paths, Reading(on_read=counts.append, on_error=errors.append)), sum(counts), list(map(str, errors))


def test_only_what_is_new_is_read(project, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    records, file = planted(runs=31, brief=True).records, project.folder / "runs.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in records[:30]))
    assert [read(project.folder)[1] for _ in range(2)] == [30, 0]
    with file.open("a") as lines:
        lines.write("{oops\n" + json.dumps(records[30] | {"id": "run-0"}) + "\n")
    corpus, fresh, (error,) = read(project.folder)
    assert 1 <= fresh < 10
    assert "runs.jsonl, line 31" in error
    assert read(file)[1:] == (0, [error])
    assert corpus.runs["id"].to_list() == [trace.id for trace in load_all(file, on_error=print)]
    assert corpus.runs["id"][-1] == "run-0#2"
    assert corpus.folder.stat().st_mode & 0o077 == 0


def test_a_run_in_two_exports_counts_once_but_not_in_two_versions(project):
    records = planted(runs=4, brief=True).records
    unnamed = {"messages": records[0]["messages"]}
    old = Planted([*records, unnamed], {}, set()).write(project.folder / "old.jsonl")
    new = Planted([*records[:2], records[3] | {"id": "run-2"}, unnamed], {}, set()).write(project.folder / "new.jsonl")
    corpus = read(old, new)[0]
    assert (len(corpus), corpus.copies) == (7, 2)
    assert insights([], compare=(str(old), str(new))).comparison.traces == (5, 4)


def test_a_new_release_or_a_damaged_index_reads_all_again(project, monkeypatch):
    file = planted(runs=3, brief=True).write(project.folder / "runs.jsonl")
    (read(file)[0].folder / "index.json").write_text("")
    assert read(file)[1] == 3
    monkeypatch.setattr(store, "_release", lambda: "next")
    corpus, fresh, _ = read(file)
    assert (fresh, len(list(corpus.folder.glob("shard-*")))) == (3, 1)


def test_a_new_redaction_pattern_clears_its_matches_out_of_all_that_was_read(project, monkeypatch):
    named, other = (planted(runs=12, brief=True).write(project.folder / name) for name in ("a.jsonl", "b.jsonl"))
    folder = read(named, other)[0].folder
    assert "voucher" in str(read(named)[0].schema)
    project.write("[tool.symrepl.redact]\nmode = 'voucher'", "pyproject.toml")
    assert "voucher" not in str(read(named)[0].schema)
    assert "voucher" not in everything_stored(folder)
    assert read(named)[1] == 0

    monkeypatch.setattr(store, "map_items", lambda function, items, workers, ray: () if ray else map(function, items))
    assert len(Corpus([other], Reading(ray="a cluster, which lacks the patterns"))) == 12


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_lines_may_pass_the_limit_on_size(project, monkeypatch, pack):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(blocks, "MAX_BYTES", 4000)
    file = planted(runs=20, brief=True).write(project.folder / "runs.jsonl")
    file.write_bytes(pack(file.read_bytes()))
    assert len(list(load_all(file))) == len(read(file)[0]) == 20


@pytest.mark.parametrize("predicate", ["", "refund", "[]", "{", "said:?", '{"fact": "call:a", "x": 1}', "code"])
def test_a_bad_predicate_is_refused_with_an_example(project, predicate):
    with pytest.raises(SymreplError, match=r"Cannot use the predicate.*call:refund"):
        insights([project.folder], count=predicate)


def test_the_command_prints_keeps_and_writes_its_report(project):
    planted(["argument"], runs=60, repeats=1, strength=1, brief=True).write(project.folder / "runs.jsonl")
    ran = project.cli("insights", "runs.jsonl", "--out", "report.md")
    assert ran.returncode == 0
    assert "1. Calls `refund` with `mode` = voucher  confirmed" in ran.stdout
    assert "### 1. Calls `refund`" in (project.folder / "report.md").read_text()
    (kept,) = (project.folder / ".symrepl/bundles/analyses/reports").iterdir()
    report = json.loads(kept.read_text())
    assert report["traces"] == 60
    assert {"title", "verdict", "traces", "evidence", "steps", "hint", "predicate"} <= set(report["findings"][0])
    project.write("My notes.", "notes.md")
    assert project.cli("insights", "runs.jsonl", "--out", "notes.md").returncode == 2
    assert (project.folder / "notes.md").read_text() == "My notes."
