"""The manual's pages and their code blocks. A comment on the line before a block says how it is tested:

    (none)                    commands and Python are run; the output under a `$ command` must be what it prints
    <!-- file: NAME -->       it is written to that file, for the blocks that follow
    <!-- from: PATH -->       it quotes that file of the repository
    <!-- run by: PATH -->     that test runs it
    <!-- not run: WHY -->     it cannot run here, so only its options are checked

`<!-- in: NAME -->` anywhere on a page names the folder of `examples/` that it starts in. The default is the demo.
"""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(
    r"^(?:<!-- (file|from|run by|not run): ([^\n]+) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL
)


@dataclass(frozen=True)
class Block:
    mark: str
    argument: str
    language: str
    text: str

    @property
    def commands(self):
        """Each command, with the lines that are shown under it."""
        text = self.text.replace("\\\n", "")
        if self.language == "console":
            return [(lines[0], lines[1:]) for lines in map(str.splitlines, re.split(r"(?m)^\$ ", text)[1:])]
        return [(line, []) for line in text.splitlines() if line] if self.language == "sh" else []


def blocks(page):
    return [Block(*found) for found in _BLOCK.findall(page.read_text())]


def not_printed(shown, printed):
    """The shown lines that are not among the printed ones, in order. `…` stands for any text; spacing is ignored."""
    rest, missing = " ".join(printed.split()), []
    for line in shown:
        if found := re.search(".*?".join(re.escape(part) for part in " ".join(line.split()).split("…")), rest):
            rest = rest[found.end() :]
        else:
            missing.append(line)
    return missing
