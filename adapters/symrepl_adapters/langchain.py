"""LangChain's tools, with or without LangGraph."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import langsmith
from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools.base import BaseTool, _get_runnable_config_param
from langchain_core.utils import uuid

from symrepl.adapter import Action, Adapter, Answer, delegation, freeze, muted, predates, reading, within, wrap
from symrepl_adapters.delegations import Delegations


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
    if function in _delegations():
        delegation(tool.name)
        return None
    run, arguments = tool_run.get() or ToolRun(None), tool._filter_injected_args(kwargs)
    arguments.pop(_get_runnable_config_param(tool._run), None)
    contexts = [value.context for value in kwargs.values() if type(value).__name__ == "ToolRuntime"]
    has_artifact = tool.response_format == "content_and_artifact"

    def save(value: Any) -> Answer:
        return Answer(value[0], detail=value[1]) if has_artifact and isinstance(value, tuple) else Answer(value)

    def restore(answer: Answer) -> Any:
        _repeat(run.store_writes)
        _address(answer.output, run.call_id)
        return (answer.output, answer.detail) if has_artifact else answer.output

    given = [*args, *([arguments] if arguments else [])] if args else arguments
    inputs = {"arguments": arguments, "contexts": contexts, "store": run.store_writes}
    return Action("tool", tool.name, given, function or tool._run, save=save, restore=restore, inputs=inputs)


def _repeat(store_writes: list[Any]) -> None:
    """They reach the graph's stand-in for its store."""
    with contextlib.suppress(RuntimeError, KeyError):  # The tool runs outside a graph.
        if store_writes and (store := sys.modules["langgraph.config"].get_store()) is not None:
            store.batch(list(store_writes))


def _address(output: Any, call_id: str | None) -> None:
    """A tool may write its own message, and in a fork the recorded answer serves a call with another id."""
    update = getattr(output, "update", None)
    messages = update.get("messages") if isinstance(update, dict) else [output]
    last = messages[-1] if isinstance(messages, list) and messages else None
    if call_id and isinstance(last, ToolMessage):
        last.tool_call_id = call_id
    elif call_id and isinstance(last, dict) and "tool_call_id" in last:
        last["tool_call_id"] = call_id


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
