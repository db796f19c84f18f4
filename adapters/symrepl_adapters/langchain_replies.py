"""The messages that a LangChain tool writes itself, fitted to the call that a recorded answer serves.

In a fork that call has another id, and comes at the end of another conversation.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

Quote = tuple[int, int, int, int, int | None]
"""Which list of the output, where in it and how many messages, and the slice of the conversation that they are."""


def conversation_in(arguments: Iterable[Any]) -> list[Any]:
    """A tool is given a runtime, the graph's state, or the state's messages."""
    for value in arguments:
        state = value.state if type(value).__name__ == "ToolRuntime" else value
        found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
        if isinstance(found, list) and found and isinstance(found[-1], BaseMessage):
            return list(found)
    return []


def quotes(output: Any, conversation: list[Any]) -> list[Quote]:
    """Where the output passes on the conversation, as a handoff does."""
    places, found = {id(message): place for place, message in enumerate(conversation)}, []
    for number, messages in enumerate(_message_lists(output)):
        runs: dict[int, list[int]] = {}
        for position, message in enumerate(messages):
            if (place := places.get(id(message))) is not None:
                runs.setdefault(place - position, []).append(position)
        for shift, positions in runs.items():
            start, stop = positions[0] + shift, positions[-1] + shift + 1
            if stop - start == len(positions):
                found.append((number, positions[0], stop - start, *_slice(start, stop, len(conversation))))
    return found


def _slice(start: int, stop: int, length: int) -> tuple[int, int | None]:
    """Counted from the end, but for the opening and for all up to the call."""
    if start == 0 and stop < length - 1:
        return start, stop
    return start and start - length, stop - length or None


def refit(output: Any, call_id: str | None, quoted: list[Quote], conversation: list[Any]) -> None:
    lists = list(_message_lists(output))
    for messages in lists if call_id else ():
        for message in reversed(messages):
            if isinstance(message, ToolMessage):
                message.tool_call_id = str(call_id)
                break
            if isinstance(message, dict) and "tool_call_id" in message:
                message["tool_call_id"] = call_id
                break
    for number, position, count, start, stop in sorted(quoted, reverse=True) if conversation else ():
        if number < len(lists):
            lists[number][position : position + count] = conversation[start:stop]


def _message_lists(output: Any) -> Iterator[list[Any]]:
    """Of a message, a `Command` and its `Send`s, or a list of those."""
    if isinstance(output, list | tuple):
        for each in output:
            yield from _message_lists(each)
    elif isinstance(output, ToolMessage):
        yield [output]
    elif type(output).__module__ == "langgraph.types":
        state = getattr(output, "update", None) or getattr(output, "arg", None)
        messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
        if messages is not None:
            yield messages if isinstance(messages, list) else [messages]
        yield from _message_lists(getattr(output, "goto", ()))
