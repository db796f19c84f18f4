"""Google ADK's services for sessions, artifacts and memory."""

import contextlib
from typing import Any

from google.adk.runners import Runner

from symrepl.adapter import Block, within
from symrepl_adapters.stores.google_adk.artifacts import Artifacts
from symrepl_adapters.stores.google_adk.memory import Memories
from symrepl_adapters.stores.google_adk.sessions import Sessions


def _running(runner: Any, /, *_: Any, **__: Any) -> Block:
    """Often only tools use these services, and a fork's live tool must find what its frozen ones saved."""
    for kind, service in ((Artifacts, runner.artifact_service), (Memories, runner.memory_service)):
        if service is not None:
            kind.meet(service)
    return contextlib.nullcontext()


def install() -> None:
    for kind in (Sessions, Artifacts, Memories):
        kind.cover()
    within(Runner, "run_async", _running)
