"""Function calls, and what they do to a group chat's context variables."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import wrapt
from autogen import ConversableAgent
from autogen.agentchat.group import ContextVariables, ReplyResult
from autogen.agentchat.group.group_tool_executor import GroupToolExecutor

from symrepl.adapter import Action, Answer, Original, agent, aperform, freeze, perform, when_imported, within, wrap
from symrepl_adapters.ag2_classic import agents
from symrepl_adapters.variables import changes, snapshot

_BETA_TOOLS = "autogen.beta.tools.final.function_tool"
# Where the `transfer_to_…` functions of handoffs are made. They only name the next speaker.
_HANDOFFS = "autogen.agentchat.group.group_utils"

_executing: ContextVar[tuple[Any, str, bool] | None] = ContextVar("symrepl_ag2_classic", default=None)
"""The agent that is executing a function, the function's name, and whether it awaits the result."""


@dataclass(frozen=True)
class _Outcome:
    """What a function gave, and what it did to the context variables, which must be done again if it is not run."""

    value: Any = None
    raised: Exception | None = None
    changed: dict[str, Any] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)

    def unwrap(self) -> Any:
        if self.raised is not None:
            raise self.raised
        return self.value


class _FunctionCall:
    """One call of a function that an agent executes."""

    def __init__(self, executor: Any, name: str, function: Original, arguments: dict[str, Any]) -> None:
        self._run = functools.partial(function, **arguments)
        self._executor = executor
        self._variables = executor.context_variables
        users_own = getattr(function, "__symrepl_function__", function)
        self._action = Action("tool", name, arguments, function=users_own, save=self._save, restore=self._restore)

    def result(self) -> Any:
        def run() -> _Outcome:
            before = snapshot(self._variables)
            try:
                value = self._run()
                if inspect.isawaitable(value):
                    value = self._executor._run_async_in_thread(_awaited(value))
            except Exception as error:
                return replace(self._since(before), raised=error)
            return replace(self._since(before), value=value)

        return perform(self._action, run).unwrap()

    async def aresult(self) -> Any:
        async def run() -> _Outcome:
            before = snapshot(self._variables)
            try:
                value = await _awaited(self._run())
            except Exception as error:
                return replace(self._since(before), raised=error)
            return replace(self._since(before), value=value)

        return (await aperform(self._action, run)).unwrap()

    def _since(self, before: dict[str, str]) -> _Outcome:
        removed = [key for key in before if key not in self._variables]
        return _Outcome(changed=changes(self._variables, before), removed=removed)

    def _save(self, outcome: _Outcome) -> Answer:
        value, error = outcome.value, outcome.raised
        detail: dict[str, Any] = {"changed": outcome.changed, "removed": outcome.removed, "raised": error}
        if isinstance(value, ReplyResult):
            # It holds a copy of all the variables, which AG2 merges in: only those that differ are needed.
            news = ContextVariables(changes(value.context_variables or {}, snapshot(self._variables)))
            detail["reply"] = value.model_copy(update={"context_variables": news})
            value = value.message
        detail = {key: item for key, item in detail.items() if item or isinstance(item, Exception)}
        return Answer(value, None if error is None else f"{type(error).__name__}: {error}", detail or None)

    def _restore(self, answer: Answer) -> _Outcome:
        detail = answer.detail or {}
        self._variables.update(detail.get("changed", {}))
        for key in detail.get("removed", ()):
            self._variables.remove(key)
        return _Outcome(detail.get("reply", answer.output), detail.get("raised"))


async def _awaited(value: Any) -> Any:
    while inspect.isawaitable(value):
        value = await value
    return value


def _call(function: Original, _: object, args: Any, arguments: Any) -> Any:
    """Below `execute_function`, so that its events, and the safeguards around it, are the same in a replay."""
    executing = _executing.get()
    if executing is None:
        return function(*args, **arguments)
    _executing.set(None)
    executor, name, awaits = executing
    call = _FunctionCall(executor, name, function, arguments)
    return call.aresult() if awaits else call.result()


@contextlib.contextmanager
def _execution(awaits: bool, executor: Any, func_call: dict[str, Any], *_: Any, **__: Any) -> Iterator[None]:
    name = func_call.get("name", "")
    function = executor._function_map.get(name)
    is_tool = function is not None and getattr(function, "__module__", None) != _HANDOFFS
    if is_tool and getattr(function, "_self_wrapper", None) is not _call:
        executor._function_map[name] = wrapt.FunctionWrapper(function, _call)
    token = _executing.set((executor, name, awaits) if is_tool else None)
    try:
        with agent(agents.behind(executor)):
            yield
    finally:
        _executing.reset(token)


def _with_context_variables(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    """AG2's wrapper hides the function, on which `@symrepl.tool` declared the effect."""
    wrapper, function = original(*args, **kwargs), args[0] if args else kwargs["f"]
    wrapper.__symrepl_function__ = getattr(function, "__symrepl_function__", function)
    return wrapper


def _beta_call(_: object, /, event: Any, *__: Any, **___: Any) -> Action[Any]:
    """`autogen.beta` previews AG2 1.x. A result that is not text cannot be stored, so a replay stops at it."""
    from autogen.beta.events import TextInput, ToolErrorEvent, ToolResultEvent

    def save(event: Any) -> Answer:
        parts = [] if isinstance(event, ToolErrorEvent) else event.result.parts
        is_text = len(parts) == 1 and isinstance(parts[0], TextInput) and not event.result.final
        return Answer(parts[0].content if is_text else event)

    def restore(answer: Answer) -> Any:
        return ToolResultEvent.from_call(event, answer.output)

    return Action("tool", event.name, event.arguments, save=save, restore=restore)


def install() -> None:
    within(ConversableAgent, "execute_function", functools.partial(_execution, False))
    within(ConversableAgent, "a_execute_function", functools.partial(_execution, True))
    wrap(GroupToolExecutor, "_modify_context_variables_param", _with_context_variables)
    when_imported(_BETA_TOOLS, lambda: freeze(sys.modules[_BETA_TOOLS].FunctionTool, "__call__", _beta_call))
