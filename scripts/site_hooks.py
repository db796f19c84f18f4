"""MkDocs hooks: the README is the site's front page, and a link into the repository is checked and becomes text."""

import logging
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
FROM_THE_ROOT = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}


def on_files(files, config):
    for page, source in FROM_THE_ROOT.items():
        text = re.sub(r"\]\((?!https?:|#)", "](../", (ROOT / source).read_text()).replace("](../docs/", "](")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    def replace(link):
        text, path = link.groups()
        if not (ROOT / path).exists():
            logging.getLogger("mkdocs").warning("%s links to %s, which does not exist.", page.file.src_uri, path)
        return next((f"[{text}]({name})" for name, source in FROM_THE_ROOT.items() if source == path), text)

    return re.sub(r"\[([^\]]+)\]\(\.\./([^)]+)\)", replace, markdown)
