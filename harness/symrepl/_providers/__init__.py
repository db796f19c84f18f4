"""The APIs of model providers. Recording imports this package at a run's first JSON request, and no sooner."""

from symrepl._providers.bodies import Answer
from symrepl._providers.provider import Fault, ModelRequest, Provider, Question, Reply, Turn, UnsupportedError
from symrepl._providers.registry import PROVIDERS, provider_named, provider_of
from symrepl._providers.servers import Server
from symrepl._providers.unordered import sorted_body, sorted_headers

__all__ = [
    "PROVIDERS",
    "Answer",
    "Fault",
    "ModelRequest",
    "Provider",
    "Question",
    "Reply",
    "Server",
    "Turn",
    "UnsupportedError",
    "provider_named",
    "provider_of",
    "sorted_body",
    "sorted_headers",
]
