"""Reading one file: each record goes to the format that recognises it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from symrepl._base.errors import SymreplError
from symrepl._bundle.secrets import Secrets
from symrepl._formats import (
    atif,
    chat,
    claude_code,
    codex,
    inspect_ai,
    langfuse,
    otlp,
    swe_agent,
    tau2,
    tau_bench,
    who_and_when,
)
from symrepl._formats.blocks import Block, cut_short, opening_record, read_blocks
from symrepl._formats.messages import is_message
from symrepl._formats.records import Damage, Record, decoded, read_records
from symrepl._formats.span_trace import build_trace
from symrepl._formats.spans import Piece
from symrepl._formats.tables import TABLE_SUFFIXES, read_table
from symrepl._formats.values import Fields
from symrepl._formats.who_and_when import Label, label_in
from symrepl._providers.loose import mapping, sequence
from symrepl._trace import Trace

TRACE_SUFFIXES = tuple(
    kind + packed for kind in (".json", ".jsonl", ".ndjson", ".traj", ".eval") for packed in ("", ".gz")
)
"""How the names of trace files end, for `path.name.lower().endswith(TRACE_SUFFIXES)`."""

_HIGH_BYTES = bytes(range(0x80, 0x100))
_READABLE = (
    "symrepl reads its own bundles, chat logs (`messages` in OpenAI's or Anthropic's form), Who&When, "
    "tau-bench, tau2-bench, OpenTelemetry (OTLP JSON, Jaeger, Tempo), Langfuse, ATIF, SWE-agent, "
    "Inspect, Claude Code and Codex."
)


class EmptyFileError(SymreplError):
    """A file with no record in it, good or bad."""


class RunFormat(Protocol):
    """A format in which one record is one run."""

    def recognises(self, record: Fields) -> bool: ...

    def read(self, record: Fields, source: str) -> Trace:
        """Raises `SymreplError`, to which the caller adds the file and line."""


class SpanFormat(Protocol):
    """A format in which a record holds pieces of any number of runs."""

    def recognises(self, record: Fields) -> bool: ...

    def read(self, record: Fields) -> Iterator[Piece]: ...


class SessionFormat(Protocol):
    """A format in which a whole file is one run, and grows by a line at a time."""

    def recognises(self, record: Fields) -> bool: ...

    def read(self, records: Sequence[Fields], source: str) -> Trace: ...


_SESSION_FORMATS: tuple[SessionFormat, ...] = (claude_code, codex)
_OPENING_LINES = 200
"""A session's log may open with lines of bookkeeping."""
_RUN_FORMATS: tuple[RunFormat, ...] = (atif, swe_agent, tau_bench, who_and_when)
_SPAN_FORMATS: dict[SpanFormat, str] = {otlp: "opentelemetry", langfuse: "langfuse"}


@dataclass(frozen=True, slots=True)
class _Run:
    """A trace, with the line and the record that it came from."""

    trace: Trace
    line: int
    record: Fields = field(default_factory=dict)


def read_traces(path: Path) -> Iterator[Trace | SymreplError]:
    """Yield the file's runs, and in place of a bad record an error that names its line."""
    return _traces(read_table(path) if path.suffix.lower() in TABLE_SUFFIXES else _read_runs(path))


def read_labels(path: Path) -> Mapping[str, Label | SymreplError]:
    """The labels of the runs that `read_traces` yields, by id. One that is no step number gives its error."""
    labels: dict[str, Label | SymreplError] = {}
    for run in _read_runs(path):
        if isinstance(run, _Run):
            try:
                if label := label_in(run.record, run.trace):
                    labels[run.trace.id] = label
            except SymreplError as error:
                labels[run.trace.id] = _error(path, Damage(run.line, str(error)))
    return labels


def separate_blocks(path: Path) -> Iterator[tuple[Block, ...]]:
    """The file in portions that `traces_of` can read apart: one, unless each line is a whole run."""
    blocks = read_blocks(path)
    head = next(blocks)
    record = opening_record(head.data) or {}
    in_spans = _span_format(record) and not sequence(record.get("messages"))
    if not in_spans and any(known.recognises(record) for known in (chat, *_RUN_FORMATS)):
        yield from ((block,) for block in itertools.chain([head], blocks))
    else:
        yield head, *blocks


def traces_of(blocks: Iterable[Block], path: Path) -> Iterator[Trace | SymreplError]:
    """As `read_traces`, from bytes that were read already. An id that comes twice is left as it is."""
    return _traces(_runs_of(blocks, path))


def _traces(runs: Iterable[_Run | Trace | SymreplError]) -> Iterator[Trace | SymreplError]:
    return (run.trace if isinstance(run, _Run) else run for run in runs)


def _read_runs(path: Path) -> Iterator[_Run | SymreplError]:
    seen: Counter[str] = Counter()
    for found in _runs_of(read_blocks(path), path):
        if isinstance(found, _Run):
            seen[found.trace.id] += 1
            if (count := seen[found.trace.id]) > 1:
                found = replace(found, trace=replace(found.trace, id=f"{found.trace.id}#{count}"))
        yield found


def _runs_of(blocks: Iterable[Block], path: Path) -> Iterator[_Run | SymreplError]:
    seen = cut = False
    in_lines = Secrets()

    def records() -> Iterator[Record | Damage]:
        nonlocal cut
        for block in blocks:
            cut = block.cut
            # No JSON ends in such a byte, and a file that was cut inside a character is still UTF-8.
            yield from _redacted_records(decoded(block.data.rstrip(_HIGH_BYTES), path), block.line, in_lines)

    # Held back until a run is found, so that a file of something else gives one error and not one a line.
    damages: list[Damage] = []
    try:
        for found in _session_or_runs(records(), str(path), in_lines):
            if isinstance(found, Damage):
                damages.append(found)
                continue
            yield from (_error(path, damage) for damage in damages)
            damages.clear()
            seen = True
            yield found
    except SymreplError as error:
        yield error
        return
    if seen:
        yield from (_error(path, damage) for damage in damages)
    if cut:
        yield cut_short(path)
    elif not seen:
        yield _no_trace(path, damages)


