"""Questions to a person."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from autogen import ConversableAgent
from autogen.events.agent_events import InputRequestEvent
from autogen.io import run_response
from autogen.io.thread_io_stream import AsyncThreadIOStream, ThreadIOStream

from symrepl.adapter import HUMAN, Action, Answer, muted
from symrepl_adapters.ag2_classic.freezing import freeze
from symrepl_adapters.patching import Block, Original, wrap


def _question(asker: Any, prompt: str = "", *_: Any, **__: Any) -> Action[Any]:
    noted = getattr(asker, "_human_input", [])  # It becomes `ChatResult.human_input`; an override may not add to it.
    count = len(noted)

    def restore(answer: Answer) -> Any:
        if answer.detail != "not noted":
            noted.append(answer.output)
        return answer.output

    def save(reply: str) -> Answer:
        return Answer(reply, detail=None if len(noted) > count else "not noted")

    return Action("human", HUMAN, prompt, save=save, restore=restore)


def _answering(event: object) -> Block:
    """The chat's own thread has made the question a step. Whoever reads the events only passes it on."""
    return muted() if isinstance(event, InputRequestEvent) else contextlib.nullcontext()


def _events(original: Original, _: object, args: Any, kwargs: Any) -> Iterator[Any]:
    with contextlib.closing(original(*args, **kwargs)) as events:
        for event in events:
            with _answering(event):
                yield event


async def _aevents(original: Original, _: object, args: Any, kwargs: Any) -> AsyncIterator[Any]:
    async with contextlib.aclosing(original(*args, **kwargs)) as events:
        async for event in events:
            with _answering(event):
                yield event


def freeze_agent(speaker: Any) -> None:
    freeze(speaker, "get_human_input", _question)
    freeze(speaker, "a_get_human_input", _question)


def install() -> None:
    freeze_agent(ConversableAgent)
    for stream in (ThreadIOStream, AsyncThreadIOStream):
        freeze(stream, "input", _question)
    wrap(run_response.RunResponse, "_queue_generator", _events)
    wrap(run_response.RunIterResponse, "_generator", _events)
    wrap(run_response.AsyncRunResponse, "_queue_generator", _aevents)
    wrap(run_response.AsyncRunIterResponse, "_generator", _aevents)
