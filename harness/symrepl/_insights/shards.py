"""From the bytes of files to Parquet: the work for each trace, which may be done on another machine."""

import hashlib
import io
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._formats.blocks import Block
from symrepl._formats.chat import UNNAMED
from symrepl._formats.files import EmptyFileError, read_traces, traces_of
from symrepl._insights.facts import Line, error_signature, read_facts
from symrepl._trace import Trace

_TEXT, _TEXTS, _WHOLE, _FLAG = pl.String(), pl.List(pl.String), pl.Int32(), pl.Boolean()
TABLES: Mapping[str, Mapping[str, pl.DataType]] = {
    "runs": {
        "run": pl.Int64(),
        **dict.fromkeys(("part", "id", "source", "format", "outcome", "task_id", "conversation", "request"), _TEXT),
        **dict.fromkeys(("identity", "reason", "domain"), _TEXT),
        "only_failures_kept": _FLAG,
        "tags": _TEXTS,
    },
    "lines": {
        "run": pl.Int64(),
        **dict.fromkeys(("at", "step"), _WHOLE),
        **dict.fromkeys(("channel", "name", "text"), _TEXT),
        "late": _FLAG,
    },
    "facts": {
        "run": pl.Int64(),
        "fact": _TEXT,
        "at": _WHOLE,
        "value": pl.Float64(),
        "late": _FLAG,
        "instruction": _TEXT,
    },
}
Kind = Literal["text", "bundle", "table"]
_RUNS_AT_ONCE = 500


@dataclass(frozen=True)
class Part:
    """A file, or as much of one as can be read apart from the rest."""

    key: str
    source: str
    blocks: tuple[Block, ...]
    kind: Kind = "text"


@dataclass(frozen=True)
class Shard:
    """The Parquet tables of some parts."""

    tables: Mapping[str, bytes]
    errors: Mapping[str, list[str]]
    """For each part, what could not be read."""
    runs: int


def read_shard(parts: Sequence[Part]) -> Shard:
    errors: dict[str, list[str]] = {part.key: [] for part in parts}
    frames = {name: [pl.DataFrame(schema=schema)] for name, schema in TABLES.items()}
    runs, count = (run for part in parts for run in _rows(part, errors[part.key])), 0
    while batch := list(itertools.islice(runs, _RUNS_AT_ONCE)):
        count += len(batch)
        for name in TABLES:
            frames[name].append(_frame(name, [row for run in batch for row in run[name]]))
    return Shard({name: _packed(pl.concat(frames[name])) for name in TABLES}, errors, count)


def _rows(part: Part, errors: list[str]) -> Iterator[dict[str, list[tuple[object, ...]]]]:
    found, selected = (traces_of(part.blocks, Path(part.source)), False) if part.kind == "text" else _from_copy(part)
    for number, trace in enumerate(found):
        if isinstance(trace, SymreplError):
            if not isinstance(trace, EmptyFileError):  # That is an empty corpus, and no fault.
                errors.append(str(trace))
            continue
        run, (lines, facts) = int(digest(part.key, str(number))[:15], 16), read_facts(trace)
        about = trace.id, part.source, trace.format, trace.outcome, trace.task_id, trace.conversation_id
        request = digest(trace.task) if trace.task else None
        tags = [*trace.tags, *filter(None, [trace.commit])]
        reason = error_signature(trace.reason) if trace.reason and trace.outcome == "failed" else None
        domain = "" if trace.format == "bundle" else trace.entry or ""
        yield {
            "runs": [(run, part.key, *about, request, _identity(trace, lines), reason, domain, selected, tags)],
            "lines": [(run, *line) for line in lines],
            "facts": [(run, *fact) for fact in facts],
        }


def _identity(trace: Trace, lines: Sequence[Line]) -> str:
    """What the copies of one run share. A log's ids are its own affair, so there the content must agree too."""
    if trace.format in ("bundle", "opentelemetry", "langfuse"):
        return digest(trace.format, trace.id, trace.task)
    # With no id of their own, two equal runs may well be two runs.
    place = trace.source if re.fullmatch(UNNAMED + "[0-9a-f]{10}", trace.id) else ""
    return digest(place, repr((trace.id, trace.task_id, trace.outcome, trace.tags)), *(line.text for line in lines))


def _from_copy(part: Part) -> tuple[Iterable[Trace | SymreplError], bool]:
    """For the readers that want a file. Also whether the run would have been deleted, had it passed."""
    with tempfile.TemporaryDirectory() as folder:
        copy, selected = Path(folder, Path(part.source).name), False
        copy.write_bytes(part.blocks[0].data)
        try:
            bundle = read_bundle(copy) if part.kind == "bundle" else None
            found: list[Trace | SymreplError] = [to_trace(bundle)] if bundle else list(read_traces(copy))
            selected = bundle is not None and bundle.header.keep == "failures"
        except SymreplError as error:
            found = [error]
    return [
        each if isinstance(each, Trace) else SymreplError(str(each).replace(str(copy), part.source)) for each in found
    ], selected


def _frame(name: str, rows: Sequence[tuple[object, ...]]) -> pl.DataFrame:
    columns = zip(TABLES[name].items(), zip(*rows, strict=True), strict=False)
    series = [
        pl.Series(column, list(map(_encodable, values)) if kind in (_TEXT, _TEXTS) else values, kind)
        for (column, kind), values in columns
    ]
    return pl.DataFrame(series or None, schema=TABLES[name])


def _encodable(value: object) -> object:
    """A recorded string may hold half a character, which Parquet cannot."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    return list(map(_encodable, value)) if isinstance(value, list) else value


def _packed(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part if isinstance(part, bytes) else part.encode(errors="replace") + b"\0")
    return hashed.hexdigest()[:20]
