"""Strands' session repositories, the storage below its snapshots, and what an agent holds in memory."""

import contextlib
import copy
from collections.abc import Hashable
from typing import Any

from strands import storage
from strands.agent.state import AgentState
from strands.session.session_repository import SessionRepository
from strands.session.snapshot_session_manager import SnapshotSessionManager

from symrepl.adapter import Block, Shadow, StoreCall, recording, within

_ADDRESS = ("storage_dir", "bucket", "prefix", "_base_dir", "_bucket", "_prefix")
_SESSION = (
    *("messages", "state", "event_loop_metrics", "_interrupt_state", "_model_state"),
    *("_checkpoint", "_checkpoint_cycle_index", "_checkpoint_resume_position"),
)


class _Records(Shadow):
    """Values by key, each read from the store unless the run wrote it first."""

    @staticmethod
    def place(store: Any) -> Hashable:
        """A program may open its session anew for each turn."""
        address = tuple(str(value) for name, value in vars(store).items() if name in _ADDRESS)
        return (type(store).__name__, address) if address else id(store)

    def start(self) -> None:
        self.records: dict[Any, Any] = {}

    async def fetch(self, key: object, read: Any) -> None:
        for value in () if key in self.written else await self.original(key, read):
            self.records[key] = value


class Repository(_Records):
    """Sessions, agents, teams and lists of messages."""

    methods = (
        *(f"{verb}_{noun}" for verb in ("create", "read", "update") for noun in ("agent", "message", "multi_agent")),
        *("create_session", "read_session", "delete_session", "list_messages"),
    )

    @staticmethod
    def _parts(call: StoreCall) -> tuple[str, tuple[str, ...], Any]:
        """The verb, the key, and the value if it is a write."""
        verb, _, noun = call.name.removesuffix("s").partition("_")
        given = [value for name, value in call.arguments.items() if name not in ("kwargs", "limit", "offset")]
        if noun == "message":
            return verb, (noun, *given[:2]), given[-1]
        if verb not in ("create", "update"):
            return verb, (noun, *given), None
        name = getattr(given[-1], "id" if noun == "multi_agent" else f"{noun}_id")
        return verb, (noun, *given[:-1], name), given[-1]

    async def load(self, call: StoreCall) -> None:
        verb, key, _ = self._parts(call)
        if key[0] == "message":
            await self.fetch(key, lambda: call.ask("list_messages", *key[1:]))
        elif verb == "read":
            await self.fetch(key, lambda: call.on(call.store))
        else:
            self.written.update([key, ("message", *key[1:])] if call.name == "create_agent" else [key])

    async def answer(self, call: StoreCall) -> Any:
        verb, key, value = self._parts(call)
        if key[0] == "message":
            messages = {each.message_id: each for each in self.records.get(key, ())}
            if verb == "list":
                return copy.deepcopy(list(messages.values())[call.arguments["offset"] :][: call.arguments["limit"]])
            if verb == "read":
                return copy.deepcopy(messages.get(value))
            value = list((messages | {value.message_id: value}).values())
        elif verb == "read":
            return copy.deepcopy(self.records.get(key))
        elif verb == "delete":
            self.records = {other: kept for other, kept in self.records.items() if other[1] != key[1]}
            return None
        self.records[key] = value.serialize_state() if key[0] == "multi_agent" else copy.deepcopy(value)
        return value if key[0] == "session" else None


class Files(_Records):
    """A storage's bytes."""

    methods = ("write", "read", "delete", "list")

    async def load(self, call: StoreCall) -> None:
        key = next(iter(call.arguments.values()))
        if call.name == "list":

            async def others() -> list[str]:
                return [name for name in await call.on(call.store) if name not in self.written]

            await self.fetch(("list", str(key)), others)
        elif call.name == "read":
            await self.fetch(key, lambda: call.on(call.store))
        else:
            self.written.add(key)

    async def answer(self, call: StoreCall) -> Any:
        key, *data = call.arguments.values()
        if call.name == "list":
            own = {name for name in self.written if name.startswith(str(key)) and self.records[name] is not None}
            return sorted({*self.records["list", str(key)]} - self.written | own)
        if call.name == "read":
            return self.records[key]
        self.records[key] = data[0] if call.name == "write" else None
        return None


def _opening(*args: Any, **kwargs: Any) -> Block:
    """A storage has no base class."""
    for given in (*args[1:], *kwargs.values()):
        if isinstance(given, storage.Storage) and not type(given).__module__.startswith("strands."):
            Files.cover(type(given))
    return contextlib.nullcontext()


def spare_agent(speaker: Any) -> None:
    """An agent that outlives a replay goes on where it was. So does its session manager, which numbers the messages."""
    if recorded := recording():
        held, paused = {name: getattr(speaker, name) for name in _SESSION}, speaker._interrupt_state
        parts = (speaker.state, speaker.conversation_manager, speaker._session_manager, paused)
        _spare([held, *(vars(part) for part in (*parts, *paused.interrupts.values()) if part is not None)])
        recorded.afterwards(lambda: vars(speaker).update(held))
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
    Repository.cover(SessionRepository)
    for kind in (storage.InMemoryStorage, storage.LocalFileStorage, storage.S3Storage):
        Files.cover(kind)
    within(SnapshotSessionManager, "__init__", _opening)
