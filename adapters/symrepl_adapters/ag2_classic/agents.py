"""Agents: who is speaking, by the name that the user gave, what they ask a person, and their cache of answers."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from autogen import Cache, ConversableAgent, GroupChat, OpenAIWrapper
from autogen.agentchat.group.group_tool_executor import GroupToolExecutor
from autogen.events.agent_events import InputRequestEvent
from autogen.io import run_response
from autogen.io.thread_io_stream import AsyncThreadIOStream, ThreadIOStream
from autogen.oai.client import LEGACY_CACHE_DIR

from symrepl.adapter import (
    HUMAN,
    Action,
    Answer,
    Block,
    Original,
    agent,
    freeze,
    in_run,
    muted,
    perform,
    purpose,
    replaying,
    take_result,
    within,
    wrap,
)
from symrepl_adapters.ag2_classic import code

_QUESTIONS = ("get_human_input", "a_get_human_input")
_works_for: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()
"""For each agent that AG2 makes for its own ends, the name of the user's agent behind it. None: the caller."""


def _speaking(speaker: Any, *_: Any, **__: Any) -> Block:
    # Users override an agent's methods, on a subclass or on the object, so each agent is looked at when it speaks.
    freeze(speaker, _QUESTIONS, _question)
    code.freeze_agent(speaker)
    if isinstance(speaker, GroupToolExecutor) or _works_for.get(speaker, speaker) is None:
        return contextlib.nullcontext()
    return agent(speaker.name)


@contextlib.contextmanager
def _selecting(_: object, last_speaker: Any, selector: Any, *__: Any, **___: Any) -> Iterator[None]:
    with agent(selector.name), purpose("speaker selection"):
        yield


def _selection_agents(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    agents = original(*args, **kwargs)
    _works_for.update(dict.fromkeys(agents))
    return agents


@contextlib.contextmanager
def _summarizing(sender: Any, prompt: str, messages: Any, llm_agent: Any = None, *_: Any, **__: Any) -> Iterator[None]:
    writer = llm_agent if llm_agent and llm_agent.client is not None else sender
    with agent(writer.name), purpose("summary"):
        yield


@contextlib.contextmanager
def _run_executor(original: Original, owner: Any, args: Any, kwargs: Any) -> Iterator[Any]:
    with original(*args, **kwargs) as executor:
        _works_for[executor] = owner.name
        yield executor


def behind(executor: Any) -> str:
    """Whose step a function call is: its executor's, unless AG2 made the executor."""
    caller = executor.get_tool_call_originator() if isinstance(executor, GroupToolExecutor) else None
    return str(caller or _works_for.get(executor) or executor.name)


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


class _FrozenCache:
    """AG2's cache of model answers, with each look-up recorded, since a hit makes no request.

    A replay or fork leaves the real one alone: its trials would repeat each other, and the answer to a hint would be
    kept under the prompt without it.
    """

    def __init__(self, opened: Callable[[], Any]) -> None:
        self._opened = functools.cache(opened)

    def __enter__(self) -> "_FrozenCache":
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def get(self, key: object, default: object = None) -> Any:
        def look_up() -> Any:
            if replaying():
                return default
            with self._opened() as cache:
                return cache.get(key, default)

        def save(response: Any) -> Answer:
            if getattr(response, "message_retrieval_function", None) is not None:
                response = response.model_copy(update={"message_retrieval_function": None})
            return Answer(response, detail=None if response is default else key)

        def restore(answer: Answer) -> Any:
            return answer.output if answer.detail == key else default

        # The key is no argument, so that a changed prompt diverges at the model's step.
        return perform(Action("internal", "cache", None, save=save, restore=restore), look_up)

    def set(self, key: object, value: object) -> None:
        if not replaying():
            with muted(), self._opened() as cache:
                cache.set(key, value)


def _create_config(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    request, options = original(*args, **kwargs)
    cache, seed = options.get("cache"), options.get("cache_seed")
    if in_run() and (cache is not None or seed is not None):
        options["cache"] = _FrozenCache(lambda: Cache.disk(seed, LEGACY_CACHE_DIR) if cache is None else cache)
    return request, options


def install() -> None:
    freeze(ConversableAgent, _QUESTIONS, _question)
    for stream in (ThreadIOStream, AsyncThreadIOStream):
        freeze(stream, "input", _question)
    wrap(run_response.RunResponse, "_queue_generator", _events)
    wrap(run_response.RunIterResponse, "_generator", _events)
    wrap(run_response.AsyncRunResponse, "_queue_generator", _aevents)
    wrap(run_response.AsyncRunIterResponse, "_generator", _aevents)
    for method in ("generate_reply", "generate_oai_reply", "generate_init_message"):
        within(ConversableAgent, (method, f"a_{method}"), _speaking)
    within(ConversableAgent, ("run_input_guardrails", "run_output_guardrails"), _speaking)
    within(GroupChat, ("_auto_select_speaker", "a_auto_select_speaker"), _selecting)
    within(ConversableAgent, "_reflection_with_llm", _summarizing)
    take_result(ConversableAgent, ("initiate_chat", "a_initiate_chat"), lambda chat: chat.summary or None)
    wrap(GroupChat, "_create_internal_agents", _selection_agents)
    wrap(ConversableAgent, "_create_or_get_executor", _run_executor)
    wrap(OpenAIWrapper, "_separate_create_config", _create_config)
