"""Finding adapters, and switching each on when its framework is imported."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

import wrapt

from symrepl._engine.recorder import warn
from symrepl._trace import Json

GROUP = "symrepl.adapters"
_SDKS = ("openai", "anthropic")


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


active: dict[str, Adapter] = {}
"""By the module that switched each on."""
broken: dict[str, str] = {}


@functools.cache
def entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group=GROUP)}


def install() -> None:
    for module, point in entry_points().items():
        wrapt.register_post_import_hook(functools.partial(_activate, point), module)


def _activate(point: metadata.EntryPoint, module: object) -> None:
    try:
        adapter: Adapter = point.load()
        adapter.install()
    except Exception as error:
        broken[point.name] = f"{type(error).__name__}: {error}"
        warn(
            f"the adapter for {point.name} does not fit the installed version ({broken[point.name]}). "
            "The run goes on, but may not replay; `symrepl doctor` names the tested versions."
        )
    else:
        active[point.name] = adapter


def modules_of(distributions: Iterable[str]) -> list[str]:
    """The adapted modules that have the names of these packages."""
    return [module for name in distributions if (module := name.replace("-", "_")) in entry_points()]


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function or method with `wrapper(original, instance, args, kwargs)`, where `original` is bound."""
    wrapt.wrap_function_wrapper(owner, name, wrapper)


def packages() -> dict[str, str]:
    """The versions of symrepl, and of the SDKs and frameworks that this process has imported."""
    names = [
        "symrepl",
        *filter(sys.modules.__contains__, _SDKS),
        *(each.distribution for each in active.values()),
    ]
    return {name: version for name in names if (version := _version(name))}


@functools.cache
def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
