"""Scoring `context` against labelled complaints, beside a trivial baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from symrepl._base.errors import SymreplError
from symrepl._base.stats import Rate
from symrepl._context import Recommendation, analyse
from symrepl._context.analysis import Reviewer
from symrepl._context.report import Count, Fault, Operation
from symrepl._formats.records import Damage, read_records, read_text
from symrepl._project.sources import Sources
from symrepl._store.runs import load_all
from symrepl._trace import Trace

LABELS = "labels.jsonl"
BASELINE = "update the last page read"


class Answer(BaseModel, frozen=True):
    """A label, or what a method says in its place."""

    id: str
    fault: Fault | None
    step: int | None = None
    operation: Operation | None = None
    path: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One method's figures over all projects."""

    method: str
    fault: Count
    root_cause: Count
    operation: Count
    operation_and_path: Count
    left_alone: Count
    sound_sources_edited: tuple[str, ...]
    wrong: tuple[str, ...]
    """The logs that some figure counts as wrong, as PROJECT/ID."""


@dataclass(frozen=True)
class _Project:
    """One project's labels, with a method's answers and the files that it would edit."""

    name: str
    labels: Sequence[Answer]
    answers: Mapping[str, Answer]
    edited: frozenset[str]


def evaluate(folders: Sequence[Path], method: str = "rules", review: Reviewer | None = None) -> tuple[Scores, Scores]:
    """The method's scores, and the baseline's."""
    ours, trivial = [], []
    for folder in _projects(folders):
        labels, traces = _labels(folder / LABELS), list(load_all(folder / "conversations.jsonl"))
        if missing := {label.id for label in labels} - {trace.id for trace in traces}:
            raise SymreplError(f"{folder / LABELS} labels {min(missing)}, which conversations.jsonl does not have.")
        found = analyse(traces, folder / "sources", review).report.recommendations
        ours.append(_Project(folder.name, labels, _answers(found), _edited(found)))
        guesses = dict(_guesses(traces, Sources(folder / "sources")))
        trivial.append(_Project(folder.name, labels, guesses, frozenset(str(each.path) for each in guesses.values())))
    return _scores(method, ours), _scores(BASELINE, trivial)


def _projects(folders: Sequence[Path]) -> Iterator[Path]:
    for folder in folders:
        found = sorted(folder.rglob(LABELS))
        if not found:
            raise SymreplError(
                f"{folder} holds no {LABELS}. A project has one, beside conversations.jsonl and sources/."
            )
        yield from (file.parent for file in found)


def _labels(file: Path) -> list[Answer]:
    labels = []
    for record in read_records(read_text(file)):
        if isinstance(record, Damage):
            raise SymreplError(f"{file}, line {record.line}: {record.problem}")
        try:
            labels.append(Answer.model_validate(record.value))
        except ValidationError as error:
            first = error.errors()[0]
            problem = " ".join(map(str, (*first["loc"], first["msg"])))
            raise SymreplError(f"{file}, line {record.line}: {problem}.") from None
    if not labels:
        raise SymreplError(f'{file} holds no label. Write one a line, such as {{"id": "log-1", "fault": null}}.')
    return labels


def _answers(found: Sequence[Recommendation]) -> dict[str, Answer]:
    """Of several recommendations for a log, the first counts."""
    return {
        trace: Answer(id=trace, fault=each.fault, step=each.steps.get(trace), operation=each.operation, path=each.path)
        for each in reversed(found)
        for trace in each.traces
    }


def _edited(found: Sequence[Recommendation]) -> frozenset[str]:
    return frozenset(str(each.path) for each in found if each.operation in ("UPDATE", "DELETE"))


def _guesses(traces: Sequence[Trace], sources: Sources) -> Iterator[tuple[str, Answer]]:
    """Wherever the user wrote again, blame the last text from the sources before that."""
    for trace in traces:
        asked = [step.index for step in trace.steps if step.reply and step.reply.role == "user"]
        given = [step for step in trace.steps[: asked[1] if len(asked) > 1 else 0] if step.reply]
        read = [
            (step, sources.locate(step.text)) for step in given if step.reply and step.reply.role in ("system", "tool")
        ]
        for step, locations in [each for each in read if each[1]][-1:]:
            guess = Answer(
                id=trace.id, fault="KB_CONTENT_STALE", step=step.index, operation="UPDATE", path=locations[0].path
            )
            yield trace.id, guess


def _scores(method: str, projects: Sequence[_Project]) -> Scores:
    faulty, sound = list[tuple[bool, ...]](), list[tuple[bool, ...]]()
    wrong, edited = list[str](), list[str]()
    for project in projects:
        for label in project.labels:
            answer = project.answers.get(label.id, Answer(id=label.id, fault=None))
            marks = _marks(label, answer) if label.fault else (answer.operation in (None, "NO_ACTION"),)
            (faulty if label.fault else sound).append(marks)
            wrong += [] if all(marks) else [f"{project.name}/{label.id}"]
        unsound = {label.path for label in project.labels if label.operation in ("UPDATE", "DELETE")}
        edited += [f"{project.name}/{path}" for path in sorted(project.edited - unsound)]
    fault, root_cause, operation, with_path = (_count([marks[at] for marks in faulty]) for at in range(4))
    return Scores(
        method=method,
        fault=fault,
        root_cause=root_cause,
        operation=operation,
        operation_and_path=with_path,
        left_alone=_count([marks[0] for marks in sound]),
        sound_sources_edited=tuple(edited),
        wrong=tuple(wrong),
    )


def _marks(label: Answer, answer: Answer) -> tuple[bool, ...]:
    fault, operation = answer.fault == label.fault, answer.operation == label.operation
    path = answer.path == label.path
    if label.operation == "CREATE":
        path = PurePosixPath(answer.path or "").is_relative_to(label.path or ".")
    elif label.fault == "KB_CONTENT_GAP":
        path = True  # Where nothing is to be created, there is no file to name.
    return fault, fault and answer.step == label.step, operation, operation and path


def _count(marks: Sequence[bool]) -> Count:
    rate = Rate(sum(marks), len(marks))
    return Count(passed=rate.passed, trials=rate.trials, interval=rate.interval)
