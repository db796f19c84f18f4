"""A run as one sequence of what was heard, done and returned, whichever shape its trace has."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from symrepl._diagnose.symptoms.text import CODE_BLOCK, sentence_at
from symrepl._trace import Effect, Json, Message, Step, ToolCall, ToolSpec, Trace, as_text
from symrepl._trace.graph import Graph, Request

NEVER_RETURNED = "it never returned"
CODE = "code"
"""The name of a result that came from running a message's code block."""

_EXIT_CODE = re.compile(r"\bexit(?:ed with)?(?: \w+)?[ _]?(?:code|status)\W{0,3}(\d+)", re.IGNORECASE)
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)
_FAILED = re.compile(
    r"""\W{0,3}(?:\w*(?:error|exception)\b(?!s|["']?\s*:\s*(?:null|none|false|0|""))|traceback\b|fail(?:ed|ure)\b
    |timeout\b|(?:\w+\s){0,3}(?:timed\sout|not\sfound|denied)\b|(?:could\snot|unable\sto|cannot)\b
    |(?:invalid|unknown|no\ssuch)\s\w|(?:HTTP\W+)?[45]\d\d\W+(?:bad|unauth|forbid|not\s|too\s|internal|service))""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILED_FIELD = re.compile(
    r"""["'](?:error["']:\s*(?:["']\w|\{|true)|status["']:\s*["'](?:error|failed)|(?:ok|success)["']:\s*false)""",
    re.IGNORECASE,
)
_NOTHING = re.compile(r"\[\s*\]|\{\s*\}|no (?:\w+ ){0,3}(?:found|results?|matches)\b.{0,80}", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Heard:
    """Text that came from outside the agent: instructions, or what a user said."""

    step: int
    agent: str | None
    """Who heard it; None where everyone did."""
    text: str
    system: bool = False
    images: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Shown:
    """A turn or result from before the run, such as a worked example or an earlier conversation."""

    step: int
    agent: str | None
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """What an agent said and called in one step."""

    step: int
    agent: str | None
    text: str
    calls: tuple[ToolCall, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    stop_reason: str | None = None
    inputs_known: bool = True
    """False in a log of plain messages, whose speakers may have used tools out of sight."""
    last: bool = False
    """Whether this is the agent's last turn."""
    final: bool = False
    """Whether this is the run's last turn."""

    @property
    def acts(self) -> bool:
        return bool(self.calls) or CODE_BLOCK.search(self.text) is not None

    @property
    def written_calls(self) -> list[str]:
        """The tools that a reply without calls has calls of in its text, as `name(…)` or as JSON."""
        if self.calls or not self.tools:
            return []
        names = "|".join(re.escape(tool.name) for tool in self.tools)
        found = re.findall(rf"""\b({names})\(|name["']?\s*[:=]\s*["']({names})["']""", self.text)
        return list(dict.fromkeys(map("".join, found)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """What a tool, a code run or a failed model call gave back."""

    step: int
    agent: str | None
    name: str
    arguments: Json = None
    text: str = ""
    error: str | None = None
    asked_at: int | None = None
    """The step that made the call; None where the program did."""
    effect: Effect | None = None
    own_step: bool = True
    """False where the trace has the result only in the prompt of `step`."""
    of_model: bool = False

    @property
    def is_tool_call(self) -> bool:
        return not self.of_model and self.name not in ("", CODE)

    @property
    def empty(self) -> bool:
        """Whether a search found nothing. A blank result is not empty: many tools return none."""
        return not self.error and _NOTHING.fullmatch(self.text.strip()) is not None

    @property
    def good(self) -> bool:
        return not self.error and not self.empty


Event: TypeAlias = Heard | Shown | Turn | Result


def signature(name: str, arguments: Json) -> str:
    """What two calls share if they are the same call."""
    return name + json.dumps(arguments, sort_keys=True, default=str)


def read_events(trace: Trace, graph: Graph) -> tuple[Event, ...]:
    reader = _Reader(trace)
    events: list[Event] = [Heard(step=0, agent=None, text=trace.task)] if trace.task else []
    for step in trace.steps:
        events.extend(reader.read(step, graph.request(step.index)))
    last = {event.agent: at for at, event in enumerate(events) if isinstance(event, Turn)}
    final = max(last.values(), default=None)
    for at in last.values():
        if isinstance(turn := events[at], Turn):
            events[at] = replace(turn, last=True, final=at == final)
    return tuple(events)


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self._steps = trace.steps
        self._logs_calls = any(step.reply and step.reply.tool_calls for step in trace.steps)
        self._unanswered: dict[str, list[Request]] = {}
        self._said: set[str] = set()
        self._last_code: Step | None = None

    def read(self, step: Step, request: Request | None) -> Iterator[Event]:
        for message in step.new_messages:
            yield from self._prompted(step, message)
        reply = step.reply
        if step.kind == "human" or (step.kind == "message" and reply and reply.role in ("system", "user")):
            system, images = bool(reply and reply.role == "system"), bool(reply and reply.images)
            yield Heard(step=step.index, agent=None, text=step.text, system=system, images=images)
        elif reply is None or reply.role == "tool":
            yield self._result(step, request)
        elif self._last_code and step.kind == "message" and _EXIT_CODE.search(step.text[:200]):
            code, self._last_code = self._last_code, None
            yield Result(
                step=step.index,
                agent=code.agent,
                name=CODE,
                text=step.text,
                error=_failure(step.text),
                asked_at=code.index,
            )
        else:
            yield self._turn(step, reply)

    def _turn(self, step: Step, reply: Message) -> Turn:
        self._said.add(str(reply))
        for call in reply.tool_calls:
            self._unanswered[call.id] = []
        for call in reply.tool_calls:
            self._unanswered[call.id].append(Request(step.index, call))
        if CODE_BLOCK.search(reply.text):
            self._last_code = step
        return Turn(
            step=step.index,
            agent=step.agent,
            text=reply.text,
            calls=reply.tool_calls,
            tools=step.tools,
            stop_reason=step.stop_reason,
            inputs_known=step.kind == "model" or self._logs_calls,
        )

    def _result(self, step: Step, request: Request | None) -> Result:
        asker = self._steps[request.step] if request else self._last_code if step.kind == "code" else None
        if request and request in (waiting := self._unanswered.get(request.call.id, [])):
            waiting.remove(request)
        error = step.error or _failure(step.text)
        if not step.finished:
            error = error or NEVER_RETURNED
        elif step.reply and step.reply.is_error:
            error = error or step.text or "it failed"
        return Result(
            step=step.index,
            agent=(asker or step).agent,
            name=request.call.name if request else CODE if step.kind == "code" else step.name,
            arguments=request.call.arguments if request else step.arguments,
            text=as_text(step.output),
            error=error,
            asked_at=asker.index if asker else None,
            effect="state" if step.changes and step.effect in (None, "read") else step.effect,
            of_model=step.kind == "model",
        )

    def _prompted(self, step: Step, message: Message) -> Iterator[Event]:
        waiting = self._unanswered.get(message.tool_call_id or "")
        if message.role == "tool" and waiting:
            # No step ran this call: a delegation, a call that the framework refused, or a tool out of sight.
            request = waiting.pop(0)
            yield Result(
                step=step.index,
                agent=step.agent,
                name=request.call.name,
                arguments=request.call.arguments,
                text=message.text,
                error=(message.text or "it failed") if message.is_error else _failure(message.text),
                asked_at=request.step,
                own_step=False,
            )
        elif message.role in ("system", "user"):
            yield Heard(
                step=step.index,
                agent=step.agent,
                text=message.text,
                system=message.role == "system",
                images=bool(message.images),
            )
        elif waiting is None and str(message) not in self._said:
            yield Shown(step=step.index, agent=step.agent, text=str(message))


def _failure(text: str) -> str | None:
    """The line that shows a failure, where a result reports one in its text."""
    if exited := _EXIT_CODE.search(text[:200]):
        if not int(exited[1]):
            return None
        return next(reversed(_EXCEPTION.findall(text)), None) or sentence_at(text, exited.start())
    if _FAILED.match(text) or _FAILED_FIELD.search(text[:200]):
        return next(reversed(_EXCEPTION.findall(text)), None) or text.strip().partition("\n")[0]
    return None
