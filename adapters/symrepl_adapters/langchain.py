"""LangChain's tools, with or without LangGraph."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import langsmith
from langchain_core.runnables import Runnable
from langchain_core.tools.base import BaseTool, _get_runnable_config_param
from langchain_core.utils import uuid

from symrepl.adapter import Action, Adapter, Answer, delegation, freeze, muted, predates, reading, within, wrap
from symrepl_adapters.delegations import Delegations
from symrepl_adapters.langchain_replies import conversation_in, quotes, refit

# Their tools only hand over, with more code than `Delegations` can vouch for.
_HANDOFFS = ("langgraph_supervisor.handoff", "langgraph_swarm.handoff")


@dataclass(frozen=True)
class ToolRun:
    """What is known of the tool call in progress."""

    call_id: str | None
    store_writes: list[Any] = field(default_factory=list)


tool_run: ContextVar[ToolRun | None] = ContextVar("symrepl_langchain_tool", default=None)


@contextlib.contextmanager
def _running(*_: Any, tool_call_id: str | None = None, **__: Any) -> Iterator[None]:
    token = tool_run.set(ToolRun(tool_call_id))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed from another context.
            tool_run.reset(token)


def _delegations() -> Delegations:
    graph: type[Runnable[Any, Any]] | None = getattr(sys.modules.get("langgraph.pregel"), "Pregel", None)
    return Delegations(
        agents=(graph,) if graph else (),
        runs=("invoke", "ainvoke"),
        handovers=("langgraph.types.Command", "langgraph.types.interrupt"),
        harmless=("langchain_core.messages.", "langgraph.types.Send"),
    )


def _tool_call(tool: Any, /, *args: Any, **kwargs: Any) -> Action[Any] | None:
    """Below middleware, callbacks and validation, which so run in a replay too."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if predates("langchain_core.tools.base"):
        return None
    is_handoff = getattr(function, "__module__", None) in _HANDOFFS and not hasattr(function, "__wrapped__")
    if is_handoff or function in _delegations():
        delegation(tool.name)
        return None
    run, arguments = tool_run.get() or ToolRun(None), tool._filter_injected_args(kwargs)
    arguments.pop(_get_runnable_config_param(tool._run), None)
    contexts = [value.context for value in kwargs.values() if type(value).__name__ == "ToolRuntime"]
    has_artifact = tool.response_format == "content_and_artifact"
    conversation = conversation_in(value for name, value in kwargs.items() if name not in arguments)

    def save(value: Any) -> Answer:
        if has_artifact:
            return Answer(value[0], detail=value[1]) if isinstance(value, tuple) else Answer(value)
        return Answer(value, detail=quotes(value, conversation) or None)

    def restore(answer: Answer) -> Any:
        _repeat(run.store_writes)
        refit(answer.output, run.call_id, [] if has_artifact else answer.detail or [], conversation)
        return (answer.output, answer.detail) if has_artifact else answer.output

    given = [*args, *([arguments] if arguments else [])] if args else arguments
    inputs = {"arguments": arguments, "contexts": contexts, "store": run.store_writes}
    return Action("tool", tool.name, given, function or tool._run, save=save, restore=restore, inputs=inputs)


def _repeat(store_writes: list[Any]) -> None:
    """They reach the graph's stand-in for its store."""
    with contextlib.suppress(RuntimeError, KeyError):  # The tool runs outside a graph.
        if store_writes and (store := sys.modules["langgraph.config"].get_store()) is not None:
            store.batch(list(store_writes))


def _install() -> None:
    freeze(BaseTool, ("_run", "_arun"), _tool_call, subclasses=True)
    # It only leads to `_run`, and LangChain knows it by its identity.
    BaseTool._arun = vars(BaseTool)["_arun"].__wrapped__  # type: ignore[method-assign]
    within(BaseTool, ("run", "arun"), _running)
    # Messages are named after these, and they come from outside Python.
    wrap(uuid, "uuid7", lambda make, _, args, kwargs: UUID(reading("LangChain id", lambda: str(make(*args, **kwargs)))))
    # It starts the thread that uploads traces.
    within(langsmith.Client, "__init__", lambda *_, **__: muted())


ADAPTER = Adapter(
    name="LangChain",
    distribution="langchain-core",
    tested=("1.9",),
    install=_install,
    preload=("langchain_openai", "langchain.agents"),
)
