import json
import textwrap

import pytest

from symrepl._base.errors import SymreplError
from symrepl._project.sources import Sources

RETURNS = "You may return any item within 30 days of delivery. Sale items are final and cannot be returned."
PAGE = f"# Returns\n\nRead this first.\n\n{textwrap.fill(RETURNS, 40)}\n\nWrite to us if a parcel is lost on its way.\n"


def indexed(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Sources(folder)


def places(sources, text):
    return [(each.path, each.first_line, sources.files[each.path].line_at(each.end)) for each in sources.locate(text)]


@pytest.mark.parametrize(
    "seen",
    [RETURNS, RETURNS.upper(), json.dumps({"hits": [textwrap.fill(RETURNS, 25)]}), RETURNS.replace("30", "ninety")],
)
def test_a_chunk_is_found_however_it_was_wrapped(tmp_path, seen):
    sources = indexed(tmp_path, {"kb/returns.md": PAGE, "kb/other.md": "You may return to this page at any time."})
    assert places(sources, seen) == [("kb/returns.md", 5, 7)]


def test_a_template_is_found_in_python_strings_but_not_in_comments(tmp_path):
    code = (
        '# You are the clerk of the shop\nP = (\n  f"You are the clerk of {shop.name}.\\n"\n  "Be brief and kind."\n)'
    )
    sources = indexed(tmp_path, {"agent.py": code})
    assert places(sources, "You are the clerk of Nine Oaks.\nBe brief and kind.") == [("agent.py", 3, 4)]


def test_each_part_of_a_joined_prompt_is_found(tmp_path):
    role, skill = "Réponds toujours en français, très poliment.", "Ask for the order number before any refund."
    sources = indexed(tmp_path, {"a.json": json.dumps({"role": role}), "b.yaml": f"name: x\ntext: >\n  {skill}\n"})
    assert places(sources, f"{role}\n\n{skill}") == [("b.yaml", 3, 3), ("a.json", 1, 1)]


def test_copies_are_all_named_and_a_near_copy_is_not(tmp_path):
    sources = indexed(tmp_path, {"a.md": RETURNS, "b.md": RETURNS, "c.md": RETURNS.replace("30", "14")})
    assert [each.path for each in sources.locate(RETURNS)] == ["a.md", "b.md"]


def test_a_page_is_told_from_many_of_the_same_template(tmp_path):
    pages = {f"{n}.md": f"The warranty of the model K{n} lasts two years from the day of sale." for n in range(60)}
    assert places(indexed(tmp_path, pages), pages["41.md"]) == [("41.md", 1, 1)]


def test_what_cannot_be_read_is_named_and_environments_are_passed_over(tmp_path):
    (tmp_path / "secret.md").write_text(RETURNS)
    (tmp_path / "s").mkdir()
    (tmp_path / "s/out.md").symlink_to(tmp_path / "secret.md")
    (tmp_path / "s/up").symlink_to(tmp_path)
    files = {"env/pyvenv.cfg": "", "env/a.md": RETURNS, ".git/a.md": RETURNS, "b.txt": b"\0\1\2", "c.pdf": "%PDF"}
    sources = indexed(tmp_path / "s", files)
    assert sources.locate(RETURNS) == ()
    assert {each.path: each.reason for each in sources.skipped} == {
        "b.txt": "binary",
        "c.pdf": "not Markdown, text, YAML, JSON or Python",
        "out.md": "a link that leaves the folder",
        "up": "a link that leaves the folder",
    }


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(SymreplError, match="nowhere does not exist"):
        Sources(tmp_path / "nowhere")
