"""Writing runs in another tool's format, to a file, a stream or a collector."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private, replacing
from symrepl._bundle.frames import SUFFIX
from symrepl._export.atif import trajectory
from symrepl._export.otlp import export_request
from symrepl._export.secrets import cleaned
from symrepl._export.transcript import chat_record, pairs
from symrepl._formats import outline
from symrepl._trace import Json, Trace

TABLES = ("csv", "parquet")
_RECORDS: dict[str, Callable[[Trace], Json]] = {"otlp": export_request, "atif": trajectory, "chat": chat_record}


def records_of(traces: Iterable[Trace], form: str) -> Iterator[Json]:
    return pairs(traces) if form == "pairs" else map(_RECORDS[form], map(cleaned, traces))


@contextlib.contextmanager
def export_file(out: Path) -> Iterator[Path]:
    """A draft that becomes `out` once it is whole. It takes the place of an earlier export, and of nothing else."""
    if out.suffix == SUFFIX:
        raise SymreplError(f"{out} is a bundle's name, and an export is no bundle. Give --out another name.")
    if out.is_file() and out.stat().st_size and not _is_export(out):
        raise SymreplError(f"{out} is no earlier export, and would be lost. Give --out another name, or remove it.")
    if not out.parent.exists():
        make_private(out.parent)
    with replacing(out, private=True) as draft:
        yield draft


def _is_export(file: Path) -> bool:
    with file.open("rb") as content:
        start = content.readline()
    if start.startswith((b"PAR1", b"\xef\xbb\xbfrun,")):
        from symrepl._export.tables import is_table

        return is_table(file)
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(start):
            case {outline.KEY: {"run": _}} | {"extra": {outline.KEY: {"run": _}}}:
                return True
            case {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "symrepl"}}]}]}:
                return True
            case {"chosen": _, "rejected": _, "run": _, "fork": _, "step": _}:
                return True
    return False
