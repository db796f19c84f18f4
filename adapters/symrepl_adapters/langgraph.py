"""LangGraph: which node or agent is speaking, and `interrupt`. Its tools are LangChain's."""

import contextlib
import itertools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import langchain_core.tools.base  # noqa: F401  # Its adapter must be loaded by its own hook, not by the import below.
from langchain_core.messages import AIMessage, ToolMessage
from langgraph import types
from langgraph.config import get_config
from langgraph.pregel import Pregel, _loop, _retry

from symrepl.adapter import (
    HUMAN,
    Action,
    Adapter,
    Original,
    agent,
    describe_result,
    per_run,
    perform,
    predates,
    storable,
    within,
    wrap,
)
from symrepl_adapters.stores import langgraph as stores

_MODULE = "langgraph.pregel"
_UNNAMED = "LangGraph"


@dataclass(frozen=True)
class _Speaker:
    """The node or agent whose code is running."""

    name: str = "agent"
    is_prebuilt: bool = False
    """Its nodes are the library's, and speak in its name."""
    questions: Iterator[int] = field(default_factory=itertools.count)


_speaker: ContextVar[_Speaker] = ContextVar("symrepl_langgraph_speaker", default=_Speaker())  # noqa: B039


@contextlib.contextmanager
def _speaking(speaker: _Speaker) -> Iterator[None]:
    token = _speaker.set(speaker)
    try:
        with contextlib.nullcontext() if predates(_MODULE) else agent(speaker.name):
            yield
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed from another context.
            _speaker.reset(token)


def _graph(graph: Any, /, *_: Any, **__: Any) -> contextlib.AbstractContextManager[None]:
    """An agent with no name has that of the node that runs it."""
    made_by = (graph.config or {}).get("metadata", {}).get("ls_integration")
    asking = getattr(getattr(graph.nodes.get("agent"), "bound", None), "func", None)
    is_prebuilt = made_by == "langchain_create_agent" or getattr(asking, "__module__", "").startswith(
        "langgraph.prebuilt"
    )
    return _speaking(_Speaker(_speaker.get().name if graph.name == _UNNAMED else graph.name, is_prebuilt))


def _node(_: object, /, task: Any, *__: Any, **___: Any) -> contextlib.AbstractContextManager[None]:
    outer = _speaker.get()
    return _speaking(_Speaker(outer.name if outer.is_prebuilt else task.name, outer.is_prebuilt))


def _answers() -> dict[object, Any]:
    return {}


def _interrupt(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    """The step is the answer's arrival. The program hands that in with `Command(resume=…)`, also in a replay."""
    answer, answers = original(*args, **kwargs), per_run(_answers)
    if answers is None or predates(_MODULE):
        return answer
    # A node starts over at each resume, and gets its earlier answers again.
    question = args[0] if args else kwargs["value"]
    key = get_config()["configurable"]["checkpoint_ns"], next(_speaker.get().questions), repr(question)
    if key not in answers:
        answers[key] = perform(Action("human", HUMAN, question, effect="state"), lambda: answer)
    return answers[key]


@contextlib.contextmanager
def _ending(loop: Any, /, *_: Any) -> Iterator[None]:
    """The loop has the final state, however the graph was run and whatever it streamed."""
    yield
    describe_result(_result(getattr(loop, "output", None)))


def _result(state: Any) -> object:
    if isinstance(state, dict) and state.get("structured_response") is not None:
        return state["structured_response"]
    messages = state.get("messages") if isinstance(state, dict) else state
    last = messages[-1] if isinstance(messages, list) and messages else None
    is_reply = isinstance(last, AIMessage | ToolMessage)
    return (str(getattr(last, "text", "")) if is_reply else None) or state


def _install() -> None:
    stores.install()
    storable(types.Send)
    within(Pregel, ("stream", "astream"), _graph)
    within(_retry, ("run_with_retry", "arun_with_retry"), _node)
    wrap(types, "interrupt", _interrupt)
    within(_loop.SyncPregelLoop, "__exit__", _ending)
    within(_loop.AsyncPregelLoop, "__aexit__", _ending)


ADAPTER = Adapter(name="LangGraph", distribution="langgraph", tested=("1.3",), install=_install)
