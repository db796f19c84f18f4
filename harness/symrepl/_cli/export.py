"""`symrepl export`."""

import contextlib
import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.frames import SUFFIX
from symrepl._cli.inputs import Errors
from symrepl._cli.output import counted, emit, err, say, short
from symrepl._export.atif import trajectory
from symrepl._export.chat import chat_record
from symrepl._export.otlp import export_request
from symrepl._export.pairs import pairs
from symrepl._export.sending import send
from symrepl._export.writing import as_json, replacing
from symrepl._store.runs import path_of, traces_in
from symrepl._trace import Json, Trace

_RECORDS: dict[str, Callable[[Trace], Json]] = {"otlp": export_request, "atif": trajectory, "chat": chat_record}
_TABLES = ("csv", "parquet")


def export(paths: list[Path], form: str | None, out: Path | None, endpoint: str | None, as_object: bool) -> int:
    form = _chosen(form, out, endpoint)
    if out is None and endpoint is None and (as_object or form in _TABLES):
        raise SymreplError("Name the file to write with --out FILE.")
    if out is not None and out.suffix == SUFFIX:
        raise SymreplError(f"{out} is a bundle's name, and {form} is no bundle. Give --out another name.")
    errors, read = Errors(), list[str]()
    traces = _noting(errors.skip(traces_in(map(path_of, paths))), read, out)
    if (first := next(traces, None)) is None:
        return errors.status()
    traces, written = itertools.chain([first], traces), None
    if out is not None and form in _TABLES:
        from symrepl._export.tables import write_csv, write_parquet

        with replacing(out) as scratch:
            (write_csv if form == "csv" else write_parquet)(traces, scratch)
    else:
        records = pairs(traces) if form == "pairs" else map(_RECORDS[form], traces)
        written = _deliver(records, out, endpoint)
    found = {"pairs": written} if form == "pairs" else {}
    if as_object:
        emit({"format": form, "runs": len(read), "out": out, **found})
    elif out or endpoint:
        runs = counted(len(read), "run")
        what = f"{counted(written or 0, 'pair')} from {runs}" if form == "pairs" else runs
        say(f"Wrote {what} to {short(out)}." if out else f"Sent {what}.")
    if written == 0:
        say("No failed run here has a fork that passed with another turn. `symrepl repair` makes such forks.", to=err)
    return errors.status(written != 0)


def _chosen(form: str | None, out: Path | None, endpoint: str | None) -> str:
    if endpoint is not None and form not in (None, "otlp"):
        raise SymreplError(f"--endpoint takes OTLP, not {form}. Leave --format out.")
    suffix = out.suffix.lower()[1:] if out else None
    if chosen := form or ("otlp" if endpoint else suffix if suffix in _TABLES else None):
        return chosen
    raise SymreplError("Choose what to write with --format: otlp, atif, chat, csv, parquet or pairs.")


def _noting(traces: Iterable[Trace], read: list[str], out: Path | None) -> Iterator[Trace]:
    for trace in traces:
        if out is not None and out.exists() and out.samefile(trace.source):
            raise SymreplError(f"{out} is among the files to read, and would be lost. Give --out another name.")
        read.append(trace.id)
        yield trace


def _deliver(records: Iterable[Json], out: Path | None, endpoint: str | None) -> int:
    """To the collector and the file, or with neither to stdout. Returns how many there were."""
    count = 0
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(stack.enter_context(replacing(out)).open("w", encoding="utf-8")) if out else None
        for record in records:
            count += 1
            if endpoint is not None:
                send(record, endpoint)
            if file is not None:
                file.write(as_json(record) + "\n")
            elif endpoint is None:  # As ASCII, in which no control character reaches a terminal.
                sys.stdout.write(json.dumps(json.loads(as_json(record))) + "\n")
    return count
