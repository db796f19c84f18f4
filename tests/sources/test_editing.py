import json
import subprocess

import pytest
import yaml

from symrepl._base.errors import SymreplError
from symrepl._project.sources import Edit, Sources, add_sentence, replace_span

PROMPT = "You are the clerk of a small shop. Refunds take 30 days."
AWKWARD = """Say: "it's done" # or \\n not."""


def located(folder, name, content):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    sources = Sources(folder)
    location = sources.locate(PROMPT)[0]
    return sources.files[name], location.start, location.end


def run_python(text):
    names = {}
    exec(text, names)
    return names


@pytest.mark.parametrize(
    ("name", "content", "load"),
    [
        ("a.py", f'p = "{PROMPT}"', run_python),
        ("a.py", f"p = f'{PROMPT}'", run_python),
        ("a.py", f'p = """\n{PROMPT}\n"""', run_python),
        ("a.py", f'p = ("{PROMPT[:20]}"\n  "{PROMPT[20:]}")', run_python),
        ("a.json", json.dumps({"p": PROMPT, "q": 1}), json.loads),
        ("a.yaml", f"p: {PROMPT}\nq: 1\n", yaml.safe_load),
        ("a.yaml", f"p: '{PROMPT}'\n", yaml.safe_load),
        ("a.yaml", f'p: "{PROMPT}"\n', yaml.safe_load),
        ("a.yaml", f"p: |\n  {PROMPT}\nq: 1\n", yaml.safe_load),
    ],
)
def test_an_added_sentence_stays_inside_its_string(tmp_path, name, content, load):
    edit = add_sentence(*located(tmp_path, name, content), AWKWARD)
    assert load(edit.after.decode())["p"].strip() == f"{PROMPT} {AWKWARD}"


def test_a_sentence_goes_before_a_closing_field(tmp_path):
    edit = add_sentence(*located(tmp_path, "a.md", f"{PROMPT}\n\nQuestion: {{question}}\n"), "Be brief.")
    assert edit.after.decode() == f"{PROMPT}\nBe brief.\n\nQuestion: {{question}}\n"


def shortened(file, start, end):
    at = file.text.index("30", start, end)
    return replace_span(file, at, at + 2, "14")


def test_a_file_that_does_not_parse_is_named_as_such(tmp_path):
    with pytest.raises(SymreplError, match="does not parse as json"):
        shortened(*located(tmp_path, "a.json", f'["{PROMPT}",]'))


def test_a_template_gets_no_new_field(tmp_path):
    with pytest.raises(SymreplError, match="template"):
        add_sentence(*located(tmp_path, "a.py", f'p = "{PROMPT} {{question}}"'), "Answer as {secret}.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", ""])
def test_git_applies_the_diff_and_the_bytes_around_it_stay(tmp_path, encoding, ending):
    page = f"# Café crème à la française\r\n\r\n{PROMPT}{ending}"
    edit = shortened(*located(tmp_path, "my page.md", page.encode(encoding)))
    subprocess.run(["git", "apply"], input=edit.diff.encode(), cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "my page.md").read_bytes() == page.replace("30", "14").encode(encoding)


def test_git_creates_and_deletes_from_a_folder_inside_a_repository(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    file, *_ = located(tmp_path / "kb", "old.md", PROMPT)
    diff = Edit("old.md", file.data, None).diff + Edit("new/page.md", None, b"New.\n").diff
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path / "kb", check=True)
    assert [path.name for path in (tmp_path / "kb").rglob("*.md")] == ["page.md"]


def test_a_file_that_changed_meanwhile_is_not_overwritten(tmp_path):
    edit = shortened(*located(tmp_path, "a.md", PROMPT))
    (tmp_path / "a.md").write_text("Mine.")
    with pytest.raises(SymreplError, match="has changed"):
        edit.apply(tmp_path)
    assert (tmp_path / "a.md").read_text() == "Mine."
