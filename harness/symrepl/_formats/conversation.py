"""Model and tool steps from a log's messages: each result goes to its call, and each reply gets its prompt."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from symrepl._formats.values import Fields, first, parsed, word
from symrepl._providers.loose import mapping
from symrepl._trace import History, Json, Message, Prompts, Step, ToolCall, as_text

_ERROR_TEXT = re.compile(
    r"\s*(?:\[?(?:error|exception)(?:\]|\s*[:!]| (?:execut|call|runn|invok)ing\b| occurred\b)"
    r"|[\w.]{1,80}(?:error|exception):|traceback \(most recent|an error occurred\b|<tool_use_error>)",
    re.IGNORECASE,
)
_MOST_PARALLEL = 100
"""Among this many calls of one tool, the one with a run's arguments is looked for."""


def error_in(result: Json) -> str | None:
    """The result's text, where it says that it is an error."""
    found = mapping(parsed(result))
    flagged = first(found, "error", "isError", "is_error") or word(found.get("status")).lower() == "error"
    return as_text(result) if flagged or (isinstance(result, str) and _ERROR_TEXT.match(result)) else None


def failure_of(result: Message) -> str | None:
    """The error, where a tool's result is marked as one or says that it is one."""
    return (result.text or "The tool failed.") if result.is_error else error_in(result.text)


def run_of(call: ToolCall, result: Message | None) -> Step:
    """The tool step for a call and its result, without its index or agent."""
    step = Step(index=0, kind="tool", name=call.name, arguments=call.arguments)
    return step if result is None else replace(step, output=result.text, error=failure_of(result))


@dataclass(slots=True, eq=False)
class Asked:
    """A tool call, and who made it."""

    call: ToolCall
    agent: str | None
    answered: bool = False


class OpenCalls:
    """The calls of a run that have no result yet.

    Ids may be reused or missing, so a result goes to the latest turn that has a fitting call,
    and within that turn to the first.
    """

    def __init__(self) -> None:
        # By each key that can find them, the calls in reverse order of preference, so that a long run stays linear.
        self._waiting: defaultdict[tuple[str, str], list[Asked]] = defaultdict(list)
        self._asked: list[Asked] = []

    def ask(self, calls: tuple[ToolCall, ...], agent: str | None) -> None:
        self._asked += (turn := [Asked(call, agent) for call in calls])
        for asked in reversed(turn):
            for key in {("id", asked.call.id), ("name", asked.call.name), ("name", "")}:
                self._waiting[key].append(asked)

    def answer(self, call_id: str | None, name: str | None, arguments: Json = None) -> Asked | None:
        """Find the call by its id, or else by its tool's name and the arguments of the run; with neither, the next."""
        by_id = self._take(("id", call_id)) if call_id else None
        return by_id or self._take(("id", "") if call_id and not name else ("name", name or ""), mapping(arguments))

    def unanswered(self) -> list[Asked]:
        """Gives them up, in the order in which they were made."""
        left, self._asked = [asked for asked in self._asked if not asked.answered], []
        self._waiting.clear()
        return left

    def _take(self, key: tuple[str, str], arguments: Fields | None = None) -> Asked | None:
        waiting = self._waiting[key]
        while waiting and waiting[-1].answered:
            waiting.pop()
        if not waiting:
            return None
        # A program may run calls in another order than they were made, or skip one, and may add default arguments.
        near = (asked for asked in reversed(waiting[-_MOST_PARALLEL:]) if not asked.answered)
        fitting = (asked for asked in near if arguments and mapping(asked.call.arguments).items() <= arguments.items())
        asked = max(fitting, key=lambda each: len(mapping(each.call.arguments)), default=waiting[-1])
        asked.answered = True
        return asked


class Conversation:
    """One agent's growing prompt. Its steps go into a list that it may share with other agents.

    A method's `facts` are further fields of the step that it adds.
    """

    def __init__(self, agent: str | None, steps: list[Step]) -> None:
        self.agent = agent
        self._steps = steps
        self._prompts = Prompts()
        self._history: History | None = None
        self._unsent: list[Message] = []
        self._open = OpenCalls()

    def tell(self, *messages: Message) -> None:
        self._unsent += messages

    def start_again(self) -> None:
        self._history, self._unsent = None, []

    def add(self, step: Step) -> None:
        if step.kind == "model":
            self._history, new = self._prompts.add(self._unsent, after=self._history)
            step = replace(step, prompt=self._history, new_messages=new, output=str(step.reply or ""))
            self._unsent = [step.reply] if step.reply else []
        self._steps.append(replace(step, index=len(self._steps), agent=step.agent or self.agent))

    def add_reply(self, reply: Message, **facts: Any) -> None:
        """A model step, whose tool calls then wait for `add_result`."""
        self.end()
        self.add(Step(index=0, kind="model", reply=reply, **facts))
        self.expect(reply)

    def expect(self, reply: Message) -> None:
        self._open.ask(reply.tool_calls, self.agent)

    def add_result(self, result: Message, **facts: Any) -> None:
        """A tool step for the open call that it answers, or a message step where the log lacks the call."""
        if asked := self._open.answer(result.tool_call_id, None if result.tool_call_id else result.name):
            self.add_run(asked.call, result, **facts)
            return
        lone = Step(index=0, kind="message", name=result.name or "", output=result.text, reply=result, **facts)
        self.add(replace(lone, error=failure_of(result)))
        self.tell(result)

    def add_run(self, call: ToolCall, result: Message | None, **facts: Any) -> None:
        """A tool step, where the log itself puts a result beside its call."""
        self.add(replace(run_of(call, result), **facts))
        if result is not None:
            self.tell(replace(result, name=call.name or None) if result.role == "tool" else result)

    def add_human(self, said: Message, **facts: Any) -> None:
        self.add(Step(index=0, kind="human", agent="user", name="user", output=said.text, **facts))
        self.tell(said)

    def end(self) -> None:
        """Calls that never got a result are steps too."""
        for asked in self._open.unanswered():
            self.add_run(asked.call, None, finished=False)


def final_answer(steps: Sequence[Step]) -> str | None:
    replies = (step.reply for step in reversed(steps) if step.reply)
    return next((reply.text for reply in replies if reply.role == "assistant" and reply.text), None)
