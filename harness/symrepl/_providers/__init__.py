"""The APIs of model providers. Recording imports this package at a run's first JSON request, and no sooner."""

from symrepl._providers.bodies import Answer
from symrepl._providers.provider import Fault, ModelRequest, Provider, Reply, Server, UnsupportedError
from symrepl._providers.registry import PROVIDERS, provider_named, provider_of

WIRES, Wire = PROVIDERS, Provider

__all__ = [
    "PROVIDERS",
    "WIRES",
    "Answer",
    "Fault",
    "ModelRequest",
    "Provider",
    "Reply",
    "Server",
    "UnsupportedError",
    "Wire",
    "provider_named",
    "provider_of",
]
