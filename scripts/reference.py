"""Writes the manual's reference pages from the code: `make reference`. A test fails while they are stale."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
import runpy
import textwrap
import typing
from collections import Counter
from itertools import pairwise
from pathlib import Path

from typer.main import get_command

from symrepl._base.settings import Settings
from symrepl._cli.app import app

ROOT = Path(__file__).parents[1]
SURFACE = runpy.run_path(str(ROOT / "tests/release/test_surface.py"))
NOTICE = "<!-- Generated from the code by `make reference`. -->"
# An option that this many commands have alike is explained once.
SHARED_BY = 6


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(prose(cell) for cell in line)} |" for line in lines)


def prose(text):
    return " ".join((text or "").split()).replace("|", "/").replace("<", "&lt;")


def docstring(value):
    text = inspect.cleandoc(value.__doc__ or "")
    return "" if text.startswith(f"{value.__name__}(") else text  # A dataclass makes one up.


def field_docstrings(kind):
    found = {}
    for owner in (each for each in reversed(kind.__mro__) if each.__module__.startswith("symrepl")):
        for field, after in pairwise(ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = after.value.value
    return found


def option_row(option):
    flags = [flag for flag in (*option.opts, *option.secondary_opts) if flag.startswith("-")]
    name = " ".join([", ".join(flags), option.metavar or ""]).strip() or option.name.upper()
    choices = ", ".join(f"`{choice}`" for choice in option.type_descriptor.choices or ())
    is_shown = type(option.default) in (int, float, str) and option.default != ""
    meaning = f"{getattr(option, 'help', None) or ''} {f'One of {choices}.' if choices else ''}"
    return f"`{name}`", "required" if option.required else f"`{option.default}`" if is_shown else "", meaning


def commands():
    found = dict(get_command(app).commands)
    found |= {f"eval {name}": command for name, command in found.pop("eval").commands.items()}
    rows = {name: [option_row(option) for option in command.params] for name, command in found.items()}
    counts = Counter(row for each in rows.values() for row in each if row[0].startswith("`-"))
    shared, head = [row for row, count in counts.items() if count >= SHARED_BY], ("Option", "Default", "Meaning")
    yield "# Commands\n\nSee also [exit statuses](conventions.md), [settings](settings.md) and [JSON](json.md)."
    yield f"## The limits\n\nThese, and other options that many commands share:\n\n{table(head, shared)}"
    for name, command in found.items():
        summary, _, example = command.help.partition("\b")
        yield f"## {name}\n\n{prose(summary)}\n\n`{example.strip()}`"
        if own := [row for row in rows[name] if row not in shared]:
            yield table(head, own)
        if common := [row[0] for row in rows[name] if row in shared]:
            yield f"[Shared options](#the-limits): {', '.join(common)}."


def signature(function):
    bare = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))


def python():
    yield (
        "# Python\n\nThese names are public; a module whose name begins with `_` is not. The functions block, "
        "work inside a running event loop, and raise `SymreplError` where a command would exit with 2. "
        "Results are frozen, and have [the JSON's fields](json.md) as attributes."
    )
    for module in map(importlib.import_module, SURFACE["MODULES"]):
        yield f"## {module.__name__}"
        for name in module.__all__:
            value = getattr(module, name)
            is_own = getattr(value, "__module__", "").startswith("symrepl") and hasattr(value, "__name__")
            call = signature(value) if inspect.isfunction(value) else ""
            if is_own and dataclasses.is_dataclass(value):
                call = f"({', '.join(field.name for field in dataclasses.fields(value))})"
            yield f"**`{name}{call}`**  \n{prose(docstring(value)) if is_own else ''}".strip()


def settings():
    yield "# Settings\n\nThese stand under `[tool.symrepl]` in the nearest `pyproject.toml`. A variable wins."
    meanings = field_docstrings(Settings)
    yield table(
        ("Setting", "Meaning"), [(f"`{each.name}`", meanings[each.name]) for each in dataclasses.fields(Settings)]
    )
    yield "`SYMREPL_COMMIT` names the commit to record, where deployed code has no `.git`."


def parts_of(hint):
    """The dataclasses and the literal texts in a type."""
    if dataclasses.is_dataclass(hint) or isinstance(hint, str):
        yield hint
    for argument in typing.get_args(hint):
        yield from parts_of(argument)


def json():
    yield "# JSON\n\nWhat `--json` prints. [Conventions](conventions.md#json) has the other commands."
    anchors, waiting = {}, []

    def link(kind):
        if kind not in anchors:
            namesakes = sum(each.__name__ == kind.__name__ for each in anchors)
            anchors[kind] = kind.__name__ + (f"-{namesakes + 1}" if namesakes else "")
            waiting.append(kind)
        return f"[{anchors[kind]}](#{anchors[kind].lower()})"

    results = SURFACE["RESULTS"].items()
    yield table(("Command", "Prints"), [(f"`{name}`", link(pkgutil.resolve_name(kind))) for name, kind in results])
    for kind in waiting:
        hints, meanings = typing.get_type_hints(kind, localns={"LockIn": SURFACE["LockIn"]}), field_docstrings(kind)
        rows = [
            (
                f"`{field.name}`",
                ", ".join(f"`{part}`" if isinstance(part, str) else link(part) for part in parts_of(hints[field.name])),
                meanings.get(field.name),
            )
            for field in dataclasses.fields(kind)
        ]
        yield f"## {anchors[kind]}\n\n{prose(docstring(kind))}".strip()
        if plain := [name for name, holds, meaning in rows if not (holds or meaning)]:
            yield f"Fields: {', '.join(plain)}."
        if explained := [row for row in rows if any(row[1:])]:
            yield table(("Field", "Holds", "Meaning"), explained)


def pages():
    makers = {"reference": commands, "python": python, "settings": settings, "json": json}
    return {ROOT / f"docs/{name}.md": "\n\n".join([*make(), NOTICE]) + "\n" for name, make in makers.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
