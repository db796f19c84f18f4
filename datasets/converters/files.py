"""Reading a benchmark's records, and writing the tasks made of them."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from symrepl._base.errors import SymreplError
from symrepl._formats.records import Damage, read_records, read_text
from symrepl._formats.tasks import Mistake, Task, refuse
from symrepl._formats.values import word

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Id = Annotated[Text, BeforeValidator(word)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: Id


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Conversion:
    tasks: tuple[Task, ...]
    left_out: tuple[str, ...]
    """The reason, for each record that became no task."""

    @property
    def omissions(self) -> list[str]:
        return [f"Left out {count}: {reason}." for reason, count in Counter(self.left_out).most_common()]


def read_benchmark(path: Path, shape: type[R], benchmark: str, numbered: bool = False) -> list[R]:
    """Every record, or an error that names the lines to mend. With `numbered`, the line is a record's id."""
    records: list[R] = []
    lines: dict[str, int] = {}
    mistakes: list[Mistake] = []
    for found in read_records(read_text(path)):
        if isinstance(found, Damage):
            mistakes.append((found.line, found.problem))
            continue
        try:
            is_unnamed = numbered and isinstance(found.value, dict)
            record = shape.model_validate({"id": found.line, **found.value} if is_unnamed else found.value)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            cause = f"`{field}`: {first['msg']}" if field else "it must be an object"
            mistakes.append((found.line, f"not a task of {benchmark} ({cause}). Mend or remove it."))
            continue
        if record.id in lines:
            mistakes.append((found.line, f"the id {record.id!r} is already used on line {lines[record.id]}."))
        lines.setdefault(record.id, found.line)
        records.append(record)
    refuse(path, mistakes)
    if not records:
        raise SymreplError(f"{path} is empty. Give a file of {benchmark}'s tasks, as JSON or JSON Lines.")
    return records


def write_tasks(conversion: Conversion, out: Path, source: Path) -> None:
    if not conversion.tasks:
        raise SymreplError("\n".join([f"{source} holds no task that can be run and checked.", *conversion.omissions]))
    if out.exists() and out.samefile(source):
        raise SymreplError(f"--out names the benchmark's own file, {source}. Give another path.")
    tasks = ({"id": task.id, "input": task.input, "expected": task.expected} for task in conversion.tasks)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("".join(f"{json.dumps(task, ensure_ascii=False)}\n" for task in tasks), encoding="utf-8")
    except OSError as error:
        raise SymreplError(f"{out} cannot be written ({error.strerror}). Give --out another path.") from None
