"""Finding adapters, and switching each on when its framework is imported."""

import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

import wrapt

from symrepl._base.http import HttpRequest
from symrepl._base.terms import Json
from symrepl._bundle.records import About
from symrepl._engine.record.recorder import warn

GROUP = "symrepl.adapters"
_SDKS = {"openai": "openai", "anthropic": "anthropic", "boto3": "boto3", "google.genai": "google-genai"}
_SDKS |= {"ollama": "ollama", "litellm": "litellm"}
"""Each distribution by its module."""


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """What an entry point in the group `symrepl.adapters` names. The entry point's name is the module to wait for."""

    name: str
    distribution: str
    """The package that it adapts, as pip knows it."""
    tested: tuple[str, ...]
    """The beginnings of the versions that it was tested with, such as `1.2`."""
    install: Callable[[], None]
    """Called once, after that module is imported. If it raises, the user is warned and the run goes on."""
    preload: tuple[str, ...] = ()
    """Slow modules that a worker imports once for all its trials."""
    excuses: Mapping[str, Callable[[Json], Json]] = field(default_factory=dict)
    """For the framework's known variation between runs: a description, and a function from a request's body to
    one without it. It is applied to both sides of a comparison that failed, and listed where it helped."""
    on_model_call: Callable[[bytes], None] | None = None
    """Told of the body of each model request of a run, before it passes the gate."""
    authorise: Callable[[HttpRequest], HttpRequest] | None = None
    """Given each request that a fork is about to send, to put the user's credentials in place of a stand-in, or to sign
    it again. Any other it returns as it is. It raises `PermissionError`, with the way out, where there are none."""


# Each by the module that it waits for.
loaded: dict[str, Adapter] = {}
active: dict[str, Adapter] = {}
broken: dict[str, str] = {}
awaited: dict[str, bool] = {}
"""Every module that an adapter waits for, and whether it has been imported."""


@functools.cache
def entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group=GROUP)}


def install() -> None:
    for module, point in entry_points().items():
        when_imported(module, functools.partial(_activate, point))


def _activate(point: metadata.EntryPoint) -> None:
    adapter = loaded[point.name] = point.load()
    adapter.install()
    active[point.name] = adapter


def when_imported(module: str, install: Callable[[], None]) -> None:
    """Call `install` once `module` is imported, for a part of a framework that not every program uses."""

    awaited.setdefault(module, False)

    def guarded(_: object) -> None:
        awaited[module] = True
        try:
            install()
        except Exception as error:
            broken[module] = f"{type(error).__name__}: {error}"
            warn(
                f"the adapter for {module} does not fit the installed version ({broken[module]}). "
                "The run goes on, but may not replay; `symrepl doctor` names the tested versions."
            )

    wrapt.register_post_import_hook(guarded, module)


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function or method with `wrapper(original, instance, args, kwargs)`, where `original` is bound."""
    wrapt.wrap_function_wrapper(owner, name, wrapper)


def in_use() -> About:
    """The versions of symrepl and of the SDKs and frameworks that this process has imported, and their adapters."""
    names = [
        "symrepl",
        *(name for module, name in _SDKS.items() if module in sys.modules),
        *(each.distribution for each in active.values()),
    ]
    return About(
        packages={name: version for name in names if (version := version_of(name))},
        adapters=tuple(filter(awaited.get, list(awaited))),
    )


@functools.cache
def version_of(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
