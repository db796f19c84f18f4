"""Finding what is new in each prompt of a run."""

from collections.abc import Iterable

from symrepl._trace.messages import History, Message


class Prompts:
    """The prompts of one run, as a tree in which equal beginnings are shared."""

    def __init__(self) -> None:
        self._links: dict[tuple[History | None, tuple[object, ...]], History] = {}

    def add(self, messages: Iterable[Message], after: History | None = None) -> tuple[History, tuple[Message, ...]]:
        """Return the prompt made of `after` and `messages`, and those messages that no prompt had there yet."""
        history, new = after, []
        for message in messages:
            key = (history, (message.role, message.name, message.tool_call_id, message.images, str(message)))
            if key not in self._links:
                self._links[key] = History((message,), history)
                new.append(message)
            history = self._links[key]
        return history or History(), tuple(new)
