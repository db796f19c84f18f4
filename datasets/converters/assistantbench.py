"""AssistantBench's tasks. Only the question is passed on: `gold_url` and `explanation` would give the answer away."""

from pathlib import Path

from converters.files import Conversion, Record, Text, read_benchmark
from symrepl._base.errors import SymreplError
from symrepl._formats.tasks import Task

ANSWER_FORM = (
    "Reply with the answer alone: a number, a few words, or a JSON list of strings or of objects if it has several."
)


class Question(Record):
    task: Text
    answer: str | list[str] | None = None


def convert(path: Path, min_score: float) -> Conversion:
    if not 0 < min_score <= 1:
        raise SymreplError(f"--min-score must be above 0 and at most 1, not {min_score:g}.")
    tasks, left_out = [], []
    for record in read_benchmark(path, Question, "AssistantBench"):
        answer = "\n".join(record.answer) if isinstance(record.answer, list) else record.answer or ""
        if answer.strip():
            expected = {"answer": answer, "min_score": min_score}
            tasks.append(Task(record.id, {"question": f"{record.task}\n\n{ANSWER_FORM}"}, expected))
        else:
            left_out.append("there is no answer, as in the test split; use the validation split")
    return Conversion(tuple(tasks), tuple(left_out))
