import re
import runpy

from support.manual import PAGES, ROOT


def test_the_reference_is_what_the_code_gives():
    pages = runpy.run_path(str(ROOT / "scripts/reference.py"))["pages"]()
    assert [page.name for page, text in pages.items() if page.read_text() != text] == [], "Run `make reference`."


def test_the_reference_has_each_option_that_was_released():
    text = (ROOT / "docs/reference.md").read_text()
    sections = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL))
    released = re.findall(
        r"(?m)^command symrepl ([a-z ]+) (-[a-z-]+)$", (ROOT / "tests/release/surface.txt").read_text()
    )
    assert released
    assert [(name, flag) for name, flag in released if not re.search(rf"[` ]{flag}[`, ]", sections[name])] == []


def test_each_page_that_the_source_names_exists():
    sources = [file for folder in ("harness", "adapters", "benchmarks") for file in (ROOT / folder).rglob("*.py")]
    named = {name for file in sources for name in re.findall(r"docs/([a-z-]+\.md)", file.read_text())}
    assert named
    assert named <= {page.name for page in PAGES}
