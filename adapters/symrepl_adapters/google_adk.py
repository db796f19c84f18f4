"""Google's Agent Development Kit: who is speaking, and its tools and code runs."""

import contextlib
from typing import Any

from google.adk.agents.base_agent import BaseAgent
from google.adk.code_executors.base_code_executor import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.platform import time, uuid
from google.adk.runners import Runner
from google.adk.tools.base_tool import BaseTool

from symrepl.adapter import (
    Action,
    Adapter,
    Answer,
    Block,
    agent,
    delegation,
    freeze,
    predates,
    reading,
    take_result,
    within,
    wrap,
)
from symrepl_adapters.delegations import Delegations
from symrepl_adapters.stores import google_adk as stores
from symrepl_adapters.variables import changes, snapshot

_MODULE = "google.adk.runners"
_DELEGATIONS = Delegations(flags=("escalate", "transfer_to_agent", "skip_summarization"))
_STEERING = "agent_tool transfer_to_agent_tool exit_loop_tool set_model_response_tool _node_tool load_artifacts_tool"
_PASS_ON = ("google.adk.agents.", *(f"google.adk.tools.{name}" for name in _STEERING.split()))
_BY_CALL = ("requested_auth_configs", "requested_tool_confirmations")


def _speaking(speaker: Any, /, *_: Any, **__: Any) -> Block:
    return contextlib.nullcontext() if predates(_MODULE) else agent(speaker.name)


def _tool_call(tool: Any, /, *, args: dict[str, Any], tool_context: Any) -> Action[Any] | None:
    """Below callbacks and plugins. What the tool did to the session's state and the flow is part of its answer."""
    function = getattr(tool, "func", None)
    if predates(_MODULE):
        return None
    homes = [str(getattr(each, "__module__", "")) for each in (function, *type(tool).__mro__)]
    if any(home.startswith(_PASS_ON) for home in homes) or function in _DELEGATIONS:
        delegation(tool.name)
        return None

    def flow() -> dict[str, Any]:
        return {name: value for name, value in tool_context.actions if name != "state_delta"}

    state, actions = snapshot(tool_context.actions.state_delta), snapshot(flow())

    def save(output: Any) -> Answer:
        news = {"state": changes(tool_context.actions.state_delta, state), "actions": changes(flow(), actions)}
        error = output.get("error") if isinstance(output, dict) and len(output) == 1 else None
        return Answer(output, str(error) if error else None, news if any(news.values()) else None)

    def restore(answer: Answer) -> Any:
        news = answer.detail or {"state": {}, "actions": {}}
        tool_context.state.update(news["state"])
        for name, value in news["actions"].items():
            if name in _BY_CALL and value:  # In a fork the call has another id.
                value = {tool_context.function_call_id: next(iter(value.values()))}
            setattr(tool_context.actions, name, value)
        return answer.output

    return Action("tool", tool.name, args, function, save=save, restore=restore)


def _code_run(_: object, /, invocation_context: object, code_execution_input: Any) -> Action[Any] | None:
    def save(result: CodeExecutionResult) -> Answer:
        return Answer(result.stdout, result.stderr or None, result)

    def restore(answer: Answer) -> Any:
        return answer.detail or CodeExecutionResult(stdout=answer.output)

    action = Action("code", "execute_code", code_execution_input.code, save=save, restore=restore)
    return None if predates(_MODULE) else action


def _result(event: Any) -> str | None:
    parts = event.content.parts if event.is_final_response() and event.content else None
    return "".join(part.text for part in parts or () if part.text and not part.thought) or None


def _install() -> None:
    freeze(BaseTool, "run_async", _tool_call, subclasses=True)
    freeze(BaseCodeExecutor, "execute_code", _code_run, subclasses=True)
    stores.install()
    within(BaseAgent, "run_async", _speaking, subclasses=True)
    take_result(Runner, "run_async", _result)
    # symrepl leaves the clock and the ids of Google's other libraries alone, as they sign requests.
    wrap(uuid, "new_uuid", lambda make, *_: reading("ADK id", make))
    wrap(time, "get_time", lambda read, *_: reading("ADK time", read))


ADAPTER = Adapter(
    name="Google ADK",
    distribution="google-adk",
    tested=("2.17",),
    install=_install,
    preload=("google.adk.agents.llm_agent", "google.adk.models.google_llm"),
)
