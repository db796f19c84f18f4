"""The tools that read runs, in pages that fit an agent's context. An agent sees their signatures and docstrings."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._base.text import shorten
from symrepl._store.runs import file_of, load, path_of, traces_in
from symrepl._trace import Json, Outcome, Step, Trace, as_text

_LINE = 200
_PREVIEW = 600
_PAGE = 12_000
_MAX_ERRORS = 5

Run = Annotated[str, Field(description="A run's id from list_runs, or the path of a bundle.")]
Offset = Annotated[int, Field(ge=0, description="The `next_offset` of the page before.")]
Limit = Annotated[int, Field(ge=1, le=50)]
Index = Annotated[int, Field(ge=0, description="A step's index.")]
Result = dict[str, Any]


class Runs:
    """The runs under these paths. An agent can name no file outside them, the project and its bundles."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths) or [load_settings().dir]

    def path(self, run: str) -> Path:
        path = path_of(run)
        if not file_of(path).is_file():
            found = (trace for trace in self._traces([]) if trace.id == run)
            if (trace := next(found, None)) is None:
                raise SymreplError(f"There is no run {run!r}. list_runs gives the runs' ids.")
            path = Path(trace.source if trace.format == "bundle" else f"{trace.source}#{trace.id}")
        roots = (Path.cwd(), load_settings().dir, *self.paths)
        if not any(file_of(path).resolve().is_relative_to(root.resolve()) for root in roots):
            raise SymreplError(f"{run} lies outside the project. Start the server as `symrepl mcp PATH` to add it.")
        return path

    def list_runs(
        self, outcome: Outcome | None = None, tag: str | None = None, offset: Offset = 0, limit: Limit = 20
    ) -> Result:
        """List the runs, newest first."""
        errors: list[str] = []
        wanted = (t for t in self._traces(errors) if outcome in (None, t.outcome) and tag in (None, *t.tags))
        runs = sorted(map(_summary, wanted), key=lambda run: -(run["started"] or 0))
        return {"total": len(runs), **_page("runs", runs, offset, limit), "unreadable": errors[:_MAX_ERRORS]}

    def read_steps(self, run: Run, offset: Offset = 0, limit: Limit = 15) -> Result:
        """A page of a run's steps, each with the start of its new input and of its output."""
        trace = load(self.path(run))
        return {"run": _summary(trace), **_page("steps", map(_preview, trace.steps), offset, limit)}

    def read_step(self, run: Run, step: Index, whole_prompt: bool = False, offset: Offset = 0) -> Result:
        """One step's text in full. `whole_prompt` adds the tools and the messages that earlier steps had too."""
        steps = load(self.path(run)).steps
        if step >= len(steps):
            raise SymreplError(f"The run has {len(steps)} steps, counted from 0, so it has no step {step}.")
        text = "\n\n".join(f"[{part}]\n{text}" for part, text in _parts(steps[step], whole_prompt))
        end = offset + _PAGE
        return {"text": text[offset:end], "characters": len(text), "next_offset": end if end < len(text) else None}

    def search(
        self, text: Annotated[str, Field(min_length=1)], run: Run | None = None, offset: Offset = 0, limit: Limit = 20
    ) -> Result:
        """Find the steps that hold this text, whatever its case, in one run or in all."""
        traces = [load(self.path(run))] if run else self._traces([])
        return _page("hits", (hit for trace in traces for hit in _hits(trace, text.lower())), offset, limit)

    def _traces(self, errors: list[str]) -> Iterator[Trace]:
        for found in traces_in(path for path in self.paths if path.exists()):
            if isinstance(found, SymreplError):
                errors.append(str(found))
            else:
                yield found


def _page(name: str, items: Iterable[Json], offset: int, limit: int) -> dict[str, Json]:
    page = list(itertools.islice(items, offset, offset + limit + 1))
    return {name: page[:limit], "next_offset": offset + limit if len(page) > limit else None}


def _summary(trace: Trace) -> dict[str, Json]:
    return {
        "id": trace.id,
        "source": trace.source,
        "outcome": trace.outcome,
        "started": trace.started,
        "step_count": len(trace.steps),
        "task": shorten(trace.task, _LINE),
        "result": shorten(trace.error or as_text(trace.result), _LINE),
        "tags": trace.tags,
        "entry": trace.entry,
        "replayable": trace.format == "bundle",
    }


def _preview(step: Step) -> dict[str, Json]:
    said = "\n".join(f"{message.role}: {message}" for message in step.new_messages)
    return {
        "index": step.index,
        "kind": step.kind,
        "agent": step.agent,
        "name": step.name,
        "input": shorten(said or as_text(step.arguments), _PREVIEW),
        "output": shorten(as_text(step.output), _PREVIEW),
        "error": step.error and shorten(step.error, _PREVIEW),
        "anchor": step.anchor,
    }


def _parts(step: Step, whole_prompt: bool) -> Iterator[tuple[str, str]]:
    messages = step.prompt if whole_prompt and step.prompt else step.new_messages
    parts = [
        *(
            (f"tool {tool.name}", f"{tool.description}\n{as_text(tool.parameters)}")
            for tool in step.tools
            if whole_prompt
        ),
        *((message.role, str(message) + " [image]" * len(message.images)) for message in messages),
        ("arguments", as_text(step.arguments)),
        ("hint", step.hint),
        ("output", as_text(step.output)),
        ("error", step.error),
    ]
    return ((part, text) for part, text in parts if text)


def _hits(trace: Trace, wanted: str) -> Iterator[Json]:
    for step in trace.steps:
        for part, text in _parts(step, whole_prompt=False):
            if (at := text.lower().find(wanted)) >= 0:
                quote = shorten(text, _LINE, around=at)
                yield {"run": trace.id, "step": step.index, "agent": step.agent, "part": part, "quote": quote}
                break
