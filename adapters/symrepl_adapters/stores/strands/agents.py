"""What a Strands agent holds in memory, which a replay in the user's process gives back."""

import contextlib
from typing import Any

from strands import Agent
from strands.agent.state import AgentState

from symrepl.adapter import Block, per_run, recording, within

_SESSION = (
    *("messages", "state", "event_loop_metrics", "_interrupt_state", "_model_state"),
    *("_checkpoint", "_checkpoint_cycle_index", "_checkpoint_resume_position"),
)


class _Spared:
    """An agent's attribute, which a program may change before the agent's first turn."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, speaker: Any, owner: type | None = None) -> Any:
        if speaker is None or self._name not in vars(speaker):
            raise AttributeError(self._name)
        _keep(speaker)
        return vars(speaker)[self._name]

    def __set__(self, speaker: Any, value: object) -> None:
        _keep(speaker)
        vars(speaker)[self._name] = value


def _kept() -> dict[int, Any]:
    return {}


def _keep(speaker: Any) -> None:
    """An agent that outlives a replay goes on where it was. So does its session manager, which numbers the messages."""
    if (recorded := recording()) is None or (kept := per_run(_kept)) is None or id(speaker) in kept:
        return
    kept[id(speaker)] = speaker
    if "messages" in vars(speaker):  # Or the run is making it.
        held, paused = {name: getattr(speaker, name) for name in _SESSION}, speaker._interrupt_state
        parts = (speaker.state, speaker.conversation_manager, speaker._session_manager, paused)
        _spare([held, *(vars(part) for part in (*parts, *paused.interrupts.values()) if part is not None)])
        recorded.afterwards(lambda: vars(speaker).update(held))


def spare_agent(speaker: Any) -> None:
    """A replay counts its own turns."""
    if recording():
        _keep(speaker)
        speaker.event_loop_metrics = type(speaker.event_loop_metrics)()


def _spare(root: object) -> Block:
    """Its lists and dicts, at any depth, get their contents back in place: the user may hold them too."""
    if recorded := recording():
        kept: dict[int, tuple[Any, Any]] = {}
        left = [root]
        while left:
            if isinstance(each := left.pop(), list | dict) and id(each) not in kept:
                kept[id(each)] = (each, each.copy())
                left += each.values() if isinstance(each, dict) else each

        def refill() -> None:
            for container, contents in kept.values():
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(contents)

        recorded.afterwards(refill)
    return contextlib.nullcontext()


def install() -> None:
    within(AgentState, ("set", "delete"), lambda state, /, *_, **__: _spare(vars(state)))
    for name in ("messages", "state"):
        setattr(Agent, name, _Spared(name))
