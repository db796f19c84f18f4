"""A run as a judge may see it, and how it is made to fit in a prompt."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from symrepl._analyst.prompts import fenced
from symrepl._analyst.provider import size_of
from symrepl._bundle.secrets import Secrets
from symrepl._diagnose.symptoms import Symptom
from symrepl._trace import Step, ToolSpec, Trace, as_text

SHORTEST = 300
"""No step is cut to fewer characters: a log that does not fit then is read in pages."""
_NAME = 80


@dataclass(frozen=True)
class Entry:
    index: int
    agent: str
    kind: str
    given: str
    """A tool's arguments, or what a model was told that no earlier step holds."""
    text: str
    acts: bool
    """False for what a user or the system said."""

    @property
    def length(self) -> int:
        return len(self.given) + len(self.text)

    def shown(self, most: int | None = None) -> str:
        """With at most so many characters. What it was given yields first, down to a third of them."""
        most = self.length if most is None else most
        for_given = min(len(self.given), max(most // 3, most - len(self.text)))
        given = fenced("given", clipped(self.given, for_given)) if self.given else ""
        text = clipped(self.text, most - for_given)
        return fenced("step", text, within=given, n=self.index, agent=self.agent, kind=self.kind)


@dataclass(frozen=True)
class Log:
    """All that reaches a judge: no outcome, label, file name or check."""

    task: str
    result: str
    entries: tuple[Entry, ...]
    symptoms: tuple[tuple[int, str], ...]
    """The step and evidence of each symptom that the rules found, surest first."""

    @property
    def size(self) -> int:
        return size_of(self.task, self.result, *(entry.shown() for entry in self.entries))


def log_of(trace: Trace, symptoms: Sequence[Symptom]) -> Log:
    """Secrets become placeholders here, so that they reach neither the model nor the disk."""
    secrets = Secrets()

    def clean(text: str) -> str:
        return str(secrets.redact(text)).encode(errors="replace").decode()

    known, offered, entries = {trace.task.strip()}, set[str](), []
    for step in trace.steps:
        given = [as_text(step.arguments), *_news(step, known), _offer([t for t in step.tools if t.name not in offered])]
        text = "\n".join(dict.fromkeys(filter(None, [step.text, step.error]))) if step.finished else "(never returned)"
        known.add(step.text.strip())
        offered.update(tool.name for tool in step.tools)
        role = step.reply.role if step.kind == "message" and step.reply else step.kind
        kind = f"{role} {step.name if step.kind != 'model' else ''}".strip()
        agent, kind = clean(step.agent or "")[:_NAME], clean(kind)[:_NAME]
        acts = role not in ("user", "system", "human")
        entries.append(Entry(step.index, agent, kind, clean("\n".join(filter(None, given))), clean(text), acts))
    own = sorted((symptom for symptom in symptoms if not symptom.inherited), key=lambda symptom: -symptom.confidence)
    signs = tuple((symptom.step, clean(symptom.evidence)) for symptom in own)
    return Log(clean(trace.task), clean(as_text(trace.result) or trace.error or ""), tuple(entries), signs)


def _news(step: Step, known: set[str]) -> Iterator[str]:
    for message in step.new_messages:
        if (text := str(message).strip()) and text not in known:
            known.add(text)
            yield f"{message.role}: {text}"


def _offer(tools: Sequence[ToolSpec]) -> str:
    return "\n".join(f"offered the tool {tool.name}: {tool.description}" for tool in tools)


def clipped(text: str, most: int) -> str:
    """The start and the end, where a step says what it is about and what came of it."""
    cut = f" [… {len(text) - most} characters left out …] "
    if len(text) <= most + len(cut):
        return text
    return text[: most - most // 3] + cut + text[len(text) - most // 3 :]


def within(text: str, room: int) -> str:
    """Clipped to about so many bytes."""
    return clipped(text, room * len(text) // max(size_of(text), 1))


def longest_fit(entries: Sequence[Entry], room: int, shortest: int = SHORTEST) -> int | None:
    """The most characters that each step can keep if all are to fit: short ones stay whole. None if they cannot."""
    lengths = range(shortest, max([shortest, *(entry.length for entry in entries)]) + 1)

    def overflows(most: int) -> bool:
        return size_of(*(entry.shown(most) for entry in entries)) + len(entries) > room

    if overflows(lengths[0]):
        return None
    return lengths[bisect.bisect_left(lengths, True, key=overflows) - 1] if overflows(lengths[-1]) else lengths[-1]


def fitted(entries: Sequence[Entry], room: int) -> tuple[str, ...]:
    most = longest_fit(entries, room, shortest=0) or 0
    return tuple(entry.shown(most) for entry in entries)


def pages(entries: Sequence[Entry], room: int, most: int = SHORTEST) -> Iterator[Sequence[Entry]]:
    """Runs of steps that each fit, with `most` characters to a step."""
    start = used = 0
    for at, entry in enumerate(entries):
        size = size_of(entry.shown(most)) + 1
        if used + size > room and at > start:
            yield entries[start:at]
            start, used = at, 0
        used += size
    yield entries[start:]
