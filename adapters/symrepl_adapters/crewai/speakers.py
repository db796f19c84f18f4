"""Who is speaking: each agent goes by its role, with the crew's inputs filled in."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from crewai import Agent, Task
from crewai.lite_agent import LiteAgent

from symrepl.adapter import agent, wrap


def install() -> None:
    for method in ("execute_task", "kickoff", "get_mcp_tools"):
        wrap(Agent, method, _speak)
    for method in ("aexecute_task", "kickoff_async"):
        wrap(Agent, method, _aspeak)
    wrap(LiteAgent, "kickoff", _speak)
    # A task may call the model again once its agent has answered, to fit the answer to a schema.
    wrap(Task, "_execute_core", _speak)
    wrap(Task, "_aexecute_core", _aspeak)


def _speak(original: Callable[..., Any], owner: object, args: Any, kwargs: Any) -> Any:
    with _speaker(owner, args, kwargs):
        return original(*args, **kwargs)


async def _aspeak(original: Callable[..., Awaitable[Any]], owner: object, args: Any, kwargs: Any) -> Any:
    with _speaker(owner, args, kwargs):
        return await original(*args, **kwargs)


def _speaker(owner: Any, args: Any, kwargs: Any) -> AbstractContextManager[None]:
    if isinstance(owner, Task):
        owner = (args[0] if args else kwargs.get("agent")) or owner.agent
    # A role from a YAML file ends in a line break.
    return nullcontext() if owner is None else agent(owner.role.strip())
