"""Prompts are template files, and other people's text stands in them as data."""

import html
import re

from jinja2 import Environment, PackageLoader, StrictUndefined

_TAGS = ("task", "result", "step", "given", "note")
_OPENS_TAG = re.compile(rf"<(?=[\s/]*(?:{'|'.join(_TAGS)})\b)", re.IGNORECASE)


class Templates:
    """The files in a package's `templates` folder. They can call `fenced`."""

    def __init__(self, package: str | None) -> None:
        loader = PackageLoader(str(package), "templates")
        self._files = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)

    def render(self, name: str, /, **values: object) -> str:
        return self._files.get_template(f"{name}.jinja").render(fenced=fenced, **values).strip()


def fenced(tag: str, text: str, /, *, within: str = "", **attributes: object) -> str:
    """`text` between tags that it can neither close nor imitate. `within` is fenced already, and comes first.

    Only a `<` that would begin one of the tags is escaped, so that code and markup can be quoted as they stand.
    """
    assert tag in _TAGS
    written = "".join(f' {name}="{html.escape(str(value))}"' for name, value in attributes.items() if value != "")
    return "\n".join(filter(None, [f"<{tag}{written}>", within, _OPENS_TAG.sub("&lt;", text), f"</{tag}>"]))
