"""What `repair`, `compare`, `insights`, `context` and `patch` found, and the runs that it speaks of."""

import functools
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.frames import SUFFIX
from symrepl._formats.records import Record, read_records, read_text
from symrepl._store.reports import VERSION, jsonable
from symrepl._trace import Json
from symrepl._viewer.catalog import BUNDLE_NAME, Catalog, stamp

# Saved `--json` output does not name its kind.
_FIELDS = {
    "repair": {"verdict", "treated", "control", "intervention"},
    "compare": {"verdict", "before", "after", "runs"},
    "insights": {"findings", "traces"},
    "context": {"recommendations"},
    "patch": {"accepted", "rejected", "held_out"},
}
_ID_FIELDS = ("id", "trace", "traces")
_MAX_KEPT = 200


@dataclass(frozen=True)
class Report:
    """One command's result, as `--json` prints it."""

    kind: str
    file: Path
    body: dict[str, Json]

    @functools.cached_property
    def key(self) -> str:
        return key_of(self.kind, self.body)

    @property
    def files(self) -> list[Path]:
        """The bundles and trace files that it names, where they still are."""
        named = (text for field, text in _texts(self.body) if field == "source" or text.endswith(SUFFIX))
        return [Path(text) for text in dict.fromkeys(named) if os.path.isfile(text)]  # noqa: PTH113 (It never raises.)


@dataclass(frozen=True)
class Reports:
    """The reports that were named, and those that commands have kept."""

    named: Sequence[Report] = ()
    folders: Sequence[Path] = ()
    """Where commands keep their reports."""
    show_all: bool = False
    """Also those that concern none of the runs."""

    def kept(self) -> set[Path]:
        return {file.resolve() for folder in self.folders for file in folder.glob("*.json")}

    def about(self, catalog: Catalog) -> list[Json]:
        """Newest first, each with `runs`: the key of each run here that it names, by that name."""
        reports = list(self.named)
        for file in sorted(self.kept(), key=stamp, reverse=True)[:_MAX_KEPT]:
            try:
                reports += reports_in(file)
            except SymreplError as error:
                catalog.complain(error)
        keys = {entry.id: entry.key for entry in catalog.family()} if reports else {}
        shown: dict[str, Json] = {}
        for report in reports:
            is_wanted = self.show_all or report in self.named
            runs = _runs_named(report, keys, catalog, add_missing=is_wanted)
            if runs or is_wanted:
                facts = {"key": report.key, "kind": report.kind, "saved": stamp(report.file) / 1e9}
                shown.setdefault(report.key, facts | {"body": jsonable(report.body), "runs": runs})
        return list(shown.values())


def key_of(kind: str, body: Json) -> str:
    return f"{kind}-{hashlib.sha256(json.dumps(body).encode()).hexdigest()[:10]}"


def _runs_named(report: Report, keys: dict[str, str], catalog: Catalog, add_missing: bool) -> dict[str, str]:
    """A bundle that has moved is known by its id, with which its name ends."""
    runs = {}
    for field, text in _texts(report.body):
        if field in _ID_FIELDS and text in keys:
            runs[text] = keys[text]
        elif (named := BUNDLE_NAME.search(text)) and named[1] in keys:
            runs[text] = keys[named[1]]
    for file in report.files if add_missing else ():
        if str(file) not in runs and file.suffix == SUFFIX and (entry := catalog.add(file)):
            runs[str(file)] = runs[entry.id] = entry.key
    return runs


def reports_in(file: Path) -> list[Report]:
    """Empty if its first record is no report: it may then be a trace."""
    reports = []
    for record in read_records(read_text(file)):
        if not isinstance(record, Record) or not (kind := _kind(record.value)):
            break
        body = dict(record.value)
        body.pop("report", None)
        if body.pop("report_version", VERSION) != VERSION:
            raise SymreplError(f"{file} is a report of another version of symrepl. Upgrade symrepl to open it.")
        reports.append(Report(kind, file, body))
    return reports


def _kind(value: Json) -> str | None:
    if not isinstance(value, dict) or "messages" in value:
        return None
    return next((kind for kind, fields in _FIELDS.items() if fields <= value.keys()), None)


def _texts(value: Json, field: str = "") -> Iterator[tuple[str, str]]:
    """Each string, after the name of the field that it is in."""
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, field)
