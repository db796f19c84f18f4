"""What happened in a run, as rows that can be counted. Its outcome and labels play no part."""

import hashlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from symrepl._diagnose.actions import Actions
from symrepl._diagnose.symptoms import symptoms_in
from symrepl._diagnose.symptoms.events import Event, Heard, Result, Turn, read_events, signature
from symrepl._formats.values import parsed, without_answers
from symrepl._trace import Json, Trace, as_text
from symrepl._trace.graph import dependencies

Channel = Literal["told", "asked", "heard", "said", "sent", "returned"]
"""Instructions, the user's request and later words; the agent's words and calls; what tools gave back."""

MAX_TEXT = 8000
ANY = "*"
_MAX_FIELDS = 40
_MAX_VALUE = 40
_MAX_DEPTH = 4
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,11})(?:\.\d+)?")
_IDENTIFIER = re.compile(r"(?:^|[._-])(?:id|ID|uuid|number|zip|code)s?$|[a-z]Ids?$")
_PARTICULAR = re.compile(r"https?://\S+|(?<!\w)'[^']{0,80}'|`[^`]{0,80}`|(?<!\w)(?![45]\d\d [A-Z])[\w.@/-]*\d[\w@/:-]*")
_YES = re.compile(r"\byes\b", re.I)
_SHAPED = re.compile(r"(?<![\w-])-?[^\s\d\w(\"'.,:-]?\d(?:[\d.,:/-]*\d)?[%°]?")
_HANDS_OVER = re.compile(r"escalat|human|give_?up|apolog|abort", re.I)
_GRADE = (
    r"pass(?:ed|es|ing)?|fail(?:ed|ure|ures|ing)?|success(?:ful)?|succeeded|(?:in)?correct(?:ness)?|wrong|(?:un)?"
    r"(?:re)?solved|reward|score|graded?r?|verdict|outcome|label(?:led|ed)?|expected|feedback|rating|thumbs|good|bad"
)
_GRADING_TAG = re.compile(rf"(?<![a-z])(?:{_GRADE})(?![a-z])|^(?:result|status|judge|error)\b|^ok$", re.I)
_GRADING_FIELD = re.compile(r"(?:^|[._])(?:reward|grader?|verdict|(?:is_)?correct)(?:$|[._])", re.I)


class Line(NamedTuple):
    """One thing said, called or returned."""

    at: int
    step: int
    channel: Channel
    name: str
    """The tool's, or else the agent's."""
    text: str
    late: bool
    """Whether it follows an error or the run's last action, and so is more likely a sign than a cause."""


class Fact(NamedTuple):
    """Something that holds of a run, as `kind:subject` or `kind:subject=value`."""

    fact: str
    at: int | None = None
    """The line that shows it; None where it holds of the whole run."""
    value: float | None = None
    late: bool = False
    instruction: str | None = None


def read_facts(trace: Trace) -> tuple[list[Line], list[Fact]]:
    events = read_events(trace, dependencies(trace))
    has_records = any(isinstance(each, Result) and not each.effect and each.text[:1] == "{" for each in events)
    reader = _Reader(
        events, {tool for tool, sign in Actions(trace).signs if sign == "writes"} if has_records else set()
    )
    # The first event restates the task, which a user's own message tells better.
    restated = bool(trace.task) and any(isinstance(each, Heard) and not each.system for each in events[1:])
    for event in events[restated:]:
        reader.read(event)
    lines = reader.finished_lines()
    first_of_step = {line.step: line for line in reversed(lines) if line.channel not in ("told", "asked", "heard")}
    facts = [Fact(fact, at, value, lines[at].late) for (fact, value), at in reader.facts.items()]
    for rule, symptom in {each.rule: each for each in reversed(symptoms_in(events))}.items():
        at, late = (line.at, line.late) if (line := first_of_step.get(symptom.step)) else (None, False)
        facts.append(Fact(f"symptom:{rule}", at, None, late or symptom.inherited, symptom.instruction))
    return lines, [*facts, *_setup(trace), *_input(trace, lines), *_totals(trace, lines)]


