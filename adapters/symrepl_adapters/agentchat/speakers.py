"""Who is speaking, what an orchestrator is asking for, and what a person answers."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Set
from contextvars import ContextVar
from typing import Any

from autogen_agentchat.agents import BaseChatAgent, UserProxyAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.teams import BaseGroupChat, DiGraph
from autogen_agentchat.teams._group_chat._base_group_chat_manager import BaseGroupChatManager
from autogen_agentchat.teams._group_chat._chat_agent_container import ChatAgentContainer
from autogen_agentchat.teams._group_chat._events import SerializableException
from autogen_agentchat.teams._group_chat._magentic_one._magentic_one_orchestrator import MagenticOneOrchestrator
from autogen_agentchat.teams._group_chat._selector_group_chat import SelectorGroupChatManager

from symrepl.adapter import (
    HUMAN,
    Action,
    Block,
    Original,
    agent,
    describe_task,
    freeze,
    in_run,
    perform,
    purpose,
    take_result,
    within,
    wrap,
)

_FACTS = "task ledger: facts"
# One method of the orchestrator makes several model calls, and writes the prompt of each just before it.
_PROMPTS = {
    "_get_task_ledger_facts_prompt": _FACTS,
    "_get_task_ledger_plan_prompt": "task ledger: plan",
    "_get_task_ledger_facts_update_prompt": "task ledger: updated facts",
    "_get_task_ledger_plan_update_prompt": "task ledger: updated plan",
    "_get_progress_ledger_prompt": "progress ledger",
    "_get_final_answer_prompt": "final answer",
}
_turn: ContextVar[contextlib.ExitStack | None] = ContextVar("symrepl_agentchat_turn", default=None)
"""Ends when the team's manager has handled its message."""


def _taking_part(container: Any, *_: Any, **__: Any) -> Block:
    """For a participant that is no `BaseChatAgent`, and for what an agent does when it is reset."""
    return agent(container._agent.name)


@contextlib.contextmanager
def _managing(manager: Any, *_: Any, **__: Any) -> Iterator[None]:
    with agent(manager._name), contextlib.ExitStack() as turn:
        turn.callback(_turn.reset, _turn.set(turn))
        yield


def _write_prompt(label: str, original: Original, orchestrator: Any, args: Any, kwargs: Any) -> Any:
    if turn := _turn.get():
        if label == _FACTS:
            describe_task(orchestrator._task)
        turn.enter_context(purpose(label))
    return original(*args, **kwargs)


def _describe_failure(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    """A team raises an agent's error with its traceback as text, which a replay could not make again."""
    failure = original(*args, **kwargs)
    action: Action[str | None] = Action("internal", "a team's traceback", failure.error_type)
    failure.traceback = perform(action, lambda: failure.traceback)
    return failure


def _start_nodes(original: Callable[..., Set[str]], graph: Any, args: Any, kwargs: Any) -> Set[str]:
    """A graph starts its agents in a set's order, which differs from one process to the next."""
    names = original(*args, **kwargs)
    return dict.fromkeys(filter(names.__contains__, graph.nodes)).keys() if in_run() else names


def _last_words(item: object) -> str | None:
    return item.messages[-1].to_text() if isinstance(item, TaskResult) and item.messages else None


def install() -> None:
    take_result(BaseChatAgent, ("run", "run_stream"), _last_words)
    take_result(BaseGroupChat, "run_stream", _last_words)
    replies = ("on_messages", "on_messages_stream")
    within(BaseChatAgent, replies, lambda speaker, /, *_, **__: agent(speaker.name), subclasses=True)
    within(ChatAgentContainer, "on_message_impl", _taking_part)
    within(BaseGroupChatManager, "on_message_impl", _managing)
    freeze(UserProxyAgent, "_get_input", lambda _, /, prompt, *__, **___: Action("human", HUMAN, prompt))
    within(SelectorGroupChatManager, "select_speaker", lambda *_, **__: purpose("next speaker"))
    wrap(SerializableException, "from_exception", _describe_failure)
    wrap(DiGraph, "get_start_nodes", _start_nodes)
    for method, label in _PROMPTS.items():
        wrap(MagenticOneOrchestrator, method, functools.partial(_write_prompt, label), subclasses=True)
