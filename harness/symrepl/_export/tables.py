"""A table with a row for each step."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars

from symrepl._base.errors import SymreplError
from symrepl._export.secrets import cleaned
from symrepl._formats import outline
from symrepl._formats.tables import GUARD
from symrepl._store.reports import as_json, well_formed
from symrepl._trace import Json, Message, Step, Trace, as_text

_COLUMNS = {
    **dict.fromkeys(("run", "task_id", "outcome"), polars.String),
    "step": polars.Int64,
    **dict.fromkeys(("kind", "agent", "name", "input", "output", "error"), polars.String),
    **dict.fromkeys(("started", "seconds"), polars.Float64),
    **dict.fromkeys(("input_tokens", "output_tokens"), polars.Int64),
    **dict.fromkeys(("reasoning", outline.KEY), polars.String),
}
_FORMULA = rf"^(\s*[=+\-@＝＋－＠]|[\t\r{GUARD}])"  # noqa: RUF001


def write_table(traces: Iterable[Trace], form: str, file: Path) -> None:
    frame = _frame(map(cleaned, traces))
    if form == "parquet":
        frame.write_parquet(file)
    else:
        guarded = frame.with_columns(polars.col(polars.String).str.replace(_FORMULA, GUARD + "$1"))
        guarded.write_csv(file, include_bom=True)  # Without the mark, Excel reads it in a local code page.


def is_table(file: Path) -> bool:
    """Whether an export of any release wrote it, and no user has added a column."""
    with file.open("rb") as content, contextlib.suppress(polars.exceptions.PolarsError):
        header = content.readline().decode("utf-8-sig", "replace")
        columns = polars.read_parquet_schema(file) if header.startswith("PAR1") else header.strip().split(",")
        return outline.KEY in columns and set(columns) <= set(_COLUMNS)
    return False


def _frame(traces: Iterable[Trace]) -> polars.DataFrame:
    try:
        return polars.DataFrame((row for trace in traces for row in _rows(trace)), schema=_COLUMNS)
    except polars.exceptions.ComputeError as error:
        cause = str(error).partition(";")[0]
        raise SymreplError(f"A value does not fit its column ({cause}). Export with another --format.") from None


def _rows(trace: Trace) -> Iterator[dict[str, Json]]:
    """A run with no step keeps one row."""
    steps = [
        (_cells(step), {"step": held}) for step, held in zip(trace.steps, outline.step_outlines(trace), strict=True)
    ]
    for position, (cells, held) in enumerate(steps or [({}, {})]):
        row = {"run": trace.id, "task_id": trace.task_id, "outcome": trace.outcome, **cells}
        whole = {} if position else {"run": outline.run_outline(trace), "steps": len(trace.steps)}
        row[outline.KEY] = as_json(outline.pointing_into(row, held | whole))
        yield {name: well_formed(cell) if isinstance(cell, str) else cell for name, cell in row.items()}


def _cells(step: Step) -> dict[str, Json]:
    new = list(map(_message, step.new_messages))
    return {
        "step": step.index,
        "kind": step.kind,
        "agent": step.agent,
        "name": step.name,
        "input": as_text(new or step.arguments),
        "output": as_text(step.output),
        "error": step.error,
        "reasoning": step.reply and (step.reply.thinking or None),
        "started": step.started,
        "seconds": None if step.started is None or step.ended is None else round(step.ended - step.started, 6),
        "input_tokens": step.usage and step.usage.input_tokens,
        "output_tokens": step.usage and step.usage.output_tokens,
    }


def _message(message: Message) -> Json:
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    return {"role": message.role, "content": message.text} | ({"tool_calls": calls} if calls else {})
