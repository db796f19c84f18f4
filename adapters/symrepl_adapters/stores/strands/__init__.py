"""Strands' sessions, and what an agent holds in memory."""

from symrepl_adapters.stores.strands import agents, sessions
from symrepl_adapters.stores.strands.agents import spare_agent

__all__ = ["install", "spare_agent"]


def install() -> None:
    agents.install()
    sessions.install()
