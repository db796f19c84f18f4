"""Who is speaking, by the name that the user gave."""

import contextlib
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from autogen import ConversableAgent, GroupChat
from autogen.agentchat.group.group_tool_executor import GroupToolExecutor

from symrepl.adapter import agent, purpose
from symrepl_adapters.ag2_classic import code, people
from symrepl_adapters.patching import Block, Original, within, wrap

_works_for: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()
"""For each agent that AG2 makes for its own ends, the name of the user's agent behind it. None: the caller."""


def _speaking(speaker: Any, *_: Any, **__: Any) -> Block:
    # Users override an agent's methods, on a subclass or on the object, so each agent is looked at when it speaks.
    people.freeze_agent(speaker)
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


def install() -> None:
    for method in ("generate_reply", "generate_oai_reply", "generate_init_message"):
        within(ConversableAgent, method, _speaking)
        within(ConversableAgent, f"a_{method}", _speaking)
    for method in ("run_input_guardrails", "run_output_guardrails"):
        within(ConversableAgent, method, _speaking)
    for method in ("_auto_select_speaker", "a_auto_select_speaker"):
        within(GroupChat, method, _selecting)
    within(ConversableAgent, "_reflection_with_llm", _summarizing)
    wrap(GroupChat, "_create_internal_agents", _selection_agents)
    wrap(ConversableAgent, "_create_or_get_executor", _run_executor)
