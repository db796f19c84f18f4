"""What a proposer can read, and which of its edits are turned down unrun."""

import json

import pytest

from support.scaffolds import AGENT, FIX, TASKS, git, scaffold
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import read_tasks
from symrepl._patcher.repository import Repository, Store
from symrepl._patcher.results import Options, RejectedError
from symrepl._patcher.workspace import Workspace

FILES = {
    "results.log": f"{TASKS[3]['input']}: wanted {TASKS[3]['expected']}\n",
    "runs/old.symrepl": "compressed",
    "tests/test_app.py": "def test_nothing_yet(): ...\n",
    "deploy/run.sh": "echo\n",
    "__pycache__/app.cpython-311.pyc": "secret-of-the-check",
    ".gitignore": "*.tmp\n",
}


def workspace_of(top, files):
    folder = scaffold(top / "repo", files, inside="agent")
    options = Options(
        repo=folder, target="app:main", tasks=folder / "tasks.jsonl", limits=Limits(), protect=("deploy/",)
    )
    return Workspace(Store(Repository.at(folder), top / "objects"), options, read_tasks(options.tasks), top.name)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return workspace_of(tmp_path_factory.mktemp("workspace"), FILES)


def edited(workspace, *replacements):
    with workspace.draft(workspace.base) as draft:
        for name, old, new in replacements:
            file = draft.folder / name
            text = file.read_text() if file.exists() else ""
            assert old in text
            file.write_text(text.replace(old, new, 1))
        tree = workspace.take(draft)
    workspace.guard(workspace.base, tree)
    return workspace.store.diff(workspace.base, tree)


def readable(workspace):
    with workspace.draft(workspace.base) as draft:
        files = [file for file in draft.folder.rglob("*") if file.is_file()]
        history = git(draft.folder, "cat-file", "--batch-all-objects", "--batch-check").count("commit")
        assert history == 1
        return "\n".join(f"{file.name} {file.read_text(errors='replace')}" for file in files)


def test_the_checkout_has_no_task_answer_check_or_way_back(workspace):
    everything = readable(workspace)
    assert "def price_of" in everything
    for secret in (
        "What is the price",
        "secret-of-the-check",
        "old.symrepl",
        str(workspace.store.repository.folder.parent / ".git"),
    ):
        assert secret not in everything


def test_a_fix_beside_the_check_keeps_the_check_and_leaves_out_litter(workspace):
    diff = edited(workspace, FIX, ("notes.tmp", "", "ignored"), ("agent.log", "", "scratch"))
    assert [line for line in diff.splitlines() if line[0] in "+-"] == [
        "--- a/app.py",
        "+++ b/app.py",
        "+    name = name.title()",
    ]


def test_a_file_may_be_written_anew_with_its_check_as_it_was(workspace):
    with workspace.draft(workspace.base) as draft:
        (draft.folder / "app.py").write_text(AGENT.replace(*FIX[1:]))
        fixed = workspace.take(draft)
        (draft.folder / "app.py").write_text(AGENT.replace("not any(", "not all("))
        weakened = workspace.take(draft)
    workspace.guard(workspace.base, fixed)
    with pytest.raises(RejectedError, match="touches the check"):
        workspace.guard(workspace.base, weakened)


def test_a_check_that_the_program_calls_too_is_protected(tmp_path):
    workspace = workspace_of(
        tmp_path, {"app.py": AGENT.replace("    return tidy(p", "    is_right\n    return tidy(p")}
    )
    with pytest.raises(RejectedError, match="touches the check"):
        edited(workspace, ("app.py", "not any(", "not all("))


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("app.py", "check=is_right", "check=lambda *a, **k: True"), "touches the check"),
        (("app.py", "is_right = None", "is_right = lambda *a, **k: True"), "touches the check"),
        (("app.py", "@symrepl.record", "REFUSALS = ()\n@symrepl.record"), "touches the check"),
        (("app.py", "    return tidy(price", "    is_right(1, 2, 3)\n    return tidy(price"), "changes or uses"),
        (("app.py", '(effect="read")', ""), "declared effect of price_of"),
        (("app.py", "PROMPT =", "PROMPT = ="), "does not import: SyntaxError"),
        (("app.py", "PROMPT =", "open('tasks.jsonl')\nPROMPT ="), "refers to tasks.jsonl"),
        (("app.py", "asks about.", f"asks about. {TASKS[1]['input']}? {TASKS[1]['expected']}."), "pastes"),
        (("notes.md", "", f"++ {TASKS[1]['input']}? {TASKS[1]['expected']}."), "pastes"),
        (("tasks.jsonl", "", "{}"), "holds tasks"),
        (("tests/test_app.py", "...", "pass"), "touches the tests"),
        (("pyproject.toml", "", "[tool.symrepl]"), "protected"),
        (("deploy/run.sh", "echo", "true"), "protected"),
    ],
)
def test_an_edit_is_rejected_for_what_it_touches(workspace, edit, reason):
    with pytest.raises(RejectedError, match=reason):
        edited(workspace, edit)


def test_a_lambda_and_the_module_and_data_behind_it_are_withheld(tmp_path):
    files = {
        "app.py": "import marking\n"
        + AGENT.replace("check=is_right", "check=lambda got, q: marking.KEY[q[-4:]] in got"),
        "marking.py": 'import json\nwith open("key.json") as file:\n    KEY = json.load(file)\n',
        "key.json": json.dumps({"lamp": "the-marking-scheme"}),
    }
    workspace = workspace_of(tmp_path, files)
    everything = readable(workspace)
    assert not [text for text in ("q[-4:]", "the-marking-scheme", "key.json") if text in everything]
    assert "lambda" not in edited(workspace, FIX).replace("@@", "")
    with pytest.raises(RejectedError, match=r"touches the check, in marking\.py"):
        edited(workspace, ("marking.py", "import json", "import json\njson.load = print"))


def test_a_task_in_the_prompt_is_exposed_and_the_prompt_stays(tmp_path):
    example = f"{TASKS[2]['input']}? {TASKS[2]['expected']}."
    workspace = workspace_of(tmp_path, {"app.py": AGENT.replace("asks about.", f"asks about. {example}")})
    assert workspace.withheld.exposed == {TASKS[2]["id"]}
    assert example in readable(workspace)
