"""Who is speaking in a crew, its memory and knowledge, its rate limit, and what CrewAI does for its own ends."""

import contextlib
import functools
import inspect
from typing import Any, Literal

from crewai import Agent, Crew, Flow, Task, execution
from crewai.events.utils.console_formatter import ConsoleFormatter
from crewai.lite_agent import LiteAgent
from crewai.utilities.rpm_controller import RPMController
from crewai_core.plus_api import PlusAPI
from crewai_core.telemetry import SafeOTLPSpanExporter

from symrepl.adapter import (
    Action,
    Answer,
    Block,
    Original,
    agent,
    describe_result,
    freeze,
    muted,
    take_result,
    when_imported,
    within,
    wrap,
)

_MEMORY_READS = ("recall", "list_scopes", "list_records", "list_categories", "info", "tree")
# Each with what it returns where a fork holds it back.
_MEMORY_WRITES = {"forget": 0, "update": None, "reset": None, "reset_all": None}


def install() -> None:
    when_imported("crewai.memory.unified_memory", _install_memory)
    when_imported("crewai.knowledge.knowledge", _install_knowledge)
    within(Agent, ("execute_task", "aexecute_task", "kickoff", "kickoff_async", "get_mcp_tools"), _speaking)
    within(LiteAgent, "kickoff", _speaking)
    # A task may call the model again once its agent has answered, to fit the answer to a schema.
    within(Task, ("_execute_core", "_aexecute_core"), _working_on)
    freeze(RPMController, "check_or_wait", _rate_check)
    take_result(Crew, ("kickoff", "akickoff"), _text)
    take_result(Agent, ("kickoff", "kickoff_async"), _text)
    for name in ("kickoff_async", "resume_async"):
        wrap(Flow, name, _run_flow)
    # Telemetry, trace uploads and the version check go on while recording, but are no part of a run.
    within(ConsoleFormatter, "_show_version_update_message_if_needed", _mute)
    within(execution, "_start_tracing", _mute)
    within(execution.ExecutionTrace, "finish", _mute)
    within(SafeOTLPSpanExporter, "export", _mute)
    within(PlusAPI, "_make_request", _mute_tracing)


def _speaking(speaker: Any, /, *_: Any, **__: Any) -> Block:
    """An agent goes by its role, with the crew's inputs filled in. One from a YAML file ends in a line break."""
    return contextlib.nullcontext() if speaker is None else agent(speaker.role.strip())


def _working_on(task: Any, /, agent: Any = None, *_: Any, **__: Any) -> Block:
    return _speaking(agent or task.agent)


def _text(output: object) -> object:
    return getattr(output, "raw", None)


async def _run_flow(original: Original, flow: object, args: Any, kwargs: Any) -> Any:
    """CrewAI has flows of its own, as for an agent's loop. A flow with no result leaves that of its last crew."""
    result = await original(*args, **kwargs)
    if result is not None and not type(flow).__module__.startswith("crewai."):
        describe_result(_text(result) or result)
    return result


def _rate_check(limiter: Any) -> Action[bool] | None:
    """`max_rpm` holds back only calls that are sent. Every check is frozen: which ones wait depends on the clock."""
    return None if limiter.max_rpm is None else Action("internal", "max_rpm", None)


def _mute(*_: Any, **__: Any) -> Block:
    return muted()


def _mute_tracing(_: object, /, method: str, endpoint: str, *__: Any, **___: Any) -> Block:
    """The rest, such as fetching an agent's definition, shapes the run and is recorded."""
    return muted() if endpoint.startswith(PlusAPI.TRACING_RESOURCE) else contextlib.nullcontext()


def _install_memory() -> None:
    from crewai.memory.unified_memory import Memory

    for method in _MEMORY_READS:
        _freeze_store(Memory, method, f"memory_{method}", "read")
    for method, nothing in _MEMORY_WRITES.items():
        _freeze_store(Memory, method, f"memory_{method}", None, nothing)
    # Every kind of `remember` ends here, on a thread of the memory's own.
    _freeze_store(Memory, "_encode_batch", "memory_save", None, ())


def _install_knowledge() -> None:
    from crewai.knowledge.knowledge import Knowledge

    for prefix in ("", "a"):
        _freeze_store(Knowledge, f"{prefix}query", "knowledge_query", "read")
        # The index only mirrors the sources, so building it again does no harm.
        _freeze_store(Knowledge, f"{prefix}add_sources", "knowledge_index", "read")
        _freeze_store(Knowledge, f"{prefix}reset", "knowledge_reset", None)


def _freeze_store(store: type, method: str, name: str, effect: Literal["read"] | None, nothing: object = None) -> None:
    """A store outlives a run, so each use is a step: a replay neither reads nor changes it."""
    function = getattr(store, method)

    def restore(answer: Answer) -> Any:
        return nothing if effect is None and isinstance(answer.output, str) else answer.output

    def use(instance: object, /, *args: Any, **kwargs: Any) -> Action[Any]:
        arguments = inspect.signature(functools.partial(function, instance)).bind(*args, **kwargs).arguments
        return Action("tool", name, dict(arguments), effect=effect, restore=restore)

    freeze(store, method, use)
