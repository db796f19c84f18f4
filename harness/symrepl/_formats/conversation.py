"""Model and tool steps for formats that store each message once, and no prompts."""

from dataclasses import replace

from symrepl._trace import History, Message, Prompts, Step


class Conversation:
    """One agent's growing prompt. Its steps go into a list that it may share with other agents."""

    def __init__(self, agent: str | None, steps: list[Step]) -> None:
        self._agent = agent
        self._steps = steps
        self._prompts = Prompts()
        self._history: History | None = None
        self._unsent: list[Message] = []

    def tell(self, *messages: Message) -> None:
        self._unsent += messages

    def start_again(self) -> None:
        self._history, self._unsent = None, []

    def add(self, step: Step) -> None:
        if step.kind == "model":
            self._history, new = self._prompts.add(self._unsent, after=self._history)
            step = replace(step, prompt=self._history, new_messages=new, output=str(step.reply or ""))
            self._unsent = [step.reply] if step.reply else []
        self._steps.append(replace(step, index=len(self._steps), agent=self._agent))
