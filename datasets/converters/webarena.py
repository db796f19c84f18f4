"""WebArena-Verified's tasks, as far as the agent's answer is enough to score them."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from converters.files import Conversion, Id, Record, Text, read_benchmark
from converters.webarena_check import FORMATS
from symrepl._base.errors import SymreplError
from symrepl._formats.tasks import Task

ANSWER_FORM = (
    'Reply with one JSON object. "task_type" is RETRIEVE, NAVIGATE or MUTATE. "status" is SUCCESS, NOT_FOUND_ERROR, '
    "ACTION_NOT_ALLOWED_ERROR, PERMISSION_DENIED_ERROR, DATA_VALIDATION_ERROR or UNKNOWN_ERROR. "
    '"retrieved_data" is a list of what was asked for, or null.'
)
_PLACEHOLDER = re.compile(r"__([A-Z]+(?:_[A-Z]+)*)__")


class Response(BaseModel):
    task_type: Text
    status: Text
    retrieved_data: list[Any] | None = None


class Evaluation(BaseModel):
    evaluator: Text
    expected: Response | dict[str, Any] = Field(union_mode="left_to_right")
    ordered: bool = False
    results_schema: dict[str, Any] | None = None


class Intent(Record):
    id: Id = Field(alias="task_id")
    intent: Text
    start_urls: list[Text]
    eval: list[Evaluation] = Field(min_length=1)


def convert(path: Path, site_options: Sequence[str]) -> Conversion:
    records = read_benchmark(path, Intent, "WebArena-Verified")
    known = {name for record in records for name in _PLACEHOLDER.findall(record.model_dump_json())}
    sites = dict(_site(option, known) for option in site_options)
    made = [_task(record, sites) for record in records]
    return Conversion(
        tasks=tuple(task for task in made if isinstance(task, Task)),
        left_out=tuple(reason for reason in made if isinstance(reason, str)),
    )


def _site(option: str, known: set[str]) -> tuple[str, str]:
    name, _, address = option.partition("=")
    name, address = name.strip("_ ").upper(), address.strip().rstrip("/")
    if not address:
        raise SymreplError(f"--site takes NAME=URL, such as SHOPPING=http://localhost:7770, not {option!r}.")
    if name not in known:
        raise SymreplError(f"--site {name}: the file has no such site. It has: {', '.join(sorted(known)) or 'none'}.")
    if not name.endswith("_HOST") and not address.startswith(("http://", "https://")):
        raise SymreplError(f"--site {name}: {address!r} must begin with http:// or https://.")
    return name, address


def _task(record: Intent, sites: Mapping[str, str]) -> Task | str:
    """The task, or why there is none."""
    if any(check.evaluator == "NetworkEventEvaluator" for check in record.eval):
        return "the score needs the browser's network log"
    check = record.eval[0]
    if len(record.eval) > 1 or check.evaluator != "AgentResponseEvaluator" or not isinstance(check.expected, Response):
        return "`eval` is not one AgentResponseEvaluator that expects a task_type and a status"
    if unknown := set(re.findall(r'"format": "([^"]*)"', json.dumps(check.results_schema))) - FORMATS:
        return f"the check cannot compare values of the format {min(unknown)!r}"
    expected = check.expected.model_dump() | {"ordered": check.ordered, "schema": check.results_schema or {}}
    parts = json.dumps([{"question": f"{record.intent}\n\n{ANSWER_FORM}", "start_urls": record.start_urls}, expected])
    if missing := set(_PLACEHOLDER.findall(parts)) - set(sites):
        return f"no --site {min(missing)}=… was given"
    return Task(record.id, *json.loads(_PLACEHOLDER.sub(lambda found: json.dumps(sites[found[1]])[1:-1], parts)))
