"""Strands Agents: who is speaking, its tools, and the conversation that an agent brings into a run."""

import contextlib
import copy
from typing import Any

from strands import Agent
from strands.multiagent.base import MultiAgentBase
from strands.tools.executors import _executor
from strands.types._events import ToolInterruptEvent
from strands.types.events import ToolResultEvent

from symrepl.adapter import (
    Action,
    Adapter,
    Answer,
    Block,
    agent,
    delegation,
    freeze,
    per_run,
    predates,
    recording,
    remember,
    take_result,
    within,
)
from symrepl_adapters.delegations import Delegations
from symrepl_adapters.stores import strands as stores

_MODULE = "strands"
_DELEGATIONS = Delegations(agents=(Agent, MultiAgentBase), runs=("invoke_async",))
_PASS_ON = (
    "strands.agent.",
    "strands.multiagent.",
    "strands.tools.structured_output.",
    "strands.vended_tools.subagent.",
)


def _met() -> dict[int, Any]:
    return {}


def _made() -> dict[int, Any]:
    return {}


def _making(speaker: Any, /, *_: Any, **__: Any) -> Block:
    """One that the run makes brings nothing into it."""
    if (made := per_run(_made)) is not None:
        made[id(speaker)] = speaker
    return contextlib.nullcontext()


def _speaking(speaker: Any, /, *_: Any, **__: Any) -> Block:
    if (met := per_run(_met)) is not None and id(speaker) not in met | (per_run(_made) or {}):
        met[id(speaker)] = speaker
        has_spoken = bool(speaker.event_loop_metrics.cycle_count)
        stores.spare_agent(speaker)
        if not predates(_MODULE):
            _resume(speaker, sum(each.name == speaker.name for each in met.values()), has_spoken)
    return contextlib.nullcontext() if predates(_MODULE) else agent(speaker.name)


def _resume(speaker: Any, number: int, has_spoken: bool) -> None:
    """An agent remembers its earlier runs, or has read its session before this one began.

    What a new agent began with is the program's to say, unless this process has used the agent since.
    """
    earlier, opening = (f"the {what} of {speaker.name} {number}" for what in ("conversation", "opening"))
    name = earlier if has_spoken or speaker._session_manager is not None else opening
    if recorded := recording():
        for kept in (earlier, opening) if has_spoken else (earlier,):
            if found := recorded.readings(kept):
                name, (speaker.messages[:], speaker.state._data) = kept, found[0]
                break
    remember(name, (speaker.messages, speaker.state.get()))


def _tool_call(_: object, /, ctx: Any, *__: Any, **___: Any) -> Action[Any] | None:
    """Below hooks and middleware, which so run in a replay too."""
    use, function = ctx.tool_use, getattr(ctx.tool, "_tool_func", None)
    if ctx.tool is None or predates(_MODULE):
        return None
    if str(getattr(function or type(ctx.tool), "__module__", "")).startswith(_PASS_ON) or function in _DELEGATIONS:
        delegation(use["name"])
        return None

    def restore(answer: Answer) -> Any:
        detail = answer.detail or {"result": {"status": "success", "content": [{"text": str(answer.output)}]}}
        if "interrupts" in detail:
            return ToolInterruptEvent(use, detail["interrupts"])
        return ToolResultEvent(detail["result"] | {"toolUseId": use["toolUseId"]}, detail.get("exception"))

    inputs = {"state": ctx.agent.state._data, "request": ctx.invocation_state.get("request_state")}
    return Action(
        "tool", use["name"], copy.deepcopy(use.get("input")), function, save=_save, restore=restore, inputs=inputs
    )


def _save(event: Any) -> Answer:
    if isinstance(event, ToolInterruptEvent):
        return Answer([each.name for each in event.interrupts], detail={"interrupts": event.interrupts})
    result = {key: value for key, value in event.tool_result.items() if key != "toolUseId"}
    text = "\n".join(str(part.get("text", part.get("json", ""))) for part in result.get("content", ()))
    error = (text or "The tool failed.") if result.get("status") == "error" else None
    return Answer(text, error, {"result": result, "exception": event.exception})


def _result(event: Any) -> object:
    result = event.get("result")
    return None if result is None else result.structured_output or str(result).strip()


def _install() -> None:
    freeze(_executor, "_run_tool", _tool_call)
    stores.install()
    within(_executor, "_run_tool", lambda _, /, ctx, *__, **___: _speaking(ctx.agent))
    within(Agent, "__init__", _making)
    within(Agent, ("stream_async", "structured_output_async"), _speaking)
    take_result(Agent, "stream_async", _result)
    take_result(Agent, "structured_output_async", lambda output: output)


ADAPTER = Adapter(
    name="Strands",
    distribution="strands-agents",
    tested=("1.70",),
    install=_install,
    preload=("strands.models.openai",),
)