class _Reader:
    """The lines and facts of a run so far. `writers` are the tools that were seen to change a record."""

    def __init__(self, events: Sequence[Event], writers: set[str]) -> None:
        self.facts: dict[tuple[str, float | None], int] = {}
        """Each fact and number, with the first line that shows it."""
        self._lines: list[Line] = []
        self._counts: Counter[str] = Counter()
        self._previous: str | None = None
        self._first_error = math.inf
        self._agreed_at: dict[int, tuple[bool, int]] = {}
        """For each step that called a tool: whether the user's last words were a yes, and the call's line."""
        self._agreed = False
        rules = "\n".join(event.text for event in events if isinstance(event, Heard) and event.system).lower()
        self._consent_is_due = _YES.search(rules) is not None
        self._writers = writers

    def read(self, event: Event) -> None:
        if isinstance(event, Heard):
            self._heard(event)
        elif isinstance(event, Turn):
            if event.text.strip() or not event.calls:
                self._line(event.step, "said", event.agent, event.text)
            for call in event.calls:
                self._call(event.step, call.name, call.arguments, str(call))
            if event.agent and event.agent != "assistant":
                self._note(f"agent:{event.agent}")
        elif isinstance(event, Result):
            self._result(event)

    def finished_lines(self) -> list[Line]:
        acts = [line.at for line in self._lines if line.channel == "sent"]
        spoken = [line.at - 1 for line in self._lines if line.channel == "said"]
        end = min(self._first_error, max(acts or spoken, default=math.inf))
        return [
            line._replace(late=True) if line.at > end and line.channel not in ("told", "asked") else line
            for line in self._lines
        ]

    def _heard(self, event: Heard) -> None:
        if event.system and self._again(f"told {event.text}"):
            return
        channel: Channel = "told" if event.system else "heard" if self._again("asked") else "asked"
        self._line(event.step, channel, event.agent, event.text)
        if event.system:
            self._note(f"prompt:{hashlib.sha256(event.text.encode(errors='replace')).hexdigest()[:8]}")
        else:
            self._agreed = _YES.search(event.text) is not None

    def _call(self, step: int, tool: str, arguments: Json, text: str) -> None:
        self._line(step, "sent", tool, text)
        self._agreed_at[step] = self._agreed, len(self._lines) - 1
        self._note(f"call:{tool}", self._again(f"call {tool}") + 1)
        if self._again(signature(tool, arguments)):
            self._note(f"repeated:{tool}")
        if self._previous not in (None, tool):
            self._note(f"next:{self._previous}>{tool}")
        self._previous = tool
        for name in arguments if isinstance(arguments, dict) else ():
            self._note(f"given:{tool}.{name}")
        self._fields("argument", tool, arguments)

    def _result(self, result: Result) -> None:
        tool = result.name or "tool"
        if result.asked_at not in self._agreed_at:
            self._call(result.step, tool, result.arguments, as_text(result.arguments))
        self._line(result.step, "returned", tool, result.text or result.error or "")
        if result.error:
            self._first_error = min(self._first_error, len(self._lines) - 1)
            for fact in (ANY, tool, f"{tool}={error_signature(result.error)}"):
                self._note(f"error:{fact}")
        elif result.empty:
            self._note(f"empty:{tool}")
        else:
            self._fields("result", tool, without_answers(parsed(result.text)))
        if not result.error and (result.effect != "read" if result.effect else tool in self._writers):
            agreed, at = self._agreed_at[result.asked_at if result.asked_at in self._agreed_at else result.step]
            self._note(f"change:{ANY}", self._again("change") + 1, at)
            for name in (ANY, tool) if self._consent_is_due and not agreed else ():
                self._note(f"unconfirmed:{name}", at=at)

    def _fields(self, kind: str, tool: str, value: Json) -> None:
        for path, leaf in itertools.islice(_leaves(value, "", _MAX_DEPTH), _MAX_FIELDS):
            name, text = f"{kind}:{tool}.{path or 'value'}", "null" if leaf is None else as_text(leaf)
            if kind == "result" and _GRADING_FIELD.search(path):
                continue
            if len(text) <= _MAX_VALUE:
                self._note(f"{name}={text}")
            if _NUMBER.fullmatch(text) and not _IDENTIFIER.search(path):
                self._note(name, float(text))

    def _line(self, step: int, channel: Channel, name: str | None, text: str) -> None:
        handed_over = channel in ("sent", "returned") and _HANDS_OVER.search(name or "") is not None
        self._lines.append(Line(len(self._lines), step, channel, name or "", text[:MAX_TEXT], handed_over))

    def _note(self, fact: str, value: float | None = None, at: int | None = None) -> None:
        self.facts.setdefault((fact, value), len(self._lines) - 1 if at is None else at)

    def _again(self, what: str) -> int:
        """How often this came before."""
        self._counts[what] += 1
        return self._counts[what] - 1


