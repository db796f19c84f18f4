"""CrewAI's telemetry, trace uploads and version check: they go on while recording, but are no part of a run."""

from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

from crewai import execution
from crewai.events.utils.console_formatter import ConsoleFormatter
from crewai_core.plus_api import PlusAPI
from crewai_core.telemetry import SafeOTLPSpanExporter

from symrepl.adapter import in_run, muted, wrap


class _Telemetry:
    """It is sent by a thread that starts on import, and so belongs to no run that `muted` could act on."""

    context = Context()


def install() -> None:
    wrap(ConsoleFormatter, "_show_version_update_message_if_needed", _mute)
    wrap(execution, "_start_tracing", _start_tracing)
    wrap(execution.ExecutionTrace, "finish", _mute)
    wrap(PlusAPI, "_make_request", _platform_request)
    wrap(SafeOTLPSpanExporter, "export", _export)
    wrap("crewai.telemetry.telemetry", "Telemetry._should_execute_telemetry", _before_span)


def _mute(original: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    with muted():
        return original(*args, **kwargs)


def _start_tracing(original: Callable[..., Any], owner: object, args: Any, kwargs: Any) -> Any:
    _follow_run()
    return _mute(original, owner, args, kwargs)


def _platform_request(original: Callable[..., Any], api: object, args: Any, kwargs: Any) -> Any:
    """The rest, such as fetching an agent's definition, shapes the run and is recorded."""
    endpoint = args[1] if len(args) > 1 else kwargs["endpoint"]
    if endpoint.startswith(PlusAPI.TRACING_RESOURCE):
        return _mute(original, api, args, kwargs)
    return original(*args, **kwargs)


def _before_span(original: Callable[..., bool], _: object, args: Any, kwargs: Any) -> bool:
    _follow_run()
    return original(*args, **kwargs)


def _follow_run() -> None:
    if in_run():
        with muted():
            _Telemetry.context = copy_context()


def _export(original: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    own = copy_context()  # OpenTelemetry has marked it, so that its own request is not traced.
    context = _Telemetry.context.copy()
    for variable, value in own.items():
        context.run(variable.set, value)
    return context.run(original, *args, **kwargs)
