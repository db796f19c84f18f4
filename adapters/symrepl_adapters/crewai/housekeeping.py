"""CrewAI's telemetry, trace uploads and version check: they go on while recording, but are no part of a run."""

from typing import Any

from crewai import execution
from crewai.events.utils.console_formatter import ConsoleFormatter
from crewai_core.plus_api import PlusAPI
from crewai_core.telemetry import SafeOTLPSpanExporter

from symrepl.adapter import muted
from symrepl_adapters.patching import Original, wrap


def install() -> None:
    wrap(ConsoleFormatter, "_show_version_update_message_if_needed", _mute)
    wrap(execution, "_start_tracing", _mute)
    wrap(execution.ExecutionTrace, "finish", _mute)
    wrap(PlusAPI, "_make_request", _platform_request)
    wrap(SafeOTLPSpanExporter, "export", _mute)


def _mute(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    with muted():
        return original(*args, **kwargs)


def _platform_request(original: Original, api: object, args: Any, kwargs: Any) -> Any:
    """The rest, such as fetching an agent's definition, shapes the run and is recorded."""
    endpoint = args[1] if len(args) > 1 else kwargs["endpoint"]
    if endpoint.startswith(PlusAPI.TRACING_RESOURCE):
        return _mute(original, api, args, kwargs)
    return original(*args, **kwargs)
