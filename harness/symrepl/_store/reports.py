"""Results as JSON, and the copies that commands keep of them for the viewer."""

import dataclasses
import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from symrepl._base.files import make_private, write_whole
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._trace import Json

ReportKind = Literal["repair", "insights", "context", "patch", "compare"]
VERSION = 1
PATCHES_FOLDER = "patches"
"""Beside the reports: a folder for each patch, with its runs and what it needs to go on."""


def reports_folder(bundles: Path | None = None) -> Path:
    return (bundles or load_settings().dir) / ANALYSES_FOLDER / "reports"


def keep_report(kind: ReportKind, result: object) -> Path:
    """The file holds what `--json` prints, with `report` and `report_version` beside it."""
    file = reports_folder() / f"{kind}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}.json"
    make_private(file.parent)
    write_whole(file, json.dumps({"report": kind, "report_version": VERSION, **jsonable(result)}), private=True)
    return file


def jsonable(value: object) -> Json:
    if dataclasses.is_dataclass(value):
        return {field.name: jsonable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, Path) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value


def as_json(value: Json) -> str:
    return well_formed(json.dumps(jsonable(value), ensure_ascii=False))


def well_formed(text: str) -> str:
    """Half of an emoji has no form in UTF-8."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
