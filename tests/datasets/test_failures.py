from typing import get_args

import pytest

import symrepl
from support.task_suite import DATASETS, TASKS, json_lines
from symrepl._bundle.reader import read_bundle
from symrepl._diagnose.symptoms.symptom import Category
from symrepl._engine.record.expected import gives

LABELS = json_lines("failures/labels.jsonl")


def bundle_of(run):
    return DATASETS / "failures" / run["split"] / run["framework"] / f"{run['task_id']}.symrepl"


@pytest.fixture(scope="module")
def labelled():
    return [(label, symrepl.load(bundle_of(label))) for label in LABELS]


def test_every_failed_run_is_kept_and_labelled_once():
    failed = [run for run in json_lines("failures/runs.jsonl") if run["outcome"] == "failed"]
    kept = sorted((DATASETS / "failures").rglob("*.symrepl"))
    assert sorted(map(bundle_of, LABELS)) == sorted(map(bundle_of, failed)) == kept
    splits = {task["id"]: task["split"] for task in json_lines("suite/tasks.jsonl")}
    assert all(label["split"] == splits[label["task_id"]] for label in LABELS)


def test_every_quote_is_in_its_step(labelled):
    for label, trace in labelled:
        step = trace.steps[label["step"]]
        assert (trace.id, step.kind, label["labeller"]) == (label["id"], "model", "model")
        assert label["evidence"], label
        assert label["evidence"] in step.output, label
        assert label["category"] in get_args(Category)
        assert set(label["also"]) <= set(get_args(Category)) - {label["category"]}


def test_every_bundle_is_a_failure_at_today_s_task(labelled):
    for label, trace in labelled:
        task, header = TASKS[label["task_id"]], read_bundle(bundle_of(label)).header
        assert (trace.outcome, header.kwargs, header.expected) == ("failed", task.input, task.expected)
        assert not gives(trace.result, task.expected)
