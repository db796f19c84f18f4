"""The providers that symrepl knows: those in the modules of `apis/`."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping

from symrepl._providers import apis
from symrepl._providers.provider import ModelRequest, Provider


def _subclasses(base: type[Provider]) -> Iterator[type[Provider]]:
    """Each comes before its own base, so that it can claim some of that one's requests."""
    for subclass in base.__subclasses__():
        yield from _subclasses(subclass)
        yield subclass


def _discover() -> dict[str, Provider]:
    for module in pkgutil.iter_modules(apis.__path__):
        importlib.import_module(f"{apis.__name__}.{module.name}")
    return {subclass.name: subclass() for subclass in _subclasses(Provider) if "name" in vars(subclass)}


PROVIDERS: Mapping[str, Provider] = _discover()
_UNKNOWN = Provider()


def provider_named(name: str) -> Provider:
    """The provider of a recorded model call. For a name not known here, one that reads and changes nothing."""
    return PROVIDERS.get(name, _UNKNOWN)


def provider_of(request: ModelRequest) -> Provider | None:
    """The provider that this POST asks for an answer, or None if it is no model call."""
    return next((provider for provider in PROVIDERS.values() if provider.recognises(request)), None)