def error_signature(error: str) -> str:
    """An error less its ids, numbers and quoted values."""
    return _PARTICULAR.sub("#", " ".join(error[:400].split()))[:100]


def _leaves(value: Json, path: str, depth: int) -> Iterator[tuple[str, Json]]:
    """A list's items share its path, and its length is a field."""
    if not isinstance(value, dict | list):
        yield path, value
    elif depth and isinstance(value, list):
        yield f"{path}.length".lstrip("."), len(value)
        for item in value[:5]:
            yield from _leaves(item, path, depth - 1)
    elif depth and isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}".lstrip("."), depth - 1)


def _setup(trace: Trace) -> Iterator[Fact]:
    yield from (Fact(f"tag:{tag}") for tag in dict.fromkeys(trace.tags) if not _GRADING_TAG.search(tag))
    models = dict.fromkeys(step.name for step in trace.steps if step.kind == "model" and step.name)
    yield from (Fact(f"model:{name}") for name in models)
    yield from (Fact(f"package:{name}={version}") for name, version in trace.packages.items())
    if trace.commit:
        yield Fact(f"commit:{trace.commit[:12]}")


def _input(trace: Trace, lines: Sequence[Line]) -> Iterator[Fact]:
    """A request's signs, the shapes of its numbers (`$#.#`, `-#`, `#/#/#`), and its largest and smallest number."""
    at, text = next((line.at for line in lines if line.channel == "asked"), None), trace.task[:MAX_TEXT]
    shapes = [re.sub(r"\d+", "#", each) for each in _SHAPED.findall(text)]
    shapes += [each for each in text if not (each.isalnum() or each.isspace() or each in ".,")]
    shapes += ["letters outside ASCII"] * any(each.isalpha() and not each.isascii() for each in text)
    yield from (Fact(f"input:{shape}", at) for shape in list(dict.fromkeys(shapes))[:_MAX_FIELDS])
    numbers = [float(each) for each in re.findall(r"(?<![\w./:,-])\d{1,12}(?:\.\d+)?(?![\w/:-])", text)]
    yield from (Fact("input:a number", at, extreme(numbers)) for extreme in (min, max) if numbers)
    yield from [Fact("input:a length", at, float(len(text)))] * bool(text)


def _totals(trace: Trace, lines: Sequence[Line]) -> Iterator[Fact]:
    totals = {
        "steps": len(trace.steps),
        "calls": sum(line.channel == "sent" for line in lines),
        "tokens": sum(step.usage.total for step in trace.steps if step.usage),
        "seconds": round(max((step.ended or step.started or 0 for step in trace.steps), default=0), 1),
    }
    yield from (Fact(f"total:{name}", None, float(value), True) for name, value in totals.items() if value)
    # In another tool's log, `error` may be the grader's word.
    if trace.error and trace.format == "bundle":
        yield Fact(f"raised:{error_signature(trace.error)}", late=True)
