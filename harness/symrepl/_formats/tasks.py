"""Task files: JSON Lines, JSON or CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._trace import Json

_EXAMPLE = '{"id": "t1", "input": {"question": "…"}, "expected": "42"}'
_OWN_FIELDS = ("id", "input", "expected")
_DELIMITERS = ",;\t|"
_CODE_FENCE = re.compile(r"\A\ufeff?```\w*|^```\s*\Z", re.MULTILINE)
_MAX_NAMED = 10
_MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class Task:
    """One input for a function, and perhaps the answer that it should give."""

    id: str
    input: Json
    """The function's keyword arguments, or its one argument."""
    expected: Json = None
    line: int = 0
    flat: bool = False
    """The record had no `input`, so this holds its other fields, of which the function takes those that it names."""


Mistake = tuple[int, str]
"""A line, and what is wrong on it."""


def read_tasks(path: Path) -> tuple[Task, ...]:
    """Every task, or an error that names the lines to mend."""
    from symrepl._formats.records import read_text  # A worker has no use for the formats.

    text = _CODE_FENCE.sub("", read_text(path))
    is_json = re.match(r"[\s\ufeff\x1e]*[\[{]", text) or {".json", ".jsonl"} & set(path.suffixes)
    tasks: dict[str, Task] = {}
    mistakes: list[Mistake] = []
    for line, record in (_json_records if is_json else _csv_records)(text, mistakes):
        try:
            task = _task(record, line, position=len(tasks) + 1)
        except SymreplError as error:
            mistakes.append((line, str(error)))
            continue
        if (first := tasks.setdefault(task.id, task)) is not task:
            mistakes.append((line, f"the id {task.id!r} is already used on line {first.line}. Give each task its own."))
    refuse(path, mistakes)
    if not tasks:
        raise SymreplError(f"{path} holds no task. Write one a line, such as {_EXAMPLE}, or a CSV with those columns.")
    return tuple(tasks.values())


def refuse(source: Path | str, mistakes: Sequence[Mistake]) -> None:
    """Raise one error for all the mistakes, if there is any."""
    lines = [f"{source}, line {line}: {problem}" for line, problem in sorted(mistakes)[:_MAX_NAMED]]
    if len(mistakes) > _MAX_NAMED:
        lines.append(f"… and {len(mistakes) - _MAX_NAMED:,} more.")
    if lines:
        raise SymreplError("\n".join(lines))


def _task(record: Json, line: int, position: int) -> Task:
    from symrepl._formats.values import word

    if not isinstance(record, dict):
        raise SymreplError(f"a task is an object, such as {_EXAMPLE}.")
    own = {name: value for key, value in record.items() if (name := key.strip().lower()) in _OWN_FIELDS}
    name = unicodedata.normalize("NFC", word(own["id"])) if "id" in own else str(position)
    if not name:
        raise SymreplError("the id must be text or a number, and not empty.")
    if "input" in own:
        return Task(name, own["input"], own.get("expected"), line)
    others = {key.removeprefix("input."): value for key, value in record.items() if key.strip().lower() not in own}
    return Task(name, others, own.get("expected"), line, flat=True)


def _json_records(text: str, mistakes: list[Mistake]) -> Iterator[tuple[int, Json]]:
    from symrepl._formats.records import Damage, read_records

    for record in read_records(text):
        if isinstance(record, Damage):
            mistakes.append((record.line, record.problem))
        elif isinstance(record.value, dict) and "input" not in record.value and _wraps_tasks(record.value):
            yield from _wrapped(text)
        else:
            yield record.line, record.value


def _wraps_tasks(record: Mapping[str, Json]) -> bool:
    return "id" not in record and isinstance(record.get("tasks"), list)


def _wrapped(text: str) -> Iterator[tuple[int, Json]]:
    """The tasks of `{"tasks": […]}`, each with its own line."""
    from symrepl._formats.records import Record, read_records
    from symrepl._formats.values import DECODER

    for key in re.finditer(r'"tasks"\s*:\s*(?=\[)', text):
        end = DECODER.raw_decode(text, key.end())[1]
        found = read_records("\n" * text.count("\n", 0, key.end()) + text[key.end() : end])
        yield from ((record.line, record.value) for record in found if isinstance(record, Record))
        return


def _csv_records(text: str, mistakes: list[Mistake]) -> Iterator[tuple[int, Json]]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    skipped, delimiter = _header(text)
    lines = io.StringIO(text.rstrip("\x1a"), newline=None).readlines()[skipped:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        names = [name.strip() for name in next(reader, [])]
        if twice := next((name for name in names if name and names.count(name) > 1), None):
            mistakes.append((line, f"the column {twice!r} is there twice."))
        line = skipped + reader.line_num + 1
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                mistakes.append((line, f"more cells than columns. Put a value with {delimiter!r} in double quotes."))
            elif any(cells) and cells != names:
                yield line, _fields(names, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        mistakes.append((line, f'not valid CSV ({error}). Close each quoted value, and write " inside it as "".'))


def _header(text: str) -> tuple[int, str]:
    """How many lines stand above the header, such as a title, and what separates its columns."""
    lines = io.StringIO(text, newline=None).readlines()[:_MAX_TITLE_ROWS]
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if any(cell.strip().strip('"').lower() in _OWN_FIELDS for cell in line.split(delimiter)):
                return number, delimiter
    number, line = next(((number, line) for number, line in enumerate(lines) if line.strip()), (0, ""))
    return number, max(_DELIMITERS, key=line.count)


def _fields(names: Sequence[str], cells: Sequence[str]) -> dict[str, Json]:
    """An empty cell gives no value. `input` and `expected` may spell JSON objects and lists."""
    from symrepl._formats.values import parsed

    fields: dict[str, Json] = {name: "" for name in names if name.lower() == "id"}
    for name, cell in zip(names, cells, strict=False):
        if name and cell:
            fields[name] = parsed(cell) if name.lower() in ("input", "expected") and cell[0] in "{[" else cell
    return fields
