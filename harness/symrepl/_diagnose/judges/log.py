"""A run as a judge may see it, and how it is made to fit in a prompt."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from symrepl._analyst.prompts import fenced
from symrepl._analyst.provider import size_of
from symrepl._base.text import abridge
from symrepl._bundle.secrets import Secrets
from symrepl._diagnose.contrast import Contrast
from symrepl._diagnose.provenance import answer_origins
from symrepl._diagnose.symptoms import Symptom
from symrepl._diagnose.symptoms.events import CODE, Result, read_events
from symrepl._trace import Step, Trace, as_text
from symrepl._trace.graph import dependencies

SHORTEST = 300
"""No step is cut to fewer bytes: a log that does not fit then is read in pages."""
_NAME = 80
_MOST_FACTS = 4


@dataclass(frozen=True)
class Entry:
    """One step."""

    index: int
    agent: str
    kind: str
    given: str
    """What the step received that no earlier step holds."""
    text: str
    acts: bool
    """False for what a user or the system said."""
    heard: str = ""
    """What a user said just before, where the trace has no step for it."""

    @property
    def length(self) -> int:
        return size_of(self.heard, self.given, self.text)

    def cut(self, most: int) -> "Entry":
        """With its text shortened. What users and instructions said stays."""
        return replace(self, text=abridge(self.text, most)) if self.acts else self

    def shown(self, most: int | None = None) -> str:
        """In about so many bytes. What it received yields first, down to a third of them."""
        most = self.length if most is None else most
        received = min(size_of(self.heard, self.given), max(most // 3, most - size_of(self.text)))
        for_heard = min(size_of(self.heard), max(received // 2, received - size_of(self.given)))
        heard = fenced("step", abridge(self.heard, for_heard), kind="user") + "\n" if self.heard else ""
        given = fenced("given", abridge(self.given, received - for_heard)) if self.given else ""
        text = abridge(self.text, most - received)
        return heard + fenced("step", text, within=given, n=self.index, agent=self.agent, kind=self.kind)


@dataclass(frozen=True)
class Log:
    """All that reaches a judge. It holds no label and no file name."""

    task: str
    result: str
    entries: tuple[Entry, ...]
    symptoms: tuple[tuple[int, str], ...]
    """The step and evidence of each symptom that the rules found, surest first."""
    tools: str = ""
    reason: str = ""
    """Why the check failed the run. Like `facts` it may give the answer away, so no hint may come of it."""
    facts: tuple[tuple[int, str], ...] = ()
    """What contrast and provenance show, each with its step."""

    @property
    def size(self) -> int:
        return size_of(self.task, self.result, self.tools, *(entry.shown() for entry in self.entries))


def log_of(trace: Trace, symptoms: Sequence[Symptom], contrast: Contrast | None = None) -> Log:
    """With a `contrast`, if only an empty one, the log has the check's reason and the facts too.

    Secrets become placeholders here, so that they reach neither the model nor the disk.
    """
    secrets = Secrets()

    def clean(text: str) -> str:
        return str(secrets.redact(text)).encode(errors="replace").decode()

    events = read_events(trace, dependencies(trace))
    results = {event.step: event for event in events if isinstance(event, Result) and event.own_step}
    known, entries = {trace.task.strip()}, []
    for step in trace.steps:
        entry = _entry(step, results.get(step.index), known)
        names = {name: clean(getattr(entry, name))[:_NAME] for name in ("agent", "kind")}
        texts = {name: clean(getattr(entry, name)) for name in ("given", "text", "heard")}
        entries.append(Entry(index=entry.index, acts=entry.acts, **names, **texts))
    tools = {tool.name: tool for step in trace.steps for tool in step.tools}.values()
    own = sorted((symptom for symptom in symptoms if not symptom.inherited), key=lambda symptom: -symptom.confidence)
    log = Log(
        task=clean(trace.task),
        result=clean("\n".join(filter(None, [as_text(trace.result), trace.error]))),
        entries=tuple(entries),
        symptoms=tuple((symptom.step, clean(symptom.evidence)) for symptom in own),
        tools=clean("\n".join(f"{tool.name}: {tool.description} {as_text(tool.parameters)}" for tool in tools)),
    )
    if contrast is None:
        return log
    facts = [(each.step, str(each)) for each in contrast.differences[:_MOST_FACTS] if not contrast.tools_only]
    origins = sorted(answer_origins(trace, events), key=lambda origin: -origin.share)[:_MOST_FACTS]
    facts += [(each.step, f'The result\'s "{each.value}" first appears here.') for each in origins if each.share > 0.2]
    return replace(log, reason=clean(trace.reason or ""), facts=tuple((step, clean(fact)) for step, fact in facts))


def _entry(step: Step, result: Result | None, known: set[str]) -> Entry:
    """`known` holds each text that has been shown, and gains this step's."""
    is_asked_for = result is not None and result.asked_at is not None and result.name != CODE
    given, heard = ["" if is_asked_for else as_text(step.arguments)], []
    for message in step.new_messages:
        if (text := str(message).strip()) and text not in known:
            known.add(text)
            if message.role == "user":
                heard.append(text)
            else:
                given.append(f"{message.role}: {text}")
    known.add(step.text.strip())
    role = step.reply.role if step.kind == "message" and step.reply else step.kind
    kind = f"{role} {step.name if step.kind != 'model' else ''}".strip()
    if result and not result.of_model:
        kind = f"result of {result.name or 'a tool'}" + f", asked at step {result.asked_at}" * (
            result.asked_at is not None
        )
    text = "\n".join(dict.fromkeys(filter(None, [step.text, step.error]))) if step.finished else "(never returned)"
    acts = role not in ("user", "system", "human")
    return Entry(step.index, step.agent or "", kind, "\n".join(filter(None, given)), text, acts, "\n".join(heard))


def longest_fit(entries: Sequence[Entry], room: int, shortest: int = SHORTEST) -> int | None:
    """The most bytes that each step can keep if all are to fit: short ones stay whole. None if they cannot."""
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
    """Runs of steps that each fit, with `most` bytes to a step."""
    start = used = 0
    for at, entry in enumerate(entries):
        size = size_of(entry.shown(most)) + 1
        if used + size > room and at > start:
            yield entries[start:at]
            start, used = at, 0
        used += size
    yield entries[start:]
