"""Model and tool steps for formats that store each message once, and no prompts."""

from dataclasses import replace
from typing import Any

from symrepl._formats.calls import OpenCalls, run_of
from symrepl._trace import History, Message, Prompts, Step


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
        """A tool step, or a message step where the log lacks the call."""
        asked = self._open.answer(result.tool_call_id, None if result.tool_call_id else result.name)
        lone = Step(index=0, kind="message", name=result.name or "", output=result.text, reply=result)
        step = run_of(asked.call, result.text) if asked else lone
        self.add(replace(step, error=(result.text or "The tool failed.") if result.is_error else step.error, **facts))
        self.tell(replace(result, name=step.name or None))

    def add_human(self, said: Message, **facts: Any) -> None:
        self.add(Step(index=0, kind="human", agent="user", name="user", output=said.text, **facts))
        self.tell(said)

    def end(self) -> None:
        """Calls that never got a result are steps too."""
        for asked in self._open.unanswered():
            self.add(replace(run_of(asked.call, None), finished=False))
