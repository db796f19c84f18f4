"""Who is speaking: each agent goes by its role, with the crew's inputs filled in."""

from contextlib import nullcontext
from typing import Any

from crewai import Agent, Task
from crewai.lite_agent import LiteAgent

from symrepl.adapter import agent
from symrepl_adapters.patching import Block, within


def install() -> None:
    for method in ("execute_task", "aexecute_task", "kickoff", "kickoff_async", "get_mcp_tools"):
        within(Agent, method, _speaking)
    within(LiteAgent, "kickoff", _speaking)
    # A task may call the model again once its agent has answered, to fit the answer to a schema.
    for method in ("_execute_core", "_aexecute_core"):
        within(Task, method, _working_on)


def _speaking(speaker: Any, /, *_: Any, **__: Any) -> Block:
    # A role from a YAML file ends in a line break.
    return nullcontext() if speaker is None else agent(speaker.role.strip())


def _working_on(task: Any, /, agent: Any = None, *_: Any, **__: Any) -> Block:
    return _speaking(agent or task.agent)
