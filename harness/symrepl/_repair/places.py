"""Where in the project a repair's guidance belongs."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from symrepl._project.sources import Sources
from symrepl._repair.hints import Candidate
from symrepl._trace import Step

What = Literal["system prompt", "prompt", "tool description", "tool"]


@dataclass(frozen=True)
class Place:
    """A line in the project."""

    path: str
    """Relative to the working folder."""
    line: int
    what: What


class Places:
    """Finds places in the working folder, which is read once, when the first place is asked for."""

    @functools.cached_property
    def _sources(self) -> Sources:
        return Sources(Path())

    def of(self, candidate: Candidate, step: Step, task: str, entry_file: str | None) -> Place | None:
        """A rerun changes nothing, and a `context` report has named its own file."""
        if candidate.kind == "rerun" or candidate.origin == "context":
            return None
        if candidate.kind == "retry":
            return self._definition(step.name, entry_file)
        found = (self._text(text, what, entry_file) for text, what in _texts(candidate, step, task))
        return next(filter(None, found), None)

    def _text(self, text: str, what: What, entry_file: str | None) -> Place | None:
        # JSON Lines hold logs and tasks, which quote a prompt and are not its home.
        found = [each for each in self._sources.locate(text) if not each.path.lower().endswith(".jsonl")]
        best = min(found, key=lambda each: (-each.words, each.path != entry_file), default=None)
        return Place(best.path, best.first_line, what) if best else None

    def _definition(self, tool: str, entry_file: str | None) -> Place | None:
        definition = re.compile(rf"\bdef {re.escape(tool)}\(")
        for file in sorted(self._sources.files.values(), key=lambda file: file.path != entry_file):
            if file.syntax == "python" and (match := definition.search(file.text)):
                return Place(file.path, file.line_at(match.start()), "tool")
        return None


def _texts(candidate: Candidate, step: Step, task: str) -> Iterator[tuple[str, What]]:
    """The better home first. A framework's own prompt is not in the project, and then the next one serves."""
    named = [tool.description for tool in step.tools if f"`{tool.name}`" in (candidate.guidance or "")]
    prompt = list(step.prompt or ())
    if candidate.symptom is not None and candidate.symptom.rule == "bad-arguments":
        yield from ((description, "tool description") for description in named)
    yield from ((message.text, "system prompt") for message in prompt if message.role == "system")
    yield from ((description, "tool description") for description in named)
    for message in [message for message in prompt if message.role == "user"][:1]:
        yield message.text.replace(task, " ") if task else message.text, "prompt"