def _no_trace(path: Path, damages: Sequence[Damage]) -> SymreplError:
    if not damages:
        return EmptyFileError(f"{path}: holds no trace. {_READABLE}")
    return _error(path, replace(damages[0], problem=f"{damages[0].problem} {_READABLE}"))


def _redacted_records(text: str, line: int, in_lines: Secrets) -> Iterator[Record | Damage]:
    """Secrets become placeholders as they would in a bundle, so that no report, cache or page can hold one.

    `in_lines` learns those of records that are only a line of a run, since another line may hold them with no name.
    """
    suspect = Secrets().may_be_in(text)
    for record in read_records(text, line):
        if suspect and isinstance(record, Record):
            if "type" in (fields := mapping(record.value)) or is_message(fields) or _span_format(fields):
                in_lines.notice(record.value)
            record = replace(record, value=Secrets().redact(record.value))
        yield record


def _lines_of_run(records: Iterable[Record | Damage], secrets: Secrets) -> list[Fields]:
    values = (record.value for record in records if isinstance(record, Record))
    return [mapping(secrets.hide_known(value) if secrets else value) for value in values]


def _error(path: Path, damage: Damage) -> SymreplError:
    return SymreplError(f"{path}, line {damage.line}: {damage.problem}")


def _session_or_runs(records: Iterator[Record | Damage], source: str, secrets: Secrets) -> Iterator[_Run | Damage]:
    opening = list[Record | Damage]()
    for record in itertools.islice(records, _OPENING_LINES):
        opening.append(record)
        value = mapping(record.value) if isinstance(record, Record) else {"type": None}
        if session := next((known for known in _SESSION_FORMATS if known.recognises(value)), None):
            return _session(session, [*opening, *records], source, secrets)
        if "type" not in value:
            break
    return _runs_in(itertools.chain(opening, records), source, secrets)


def _session(
    session: SessionFormat, records: Sequence[Record | Damage], source: str, secrets: Secrets
) -> Iterator[_Run | Damage]:
    trace = session.read(_lines_of_run(records, secrets), source)
    if isinstance(records[-1], Damage):
        trace = replace(trace, notes=(*trace.notes, "The last line is not whole: the log may still be growing."))
    yield from (record for record in records[:-1] if isinstance(record, Damage))
    yield _Run(trace, records[0].line)


def _runs_in(records: Iterator[Record | Damage], source: str, secrets: Secrets) -> Iterator[_Run | Damage]:
    conversations: defaultdict[int | None, list[Record]] = defaultdict(list)
    exports: list[tuple[SpanFormat, Record]] = []
    for record in records:
        if isinstance(record, Damage):
            yield record
            continue
        value = {"messages": record.value} if isinstance(record.value, list) else mapping(record.value)
        if runs := _whole_runs(value):
            yield from (_read_run(run_format, run, record.line, source) for run_format, run in runs)
        elif span_format := _span_format(value):
            exports.append((span_format, record))
        elif chat.recognises(value):
            # After the spans, whose own `input` may be a list of messages.
            yield _read_run(chat, value, record.line, source)
        elif is_message(value):
            conversations[record.list_start].append(record)
        else:
            yield Damage(record.line, "not a trace in a known format.")
    for messages in conversations.values():
        yield _read_run(chat, {"messages": _lines_of_run(messages, secrets)}, messages[0].line, source)
    yield from _traced_runs(exports, source, secrets)


def _span_format(record: Fields) -> SpanFormat | None:
    return next((known for known in _SPAN_FORMATS if known.recognises(record)), None)


def _whole_runs(record: Fields) -> list[tuple[RunFormat, Fields]]:
    if tau2.recognises(record):
        return [(tau2, run) for run in tau2.runs_in(record)]
    if inspect_ai.recognises(record):
        return [(inspect_ai, run) for run in inspect_ai.runs_in(record)]
    # A chat log may have any other field, also one by which another format is known.
    formats = [chat] if sequence(record.get("messages")) else [each for each in _RUN_FORMATS if each.recognises(record)]
    return [(run_format, record) for run_format in formats[:1]]


def _traced_runs(
    exports: Iterable[tuple[SpanFormat, Record]], source: str, secrets: Secrets
) -> list[_Run] | list[Damage]:
    """An export also holds health checks and the like, which are no runs and no fault."""
    traced: dict[tuple[str, str], tuple[int, list[Piece]]] = {}
    for span_format, record in exports:
        for piece in span_format.read(*_lines_of_run([record], secrets)):
            traced.setdefault((_SPAN_FORMATS[span_format], piece.trace_id), (record.line, []))[1].append(piece)
    built = [(build_trace(pieces, name, source), line) for (name, _), (line, pieces) in traced.items()]
    problem = (
        "no span is a model or tool call. Instrument the program with the GenAI or OpenInference "
        "conventions; from Langfuse, export the observations too."
    )
    return [_Run(trace, line) for trace, line in built if trace] or [Damage(line, problem) for _, line in built[:1]]


def _read_run(run_format: RunFormat, record: Fields, line: int, source: str) -> _Run | Damage:
    try:
        return _Run(run_format.read(record, source), line, record)
    except SymreplError as error:
        return Damage(line, str(error))
