"""Traces as conversations: what the user, the agent and its tools said, across the runs of one conversation."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from symrepl._formats.conversation import error_in
from symrepl._trace import Json, Message, Role, Step, ToolSpec, Trace
from symrepl._trace.conversations import by_conversation, holds, user_turns

_FAILED = re.compile(
    r"""(?:HTTP )?[45]\d\d [A-Z]|\{.{0,80}"(?:(?:ok|success)": ?false|status": ?[45]\d\d\b|errors": ?\[[^]])"""
)
"""An HTTP status, or a field that flags a failure."""
LONGEST_MESSAGE = 4000
"""How many characters of what a user or the agent said are read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One message, or one result of a tool."""

    role: Role
    text: str
    trace: str
    step: int
    """The step that gave the text; for a prompt in a bundle, the first that was shown it."""
    tool: str = ""
    arguments: Json = None
    failed: bool = False
    asked_at: int | None = None
    """For a tool's result, the step that called for it."""

    @property
    def call(self) -> "Turn":
        """A tool's result, as the agent's turn that called for it."""
        return replace(self, step=self.step if self.asked_at is None else self.asked_at, role="assistant")


@dataclass(frozen=True, slots=True)
class Conversation:
    """The turns of all the runs that share a conversation id."""

    id: str
    traces: tuple[Trace, ...] = field(repr=False)
    turns: tuple[Turn, ...]
    tools: dict[str, ToolSpec]

    @property
    def origin(self) -> str:
        """Repeats of one task have one simulated user, who is one witness."""
        return self.traces[0].task_id or self.id


def conversations_of(traces: Iterable[Trace]) -> list[Conversation]:
    """A run that was given twice is read once."""
    return [_joined(key[0], runs) for key, runs in by_conversation(traces).items()]


def _joined(name: str, traces: Sequence[Trace]) -> Conversation:
    turns: list[Turn] = []
    for trace in traces:
        turns += _new_turns(turns, _turns_of(trace))
    tools = {tool.name: tool for trace in traces for step in trace.steps for tool in step.tools}
    return Conversation(name, tuple(traces), tuple(turns), tools)


def _new_turns(earlier: Sequence[Turn], turns: Sequence[Turn]) -> Iterator[Turn]:
    """A later request repeats the history, up to the last answer before the user's new message."""
    said = {(turn.role, turn.text) for turn in earlier}
    last_request = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=0)
    answers = (at for at in range(last_request) if turns[at].role == "assistant")
    history = max((at for at in answers if ("assistant", turns[at].text) in said), default=-1)
    for at, turn in enumerate(turns):
        if (turn.role, turn.text) not in said or (at > history and turn.role != "system"):
            yield turn


def _turns_of(trace: Trace) -> list[Turn]:
    turns: list[Turn] = []
    outputs: set[str] = set()
    asked_at: int | None = None
    later, lines = set(user_turns(trace)), set[str]()
    for step in trace.steps:
        heard = [turn for message in step.new_messages for turn in _heard(trace, step, message, outputs, later, lines)]
        lines.update(line for message in step.new_messages for line in message.text.splitlines())
        # What a program looks up before its first model call, it looks up for the message in that call.
        turns = heard + turns if asked_at is None and step.kind == "model" else turns + heard
        role: Role = step.reply.role if step.reply else "user" if step.kind == "human" else "tool"
        if role == "tool" and step.kind != "model":
            failed = bool(step.error or error_in(step.output) or _FAILED.match(step.text))
            result = Turn(role=role, text=step.text, trace=trace.id, step=step.index, tool=step.name, failed=failed)
            turns.append(replace(result, arguments=step.arguments, asked_at=asked_at))
        elif text := (step.reply.text if step.reply else step.text if role == "user" else ""):
            turns.append(_said(trace, step, role, text))
        asked_at = step.index if role == "assistant" else asked_at
        outputs.add(step.text.strip())
    if not any(turn.role == "user" for turn in turns) and trace.task:
        turns.insert(0, Turn(role="user", text=trace.task[:LONGEST_MESSAGE], trace=trace.id, step=0))
    return turns


def _heard(
    trace: Trace, step: Step, message: Message, outputs: set[str], later: set[tuple[int, str]], lines: set[str]
) -> Iterator[Turn]:
    """The messages of a prompt that no step of this run gave. `lines` are those of earlier prompts."""
    text = message.text.strip()
    if not text or text in outputs or (step.kind == "message" and message.role != "system"):
        return
    if message.role != "user" or (step.index, text) in later:
        yield _said(trace, step, message.role, text)
        return
    # The program may have wrapped the user's words, and what its tools gave, in a prompt of its own.
    own = functools.reduce(lambda rest, output: rest.replace(output, "\n\n"), (o for o in outputs if len(o) > 20), text)
    if not trace.task or trace.task == text or trace.task not in text:
        yield _said(trace, step, "user" if own == text else "system", own)
    elif not any(trace.task.splitlines()[0] in line for line in lines):
        yield _said(trace, step, "system", own.replace(trace.task, "\n\n"))
        yield _said(trace, step, "user", trace.task)
    elif answers := [
        each.reply.text.strip() for each in trace.steps[: step.index] if each.reply and holds(text, each.reply.text)
    ]:
        # The conversation so far, as one message: the user's new words follow the last answer.
        fresh = [line for line in text.rpartition(answers[-1])[2].splitlines() if line.strip() and line not in lines]
        yield from [_said(trace, step, "user", "\n".join(fresh))] * bool(fresh)


def _said(trace: Trace, step: Step, role: Role, text: str) -> Turn:
    if role in ("user", "assistant"):
        text = text.strip()[:LONGEST_MESSAGE]
    return Turn(role=role, text=text, trace=trace.id, step=step.index)
