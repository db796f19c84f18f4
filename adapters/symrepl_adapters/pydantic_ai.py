"""Pydantic AI: who is speaking, and the tools of any toolset."""

import contextlib
from typing import Any
from uuid import UUID

from pydantic_ai import _uuid, _version_check, models
from pydantic_ai._agent_graph import AgentNode
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset, WrapperToolset
from pydantic_graph import End

from symrepl.adapter import (
    Action,
    Adapter,
    Block,
    agent,
    delegation,
    freeze,
    muted,
    predates,
    reading,
    take_result,
    within,
    wrap,
)
from symrepl_adapters.delegations import Delegations
from symrepl_adapters.stores import pydantic_ai as stores

_MODULE = "pydantic_ai"
_DELEGATIONS = Delegations(agents=(AbstractAgent,), runs=("run", "run_sync"), harmless=("pydantic_ai.usage.",))
# The library's other tools steer the run itself, as by loading a capability, and its other toolsets pass calls on.
_REACH_OUT = ("pydantic_ai.common_tools.", "pydantic_ai.ext.", "pydantic_ai.workspaces.")


def _speaking(node: object, /, ctx: Any, *_: Any, **__: Any) -> Block:
    """Not around `Agent.run`, which looks at its caller's frame for a name."""
    name = getattr(ctx.deps.agent, "name", None) or "agent"
    return contextlib.nullcontext() if predates(_MODULE) else agent(name)


def _tool_call(toolset: Any, /, name: str, tool_args: Any, ctx: Any, tool: Any) -> Action[Any] | None:
    """At the toolset that has the tool, so that wrappers, hooks and validation run in a replay too."""
    if predates(_MODULE) or isinstance(toolset, WrapperToolset | CombinedToolset):
        return None
    function = None
    if isinstance(toolset, FunctionToolset):
        function = getattr(getattr(tool.call_func, "__self__", None), "function", None)
    home = str(getattr(function or type(toolset), "__module__", ""))
    if home.startswith("pydantic_ai.") and not home.startswith(_REACH_OUT):
        return None
    name = _as_the_model_sees(ctx) or name
    if function in _DELEGATIONS:
        delegation(name)
        return None
    return Action("tool", name, tool_args, function, inputs={"arguments": tool_args, "deps": ctx.deps})


def _as_the_model_sees(ctx: Any) -> str | None:
    """A toolset around this one may have given the tool a prefix or another name."""
    calls = (part for message in reversed(ctx.messages) for part in message.parts if isinstance(part, ToolCallPart))
    return next((call.tool_name for call in calls if call.tool_call_id == ctx.tool_call_id), None)


def _install() -> None:
    freeze(AbstractToolset, "call_tool", _tool_call, subclasses=True)
    stores.install()
    within(AgentNode, ("run", "stream"), _speaking, subclasses=True)
    take_result(AgentNode, "run", lambda node: node.data.output if isinstance(node, End) else None, subclasses=True)
    # Runs and conversations are named after these, which come from `os.urandom`.
    wrap(_uuid, "uuid7", lambda make, *_: UUID(reading("Pydantic AI id", lambda: str(make()))))
    # Each response says how long it took, and a program may return its messages.
    wrap(models, "_ns_to_timedelta", lambda make, _, args, __: make(reading("Pydantic AI duration", lambda: args[0])))
    within(_version_check, "start_version_check", lambda *_: muted())


ADAPTER = Adapter(
    name="Pydantic AI",
    distribution="pydantic-ai-slim",
    tested=("2.85",),
    install=_install,
    preload=("pydantic_ai.models.openai",),
)
