"""GSM8K's word problems as tasks."""

from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from converters.files import Conversion, Record, Text, read_benchmark
from symrepl._formats.tasks import Task


class Problem(Record):
    """A question, and a worked answer that ends with `#### NUMBER`."""

    question: Text
    answer: Annotated[str, StringConstraints(pattern=r"####\s*-?\d[\d,]*(\.\d+)?\s*$")]


def convert(path: Path) -> Conversion:
    tasks = (
        Task(
            f"gsm8k-{each.id}", {"question": each.question}, each.answer.rpartition("####")[2].strip().replace(",", "")
        )
        for each in read_benchmark(path, Problem, "GSM8K", numbered=True)
    )
    return Conversion(tuple(tasks), ())
